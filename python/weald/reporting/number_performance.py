"""The performance of predicted means, quantiles and distributions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from weald._model.capabilities import Capability
from weald._utils.formatting import TextColumn, format_number, format_percent
from weald._utils.scaling import compute_scale
from weald.plots._calibration import draw_calibration
from weald.reporting.calibration import compare_means, draw_group_means, group_by_prediction
from weald.reporting.data_section import shorten_names, summarize_numbers
from weald.reporting.evaluation import Evaluation
from weald.reporting.page import Page
from weald.results.distribution import make_distribution

_MAX_LISTED_OUTPUTS = 20
_MAX_PLOTTED_OUTPUTS = 3
_MAX_DISTRIBUTION_ROWS = 2000


def add_number_performance(
    page: Page, evaluation: Evaluation, predicted: np.ndarray, names: Sequence[str]
) -> None:
    """Add errors and calibration. `names` are those of the responses."""
    capabilities = evaluation.fitted.capabilities
    observed, weights = evaluation.observed, evaluation.weights / evaluation.weights.sum()
    if Capability.RESPONSE_MEAN in capabilities:
        observed = observed[:, : predicted.shape[1]]
        _add_mean_errors(page, observed, predicted, weights, names)
        for name, y, means in zip(
            names[:_MAX_PLOTTED_OUTPUTS], observed.T, predicted.T, strict=False
        ):
            points = compare_means(means, y, weights, group_by_prediction(means, 10))
            page.add_figure(
                partial(
                    draw_group_means,
                    points_by_label=[("groups of rows", points)],
                    x_label=f"predicted {name}",
                    y_label="observed mean",
                ),
                "Observed against predicted means",
                "Rows are grouped by their prediction; points on the dashed line mean that the "
                "predictions are right on average.",
            )
    else:
        _add_quantile_errors(page, evaluation, predicted, weights)
    if Capability.DISTRIBUTION in capabilities:
        _add_coverage(page, evaluation.draw_sample(_MAX_DISTRIBUTION_ROWS), names)


def _add_mean_errors(
    page: Page, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, names: Sequence[str]
) -> None:
    y, predicted = y[:, :_MAX_LISTED_OUTPUTS], predicted[:, :_MAX_LISTED_OUTPUTS]
    scales = compute_scale(y, axis=0)
    errors, shifted = y / scales - predicted / scales, y / scales - y[0] / scales
    squared_errors, variances = weights @ errors**2, weights @ (shifted - weights @ shifted) ** 2
    pairs = zip(squared_errors, variances, strict=True)
    columns: list[TextColumn] = [
        ("response", shorten_names(names[:_MAX_LISTED_OUTPUTS])),
        ("values", list(map(summarize_numbers, y.T))),
        ("R²", [f"{1 - error / variance:.3f}" if variance else "" for error, variance in pairs]),
        ("mean absolute error", list(map(format_number, weights @ np.abs(errors) * scales))),
        ("RMSE", list(map(format_number, np.sqrt(squared_errors) * scales))),
        ("RMSE of a constant", list(map(format_number, np.sqrt(variances) * scales))),
    ]
    caption = "R² is the fraction of the variance that the forest explains: 0 is none and 1 is all."
    if len(names) > _MAX_LISTED_OUTPUTS:
        caption += f" These are the first {_MAX_LISTED_OUTPUTS} of {len(names):,} responses."
    page.add_table(columns, {0, 1}, caption)


def _add_quantile_errors(
    page: Page, evaluation: Evaluation, predicted: np.ndarray, weights: np.ndarray
) -> None:
    levels = np.array(evaluation.fitted.model.parameters["levels"])
    y = evaluation.observed[:, :1]
    constants = np.quantile(y[:, 0], levels, weights=weights, method="inverted_cdf")
    loss, baseline = (weights @ ((y - q) * (levels - (y < q))) for q in (predicted, constants))
    columns: list[TextColumn] = [
        ("quantile", list(map(format_percent, levels))),
        ("rows at or below", list(map(format_percent, weights @ (y <= predicted)))),
        ("pinball loss", list(map(format_number, loss))),
        ("pinball loss of a constant", list(map(format_number, baseline))),
    ]
    caption = "The first two columns should agree, and a lower loss is better."
    page.add_table(columns, (), caption)


def _add_coverage(page: Page, evaluation: Evaluation, names: Sequence[str]) -> None:
    dist = make_distribution(evaluation.fitted, evaluation.query)
    page.add_figure(
        lambda ax: draw_calibration(ax, dist, evaluation.observed, evaluation.weights, names),
        "Coverage of the predicted quantiles",
        "Coverage: on the diagonal, 90% of the responses fall below their predicted 90% quantile, "
        "and so on for every level.",
    )
