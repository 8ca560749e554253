"""Linear regressions that summarize effects, with robust errors from statsmodels."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import linalg

from weald._model.effect_scores import EffectScores
from weald._utils.scaling import compute_scale, compute_spread_scale
from weald.results.coefficients import Coefficients

# The jackknife costs a pass over all rows per cluster, and matters little with more clusters.
_MAX_JACKKNIFE_CLUSTERS = 1000
# A term is dependent below this fraction of its spread, or within the rounding error of its values.
_MIN_PIVOT, _ROUNDING_TOLERANCE = 1e-10, 4 * np.finfo(np.float64).eps
_MAX_LEVERAGE = 1 - 1e-9


def fit_regression(
    sample: EffectScores,
    y: np.ndarray,
    design: np.ndarray,
    names: Sequence[str],
    level: float,
    has_intercept: bool = False,
) -> Coefficients:
    """Fit weighted least squares with HC3 errors, or their cluster-robust counterpart.

    With `has_intercept`, the first column of `design` is 1.
    """
    from statsmodels.regression.linear_model import OLS

    if len(design) <= len(names):
        raise ValueError(f"{len(names)} terms need more than {len(names)} rows, got {len(design)}.")
    root_weights = np.sqrt(sample.weights / sample.weights.sum())
    y_scale, term_scales = compute_spread_scale(y), compute_scale(design, axis=0)
    # statsmodels forms normal equations, which are accurate only for well-conditioned columns.
    basis, triangle, offsets = _orthonormalize_design(
        design / term_scales, root_weights, names, has_intercept
    )
    _validate_leverage(basis, triangle, sample.clusters, names, has_intercept)
    if sample.clusters is None:
        residual_df, cov_type, cov_kwds = len(y) - len(names), "HC3", {}
    else:
        residual_df = int(sample.clusters.max())
        cov_type = "cluster-crv3" if residual_df < _MAX_JACKKNIFE_CLUSTERS else "cluster"
        cov_kwds = {"groups": sample.clusters, "use_correction": cov_type == "cluster"}
    result = OLS(root_weights * y / y_scale, basis).fit(cov_type=cov_type, cov_kwds=cov_kwds)
    to_terms = linalg.solve_triangular(triangle, np.eye(len(names)))
    to_terms[0] -= offsets @ to_terms
    variances = np.maximum(((to_terms @ result.cov_params()) * to_terms).sum(axis=1), 0)
    scales = y_scale / term_scales
    estimates, std_errors = to_terms @ result.params * scales, np.sqrt(variances) * scales
    return Coefficients(estimates, std_errors, level, tuple(names), residual_df)


def _orthonormalize_design(
    design: np.ndarray, root_weights: np.ndarray, names: Sequence[str], has_intercept: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the QR factors of the weighted terms, minus the returned multiples of the first."""
    offsets = np.zeros(len(names))
    if has_intercept:
        offsets[1:] = root_weights**2 @ design[:, 1:] / design[0, 0]
    row_scales = root_weights[:, None]
    centred = (design - design[:, :1] * offsets) * row_scales
    basis, triangle = np.linalg.qr(centred)
    tolerances = _MIN_PIVOT * np.linalg.norm(centred, axis=0)
    tolerances += _ROUNDING_TOLERANCE * np.linalg.norm(design * row_scales, axis=0)
    if (is_dependent := np.abs(np.diagonal(triangle)) <= tolerances).any():
        raise ValueError(
            f"The term {names[is_dependent.argmax()]!r} is constant or follows from the terms "
            "before it, so it has no coefficient."
        )
    return basis, triangle, offsets


def _validate_leverage(
    basis: np.ndarray,
    triangle: np.ndarray,
    clusters: np.ndarray | None,
    names: Sequence[str],
    has_intercept: bool,
) -> None:
    """Raise if one row or cluster determines a combination of coefficients, with no residual."""
    units = np.arange(len(basis)) if clusters is None else clusters
    # A unit's leverages sum to at least its largest singular value squared, and all to the rank.
    for unit in np.flatnonzero(np.bincount(units, (basis**2).sum(axis=1)) > _MAX_LEVERAGE):
        unit_basis = basis[units == unit]
        _, singular_values, directions = np.linalg.svd(unit_basis, full_matrices=False)
        if singular_values[0] ** 2 <= _MAX_LEVERAGE:
            continue
        loadings = np.abs(linalg.solve_triangular(triangle, directions[0]))
        loadings *= np.linalg.norm(triangle, axis=0)
        loadings[0] *= not has_intercept
        involved = list(compress(names, loadings >= 1e-3 * loadings.max()))
        raise ValueError(
            f"A single {'row' if clusters is None else 'cluster'} determines a coefficient, or a "
            f"combination of them, among the terms {involved}, so it has no standard error. Drop "
            "the term, merge its rare levels (an omitted baseline too), or correct its outliers."
        )
