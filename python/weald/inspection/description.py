"""The summary of a fitted forest that `describe` returns."""

import html
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald import _core
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._model.queries import make_held_out_query
from weald._utils.formatting import escape_unprintable, format_number
from weald.results.calibration import draw_held_out_sample
from weald.results.distribution import make_distribution
from weald.results.importance import Importance
from weald.results.prediction_intervals import compute_plain_intervals

_MAX_LISTED_COLUMNS = 10
_MAX_LISTED_NAMES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """The result of `describe`. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator's class name.
    facts : dict of str
        The training data, the tree sizes and the score, as text.
    oob_score : float
        NaN if it is unavailable; `facts` then gives the reason.
    importance : Importance
        The measure that ranks the leading columns.
    oob_crps : ndarray of shape (n_outputs,) or None
        For a forest with distributions: the mean CRPS of held-out training rows.
    oob_coverage : ndarray of shape (n_outputs,) or None
        The fraction of those rows between their 5% and 95% quantiles, before any calibration.
    """

    title: str
    facts: dict[str, str]
    oob_score: float
    importance: Importance
    oob_crps: np.ndarray | None = None
    oob_coverage: np.ndarray | None = None

    def __repr__(self) -> str:
        lines = [self.title]
        for heading, rows in self._get_sections():
            width = max(map(len, rows))
            lines += ["", heading] if heading else []
            lines += [f"  {name:{width}}  {text}" for name, text in rows.items()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        # These CSS classes stop Jupyter's MathJax from parsing dollar signs.
        parts = ['<table class="tex2jax_ignore mathjax_ignore">']
        for heading, rows in self._get_sections():
            parts.append(f"<tr>{_format_cell('th', heading or self.title, span=2)}</tr>")
            for name, text in rows.items():
                parts.append(f"<tr>{_format_cell('td', name)}{_format_cell('td', text)}</tr>")
        return "\n".join([*parts, "</table>"])

    def _get_sections(self) -> list[tuple[str, dict[str, str]]]:
        values, names = self.importance.values, self.importance.feature_names
        order = self.importance.argsort()[:_MAX_LISTED_COLUMNS]
        leading = {
            escape_unprintable(names[j]): format_number(values[j], 3)
            for j in order
            if values[j] > 0
        }
        facts = {name: escape_unprintable(text) for name, text in self.facts.items()}
        sections = [("", facts), (f"Leading columns, by {self.importance.measure}", leading)]
        return sections if leading else sections[:1]


def describe_forest(
    fitted: FittedForest,
    X: Any,
    *,
    score_name: str,
    compute_score: Callable[[_core.Query], float],
    extra_facts: dict[str, str],
    compute_importance: Callable[[_core.Query | None], Importance],
) -> Description:
    """Summarize a forest. The two functions take the out-of-bag query of the training table X."""
    # X is validated even if no score needs it.
    has_query = X is not None and Capability.OUT_OF_BAG in fitted.capabilities
    query = fitted.make_oob_query(X, warn_if_in_bag=False) if has_query else None
    score, score_text = _describe_score(fitted, query, score_name, compute_score)
    facts = _describe_data(fitted) | _describe_trees(fitted.model) | extra_facts
    crps, coverage = _score_distributions(fitted, query)
    if crps is not None and coverage is not None:
        facts["out-of-bag CRPS"] = _join_names([format_number(value, 4) for value in crps], "; ")
        facts["out-of-bag coverage"] = (
            f"{_join_names([f'{value:.1%}' for value in coverage])} from the 5% to the 95% "
            "quantile, before calibration"
        )
    facts["out of bag"] = score_text
    importance = compute_importance(query)
    return Description(fitted.estimator_name, facts, score, importance, crps, coverage)


def _score_distributions(
    fitted: FittedForest, oob_query: _core.Query | None
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """Return each output's held-out CRPS and uncalibrated coverage, if there are any."""
    if Capability.DISTRIBUTION not in fitted.capabilities:
        return None, None
    points = make_distribution(fitted, make_held_out_query(fitted.model, np.arange(0))).points
    sample = draw_held_out_sample(points, oob_query)
    if sample is None or sample.is_in_bag:
        return None, None
    lower, upper = np.moveaxis(compute_plain_intervals(sample.points, 0.9), 2, 0)
    is_covered = (lower <= sample.observed) & (sample.observed <= upper)
    return sample.weights @ sample.points.compute_crps(sample.observed), sample.weights @ is_covered


def _describe_score(
    fitted: FittedForest,
    query: _core.Query | None,
    name: str,
    compute_score: Callable[[_core.Query], float],
) -> tuple[float, str]:
    """Return the out-of-bag score and its text, or NaN and the reason that there is none."""
    model = fitted.model
    if Capability.OUT_OF_BAG not in fitted.capabilities:
        return np.nan, f"No score: {model.explain_missing(Capability.OUT_OF_BAG)}."
    unscored_count = np.count_nonzero(model.kept_mask & ~model.oob_mask)
    if "oob_score_" in fitted.attributes:
        score = fitted.attributes["oob_score_"]
        if callable(metric := fitted.parameters.get("oob_score")):
            name = getattr(metric, "__name__", "score")
    elif fitted.effect_scores is not None:
        score = fitted.effect_scores.compute_oob_score()
    elif Capability.EFFECTS in fitted.capabilities:
        return np.nan, "No score: a model from C or C++ stores no residuals for its effects."
    elif unscored_count == np.count_nonzero(model.kept_mask):
        return np.nan, "Every tree drew every row."
    elif query is None:
        return np.nan, f"For the {name}, pass the training table: describe(X)."
    else:
        score = compute_score(query)
    text = f"{name} {np.round(score, 4)}"
    if unscored_count:
        text += f", without {unscored_count:,} rows that were never out of bag"
    return score, text


def _describe_data(fitted: FittedForest) -> dict[str, str]:
    model, kept_mask = fitted.model, fitted.model.kept_mask
    rows, kept_count = f"{model.row_count:,}", np.count_nonzero(kept_mask)
    if kept_count < model.row_count:
        rows += f", of which {kept_count:,} have weight"
    if 0 < model.unit_count < kept_count:
        rows += f", in {model.unit_count:,} clusters"
    columns = f"{model.column_count:,}"
    if fitted.schema.levels:
        columns += f", of which {len(fitted.schema.levels):,} categorical"
    facts = {"rows": rows, "columns": columns}
    names = model.output_names
    if Capability.CLASSES in fitted.capabilities:
        counts = np.bincount(model.targets[kept_mask].astype(np.intp).ravel())
        pairs = zip(names or range(len(counts)), counts, strict=False)
        return facts | {"classes": _join_names([f"{name} ({count:,})" for name, count in pairs])}
    if Capability.SURVIVAL_CURVES in fitted.capabilities:
        return facts | {"events": f"{np.count_nonzero(model.targets[kept_mask, 1]):,}"}
    return facts | {"outputs": _join_names(names) if names else f"{model.output_count:,}"}


def _describe_trees(model: _core.Model) -> dict[str, str]:
    trees = f"{model.tree_count:,}"
    if model.honest:
        trees += ", honest"
    if model.group_size > 1:
        trees += f", in half-sample groups of {model.group_size}"
    counts = model.leaf_counts
    per_tree = f"{counts.mean():,.1f} a tree ({counts.min():,} to {counts.max():,})"
    return {"trees": trees, "leaves": per_tree}


def _join_names(names: list[str], separator: str = ", ") -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return separator.join(names[:_MAX_LISTED_NAMES]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )


def _format_cell(tag: str, text: str, span: int = 1) -> str:
    return f'<{tag} colspan="{span}" style="text-align:left">{html.escape(text)}</{tag}>'
