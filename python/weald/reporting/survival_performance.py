"""The performance of predicted survival curves."""

from functools import partial
from typing import Any

import numpy as np

from weald._model.curves import predict_curves
from weald._model.kaplan_meier import KaplanMeier, select_horizon
from weald._plotting.axes import add_legend
from weald._utils.formatting import format_number
from weald.forests.survival.concordance import concordance
from weald.reporting.calibration import draw_group_means, group_by_prediction
from weald.reporting.evaluation import Evaluation
from weald.reporting.page import Page

_GRID_SIZE = 60
_MAX_CURVE_ROWS = 4000
# A curve ends where fewer rows are at risk, since its steps would be single rows.
_MIN_ROWS_AT_RISK = 5


def add_survival_performance(page: Page, evaluation: Evaluation, predicted: np.ndarray) -> None:
    """Add the concordance, curves by risk, and the calibration at one time."""
    (time, event), weights, risk = evaluation.observed.T, evaluation.weights, predicted[:, 0]
    if not np.isnan(score := concordance(risk, time, weights, event=event)):
        page.add_text(
            f"The concordance is {score:.3f}: this is how often the row with the earlier event has "
            "the higher predicted risk, where 0.5 is chance and 1 is perfect."
        )
    horizon = select_horizon(time, event)
    grid = np.union1d(np.linspace(0, np.quantile(time, 0.98), _GRID_SIZE), [horizon])
    evaluation = evaluation.draw_sample(_MAX_CURVE_ROWS)
    (time, event), weights = evaluation.observed.T, evaluation.weights
    curves = predict_curves(evaluation.fitted, evaluation.query, grid)

    pairs = []
    for rows in group_by_prediction(-curves.mean(axis=1), 4):
        observed = KaplanMeier.fit(time[rows], event[rows], weights[rows]).compute_survival(grid)
        observed[grid > np.sort(time[rows])[-_MIN_ROWS_AT_RISK]] = np.nan
        pairs.append((observed, np.average(curves[rows], 0, weights[rows])))
    page.add_figure(
        partial(_draw_curves, grid=grid, pairs=pairs),
        "Survival by predicted risk",
        "Rows are grouped by their predicted risk; a good forest has observed curves (solid) that "
        "lie far apart, each near its predicted curve (dashed).",
    )

    survival, points = curves[:, np.searchsorted(grid, horizon)], []
    for rows in group_by_prediction(survival, 8):
        curve = KaplanMeier.fit(time[rows], event[rows], weights[rows])
        terms = weights[rows] * curve.compute_influence(time[rows], event[rows], horizon)
        mean = np.average(survival[rows], weights=weights[rows])
        points.append((mean, curve.compute_survival(horizon), np.linalg.norm(terms)))
    page.add_figure(
        partial(
            draw_group_means,
            points_by_label=[("groups of rows", np.array(points))],
            x_label=f"predicted survival at time {format_number(horizon)}",
            y_label="observed survival (Kaplan-Meier)",
        ),
        "Calibration of the survival probabilities",
        "Rows are grouped by their predicted survival; points on the dashed line mean that the "
        "probabilities are right on average.",
    )


def _draw_curves(ax: Any, grid: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    names = ["lowest risk", *(f"group {k}" for k in range(2, len(pairs))), "highest risk"]
    for k, (observed, predicted) in enumerate(pairs):
        ax.plot(grid, observed, color=f"C{k}", label=names[k] if len(pairs) > 1 else "all rows")
        ax.plot(grid, predicted, "--", color=f"C{k}", linewidth=1)
    ax.set(xlabel="time", ylabel="survival", ylim=(0, 1), yticks=np.linspace(0, 1, 6))
    add_legend(ax)
