"""The performance of predicted classes and their probabilities."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from weald._model.classes import split_by_classes
from weald._plotting.axes import add_legend, format_names
from weald._utils.formatting import TextColumn, format_percent
from weald.forests.classifier_mixin import get_classes
from weald.reporting.calibration import compare_means, draw_group_means, group_by_prediction
from weald.reporting.data_section import shorten_names
from weald.reporting.evaluation import Evaluation
from weald.reporting.page import Page

_MAX_RESPONSES = 3
_MAX_LISTED_CLASSES = 20
_MAX_PLOTTED_CLASSES = 5
_ROC_GRID_SIZE = 301


def select_classes(totals: np.ndarray) -> np.ndarray:
    """Return the codes of the classes to plot: the rarer of two, or else the most frequent."""
    order = np.argsort(-totals, kind="stable")
    return order[1:] if len(totals) == 2 else order


def add_class_performance(
    page: Page, evaluation: Evaluation, predicted: np.ndarray, names: Sequence[str]
) -> None:
    """Add accuracy, ROC curves and calibration. `names` are those of the responses."""
    classes = get_classes(evaluation.fitted)
    weights = evaluation.weights / evaluation.weights.sum()
    parts = split_by_classes(classes, predicted)
    for k, name in enumerate(shorten_names(names[:_MAX_RESPONSES])):
        if len(names) > 1:
            page.add_text(f"{name} (response {k + 1} of {len(names):,})", "h3")
        _add_response(page, classes[k], evaluation.observed[:, k], parts[k], weights)


def _add_response(
    page: Page,
    labels: np.ndarray,
    codes: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
) -> None:
    from sklearn.metrics import roc_curve  # It imports scipy.stats, which is slow.

    count, predicted = len(labels), probabilities.argmax(axis=1)
    totals = np.bincount(codes, weights, count)
    predicted_totals = np.bincount(predicted, weights, count)
    hits = np.bincount(codes, weights * (codes == predicted), count)
    page.add_text(
        f"The most probable class is right for {format_percent(hits.sum())} of the rows. Always "
        f"predicting the most frequent class would be right for {format_percent(totals.max())}."
    )
    listed = np.argsort(-totals, kind="stable")[:_MAX_LISTED_CLASSES]
    curves = {
        code: roc_curve(codes == code, probabilities[:, code], sample_weight=weights)[:2]
        for code in listed
        if 0 < np.count_nonzero(codes == code) < len(codes)
    }
    areas = {code: f"{np.trapezoid(y, x):.3f}" for code, (x, y) in curves.items()}
    columns: list[TextColumn] = [
        ("class", shorten_names(labels[listed])),
        ("rows", list(map(format_percent, totals[listed]))),
        ("recall", _format_ratios(hits[listed], totals[listed])),
        ("precision", _format_ratios(hits[listed], predicted_totals[listed])),
        ("AUC", [areas.get(code, "") for code in listed]),
    ]
    caption = (
        "Recall is the fraction of a class that is found, and precision the fraction of its "
        "predictions that are right. An AUC of 0.5 is chance, and 1 is perfect."
    )
    if count > len(listed):
        caption += f" These are the {len(listed)} most frequent of {count:,} classes."
    page.add_table(columns, caption=caption)

    plotted = [code for code in select_classes(totals) if code in curves][:_MAX_PLOTTED_CLASSES]
    if not plotted:
        return
    pairs = list(zip(format_names(labels[plotted], 24), plotted, strict=True))
    page.add_figure(
        partial(
            _draw_roc_curves,
            curves=[(name, curves[code][0], curves[code][1]) for name, code in pairs],
        ),
        "ROC curves",
        "ROC: the closer a curve is to the top left corner, the better the forest separates that "
        "class from the others.",
    )
    points = []
    for name, code in pairs:
        groups = _group_probabilities(probabilities[:, code])
        points.append((name, compare_means(probabilities[:, code], codes == code, weights, groups)))
    page.add_figure(
        partial(
            draw_group_means,
            points_by_label=points,
            x_label="predicted probability",
            y_label="observed fraction",
        ),
        "Calibration of the probabilities",
        "Rows are grouped by their predicted probability; on the dashed line, a class that is "
        "given 30% occurs 30% of the time.",
    )


def _group_probabilities(probabilities: np.ndarray) -> list[np.ndarray]:
    """Give the groups equal sums of √p, since equal counts would leave a rare class one group."""
    ascending = np.sort(probabilities)
    masses = np.sqrt(ascending).cumsum()
    edges = ascending[np.searchsorted(masses, np.arange(1, 10) / 10 * masses[-1])]
    return group_by_prediction(probabilities, 10, edges)


def _draw_roc_curves(ax: Any, curves: list[tuple[str, np.ndarray, np.ndarray]]) -> None:
    # A fixed grid bounds the size of the image. It is finest where a rare class rises.
    grid, handles = np.linspace(0, 1, _ROC_GRID_SIZE) ** 2, []
    for name, x, y in curves:
        handles += ax.plot([0, *grid], [0, *np.interp(grid, x, y)], label=name)
    handles += ax.plot([0, 1], [0, 1], "--", color="0.5", linewidth=1, label="chance")
    ax.set(xlabel="false positive rate", ylabel="true positive rate", yticks=np.linspace(0, 1, 6))
    add_legend(ax, handles)


def _format_ratios(numerators: np.ndarray, denominators: np.ndarray) -> list[str]:
    pairs = zip(numerators, denominators, strict=True)
    return [format_percent(part / total) if total else "" for part, total in pairs]
