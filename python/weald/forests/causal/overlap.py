"""Diagnostics of overlap: whether each row has similar rows with another treatment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._model.effect_scores import EffectScores
from weald._plotting.axes import add_legend, format_names, get_or_create_axes
from weald._utils.warnings import warn

# As a fraction of 1 / (number of arms), so the threshold is 0.05 for two arms.
_MIN_RELATIVE_PROPENSITY = 0.1
_MIN_VARIANCE_RATIO = 0.02


class OverlapWarning(UserWarning):
    """Some rows have too few comparable rows with another treatment, or uncensored ones."""


def warn_if_poor_overlap(sample: EffectScores, name: str, arms: Any = slice(None)) -> None:
    """Warn if X nearly determines `name`. Only the propensities of `arms` count."""
    overlap, threshold = sample.overlap[:, arms], _get_threshold(sample)
    poor_count = np.count_nonzero((overlap < threshold).any(axis=1))
    if not poor_count:
        return
    if sample.arms is None:
        cause = f"X leaves less than {threshold:.0%} of the {name}'s variance"
    else:
        cause = f"a propensity of the {name} is below {threshold:.3g} (down to {overlap.min():.3g})"
    advice = "target='overlap' or " if name == "treatment" else ""
    message = (
        f"Poor overlap: for {poor_count:,} of {len(overlap):,} rows {cause}, so their effects are "
        f"weakly identified. See plot_overlap(), and average with {advice}a subset of other rows."
    )
    warn(message, OverlapWarning)


def plot_overlap(scores: EffectScores, name: str, labels: Sequence[str], ax: Any) -> Any:
    """Draw histograms of `scores.overlap`, and shade the range of poor overlap."""
    ax = get_or_create_axes(ax)
    # This includes the rows without an effect, whose weight is 0.
    sample = scores.select_rows(np.flatnonzero(np.isfinite(scores.overlap[:, 0])))
    threshold, columns = _get_threshold(sample), sample.overlap.T
    poor_starts = [0.0]
    if sample.arms is None:
        title = f"variance of the {name} given X, over its total variance"
        histograms = list(columns)
    elif len(columns) == 2:
        title = f"propensity of the {name}"
        histograms = [columns[1][sample.arms == arm] for arm in range(2)]
        poor_starts.append(1 - threshold)
    else:
        title = "propensity of each arm, over all rows"
        histograms = list(columns)
    # The last bin takes the long tail of a dose's variance.
    edges = np.linspace(0, max(1, np.quantile(columns, 0.99)), 61)
    counts = [np.histogram(values.clip(max=edges[-1]), edges)[0] for values in histograms]
    fractions = np.array(counts) / len(sample.overlap)
    shading = {"align": "edge", "color": "0.9", "label": "poor overlap"}
    handles = [ax.bar(poor_starts, 1.03 * fractions.max(), threshold, **shading)]
    # More than two filled histograms would occlude each other.
    style = {"fill": True, "alpha": 0.5} if len(histograms) <= 2 else {"linewidth": 1.5}
    for index, (heights, label) in enumerate(zip(fractions, format_names(labels), strict=True)):
        handles.append(ax.stairs(heights, edges, color=f"C{index}", label=label, **style))
    ax.set(xlabel=title, ylabel="fraction of the rows", xlim=(0, edges[-1]))
    add_legend(ax, handles)
    return ax


def _get_threshold(sample: EffectScores) -> float:
    column_count = sample.overlap.shape[1]
    return _MIN_VARIANCE_RATIO if sample.arms is None else _MIN_RELATIVE_PROPENSITY / column_count
