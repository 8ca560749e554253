"""The conditional distribution of a response, for many query rows at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from weald import _core
from weald._data.validation import (
    check_bounds,
    check_grid,
    check_level,
    check_probabilities,
)
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._model.queries import copy_query
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald._utils.constraints import BOOLEAN, IntRange, draw_seed
from weald._utils.runtime import make_context
from weald.results import distribution_plots
from weald.results.multivariate import compute_hotelling_scores, compute_vector_quantiles
from weald.results.prediction_intervals import compute_calibrated_intervals, compute_plain_intervals
from weald.results.prediction_region import PredictionRegion, compute_prediction_region
from weald.results.responses import Responses
from weald.results.transformation import Transformation
from weald.results.weighted_points import WeightedPoints


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalDistribution:
    """One distribution for each query row: weights on the training responses.

    Get one from a forest's `predict_distribution` or `oob_distribution`. Nothing is computed until
    a method is called, and only `weights` holds all weights at once.

    A centered distribution shifts each response by the difference between the conditional means
    at the query row and at its own row. All methods use these shifted points.

    Results have the rows first, then an output axis only if y was 2-D, then levels or draws. A
    scalar level or threshold gets no axis. Index with a slice, an array or a mask to select rows;
    an integer selects one row and keeps the row axis.
    """

    #: :meta private:
    points: WeightedPoints

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        row_count, output_count = self._responses.matrix.shape
        return (
            f"ConditionalDistribution(rows={len(self)}, outputs={output_count}, "
            f"training_rows={row_count})"
        )

    def __getitem__(self, rows: Any) -> ConditionalDistribution:
        indices = np.atleast_1d(self._row_indices[rows])
        if indices.ndim != 1:
            raise IndexError(f"The row index must be at most 1-D, got shape {indices.shape}.")
        return ConditionalDistribution(self.points.select_rows(indices))

    @property
    def responses(self) -> np.ndarray:
        """The training responses that the weights refer to, unshifted and read-only."""
        return self._responses.values

    @cached_property
    def weights(self) -> sparse.csr_array:
        """The weights, query rows × training rows. Each row is non-negative and sums to 1.

        They do not depend on centering, so `weights @ responses` is the uncentered mean.
        """
        self.points.require_forest_weights("weights")
        return self.points.compute_weights()

    def mean(self) -> np.ndarray:
        """Compute the mean.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._responses.restore_shape(self.points.compute_means())

    def var(self) -> np.ndarray:
        """Compute each output's variance, which is the diagonal of `cov`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self.std() ** 2

    def std(self) -> np.ndarray:
        """Compute each output's standard deviation.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        variances, scales = self.points.compute_scaled_covariances(diagonal_only=True)
        return self._responses.restore_shape(np.sqrt(variances) * scales)

    def cov(self) -> np.ndarray:
        """Compute the covariance matrix of the outputs.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, n_outputs)
        """
        covariances, scales = self.points.compute_scaled_covariances(diagonal_only=False)
        return covariances * scales * scales[:, None]

    def corr(self) -> np.ndarray:
        """Compute the correlation matrix of the outputs. It is NaN for a constant output.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, n_outputs)
        """
        covariances, _ = self.points.compute_scaled_covariances(diagonal_only=False)
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        products = np.einsum("ij,ik->ijk", variances, variances)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = covariances / np.sqrt(products)
        return ratios.clip(-1, 1)

    def quantile(self, q: Any) -> np.ndarray:
        """Find each output's quantiles: the smallest response whose cumulative weight reaches q.

        Parameters
        ----------
        q : float or array-like of shape (n_levels,)
            Levels between 0 and 1, in any order.

        Returns
        -------
        ndarray of shape (n_rows, [n_outputs,] [n_levels])
        """
        quantiles = self.points.compute_on_grid(_core.compute_quantiles, check_probabilities(q))
        return self._responses.restore_shape(quantiles)

    def prediction_interval(self, level: float = 0.9, calibrate: bool = True) -> np.ndarray:
        """Find an interval in which each output falls with a given probability.

        The intervals are calibrated to cover that fraction of held-out training rows, by their
        sample weights. The first call for a forest computes the calibration, and later ones reuse
        it. The bounds lie within the range of the training responses, and widen with the level.

        Parameters
        ----------
        level : float, default=0.9
            The probability, on average over rows that are like the training rows.
        calibrate : bool, default=True
            False gives the quantiles at (1 - level) / 2 and (1 + level) / 2.

        Returns
        -------
        ndarray of shape (n_rows, [n_outputs,] 2)
            The lower and the upper bound.
        """
        BOOLEAN.check("calibrate", calibrate)
        compute_intervals = compute_calibrated_intervals if calibrate else compute_plain_intervals
        return self._responses.restore_shape(compute_intervals(self.points, check_level(level)))

    def prediction_region(self, level: float = 0.9) -> PredictionRegion:
        """Find an ellipsoid in which all outputs fall together with a given probability.

        Its shape follows each row's covariance, and its size is calibrated as in
        `prediction_interval`.

        Parameters
        ----------
        level : float, default=0.9
            The probability, on average over rows that are like the training rows.

        Returns
        -------
        PredictionRegion
        """
        return compute_prediction_region(self.points, check_level(level))

    def cdf(self, t: Any) -> np.ndarray:
        """Compute the probability that each output is at most each threshold.

        Parameters
        ----------
        t : float or array-like of shape (n_thresholds,)
            Thresholds, in any order.

        Returns
        -------
        ndarray of shape (n_rows, [n_outputs,] [n_thresholds])
        """
        probabilities = self.points.compute_on_grid(_core.compute_cdfs, check_grid(t, "t"))
        return self._responses.restore_shape(probabilities)

    def joint_cdf(self, points: Any) -> np.ndarray:
        """Compute the probability that all outputs are at most a point's coordinates.

        Parameters
        ----------
        points : array-like of shape (n_outputs,) or (n_points, n_outputs)
            One point or several. Infinity leaves an output free.

        Returns
        -------
        ndarray of shape (n_rows, [n_points])
        """
        bounds, output_count = check_bounds(points, "points"), self._responses.output_count
        if self._responses.is_1d and bounds.ndim < 2:
            bounds = bounds[..., None]
        if bounds.ndim > 2 or bounds.shape[-1:] != (output_count,):
            raise ValueError(
                f"points must have {output_count} coordinates each, got shape {bounds.shape}."
            )
        probabilities = self.points.compute_joint_cdfs(np.atleast_2d(bounds))
        return probabilities.reshape(len(self), *bounds.shape[:-1])

    def sample(self, size: int, random_state: Any = None) -> np.ndarray:
        """Draw responses. The outputs of one draw come from one training row.

        Parameters
        ----------
        size : int
            Draws for each row.
        random_state : int, NumPy random generator or None, default=None
            The seed.

        Returns
        -------
        ndarray of shape (n_rows, [n_outputs,] size)
        """
        IntRange(0).check("size", size)
        random = np.random.default_rng(draw_seed(random_state))
        return self._responses.restore_shape(self.points.draw_samples(size, random))

    def crps(self, y: Any) -> np.ndarray:
        """Score each output by the continuous ranked probability score. Lower is better.

        Parameters
        ----------
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The observed response of each row.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        observed = self._responses.check_points(y, len(self), "y")
        return self._responses.restore_shape(self.points.compute_crps(observed))

    def energy_score(self, y: Any) -> np.ndarray:
        """Score all outputs together by E|Y - y| - E|Y - Y'| / 2. Lower is better.

        Distances are in the outputs' own units; use `transform` to put them on one scale.

        Parameters
        ----------
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The observed response of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        if self._responses.output_count == 1:
            return self.crps(y).reshape(len(self))
        return self.points.compute_energy_scores(self._responses.check_points(y, len(self), "y"))

    def normal_score(self, y: Any) -> np.ndarray:
        """Measure how far observed responses lie from the mean, by Hotelling's statistic.

        Under normality the score follows F(d, n - d), with d outputs and the row's
        `effective_size` n. For a region with calibrated coverage, use `prediction_region`.

        Parameters
        ----------
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The observed response of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            NaN where the covariance is singular.
        """
        observed = self._responses.check_points(y, len(self), "y")
        covariances, scales = self.points.compute_scaled_covariances(diagonal_only=False)
        residuals = (observed - self.mean().reshape(observed.shape)) / scales
        return compute_hotelling_scores(residuals, covariances, self.effective_size())

    def effective_size(self) -> np.ndarray:
        """Compute each row's effective sample size, 1 / sum of squared weights.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        points = self.points
        return _core.compute_effective_sizes(points.model, points.query, points.context)

    def vector_quantile(self, points: Any) -> np.ndarray:
        """Find multivariate quantiles by optimal transport. Needs the `transport` extra.

        The reference points share the mass equally, so pass a sample or a grid of the whole
        reference distribution, such as the uniform one on a ball. Each is mapped to the mean of
        the responses that the exact transport plan with squared distances sends to it.

        Parameters
        ----------
        points : array-like of shape (n_points, n_outputs)
            The reference points.

        Returns
        -------
        ndarray of shape (n_rows, [n_outputs,] n_points)
        """
        reference = self._responses.check_points(points, None, "points")
        IntRange(1).check("The number of points", len(reference))
        result = np.full((len(self), *reference.T.shape), np.nan)
        for row, support, weights in self.points.iter_rows(merge_ties=True):
            result[row] = compute_vector_quantiles(reference, support, weights).T
        return self._responses.restore_shape(result)

    def transform(self, f: Callable[[np.ndarray], Any]) -> ConditionalDistribution:
        """Return the distribution of f(Y).

        Parameters
        ----------
        f : callable
            Takes all `responses`, and returns a finite number or a row of them for each. For a
            centered distribution, later calls also pass it blocks of shifted points. If its value
            for one row depends on the others, as in `y - y.mean()`, the result is not centered.

        Returns
        -------
        ConditionalDistribution
        """
        return ConditionalDistribution(self.points.transform(f))

    def functional(self, f: Callable[[np.ndarray, np.ndarray], Any]) -> np.ndarray:
        """Apply any function to each row's distribution. The other methods are much faster.

        Parameters
        ----------
        f : callable
            `f(responses, weights)` gets the responses of positive weight, shifted if the
            distribution is centered, and returns a number or an array of a fixed shape.

        Returns
        -------
        ndarray of shape (n_rows, ...)
        """
        restore_shape = self._responses.restore_shape
        by_row = {row: f(restore_shape(y), weights) for row, y, weights in self.points.iter_rows()}
        values = np.array(list(by_row.values()), dtype=np.float64)
        result = np.full((len(self), *values.shape[1:]), np.nan)
        result[list(by_row)] = values
        return result

    def plot(self, row: int = 0, output: Any = None, **options: Any) -> Any:
        """Draw one row's distribution. Needs the `plot` extra.

        Parameters
        ----------
        row : int, default=0
            The row.
        output : int, str or a pair of them, default=None
            The output, for `weald.plots.plot_distribution`, or two for `plot_joint`. None takes
            both of two outputs, and otherwise the first.
        **options
            The other arguments of that function, such as `ax`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        output = distribution_plots.resolve_default_output(self._responses, output)
        plot = (
            distribution_plots.plot_joint if np.ndim(output) else distribution_plots.plot_marginal
        )
        return plot(self.points, row, output, **options)

    def __getstate__(self) -> dict[str, Any]:
        query, transformation = self.points.query, self._responses.transformation
        return make_pickle_state(
            model=self.points.model,
            columns=query.columns,
            out_of_bag=query.out_of_bag,
            training_rows=query.training_rows,
            trees=query.trees,
            responses=self._responses.custom_matrix,
            transformation=transformation and transformation.to_state(),
            response_names=self._responses.names,
            has_1d_response=self._responses.is_1d,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = read_pickle_state(self, state)
        model, matrix, transformation = state["model"], state["responses"], state["transformation"]
        query = _core.Query(
            state["columns"], state["out_of_bag"], state["training_rows"], state["trees"]
        )
        responses = Responses(
            model.targets if matrix is None else matrix,
            state["has_1d_response"],
            state["response_names"],
            is_model_targets=matrix is None,
            transformation=transformation and Transformation.from_state(transformation),
        )
        vars(self)["points"] = WeightedPoints(model, query, responses, make_context())

    @cached_property
    def _row_indices(self) -> np.ndarray:
        return np.arange(len(self))

    @property
    def _responses(self) -> Responses:
        return self.points.responses


def make_distribution(fitted: FittedForest, query: _core.Query) -> ConditionalDistribution:
    """Return a forest's distributions for a copy of the query rows."""
    fitted.require_capability(Capability.DISTRIBUTION, "A conditional distribution")
    responses = Responses.from_model(fitted.model, fitted.has_1d_response)
    points = WeightedPoints(fitted.model, copy_query(query), responses, fitted.context)
    return ConditionalDistribution(points)


def get_weighted_points(distribution: object, argument: str) -> WeightedPoints:
    """Return the points of a distribution that the user passed as `argument`."""
    if not isinstance(distribution, ConditionalDistribution):
        raise TypeError(
            f"{argument} must be a ConditionalDistribution, as from predict_distribution, "
            f"got {type(distribution).__name__}."
        )
    return distribution.points
