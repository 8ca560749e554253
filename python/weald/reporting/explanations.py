"""Importance, dependence curves and SHAP values, on as many rows as the forest's size allows."""

import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from weald import _core
from weald._data.schema import Schema, decode_levels
from weald._data.table import EncodedTable, iter_dense_columns, take_rows
from weald._model.capabilities import Capability
from weald._model.classes import get_class_counts
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._model.kaplan_meier import select_horizon
from weald._plotting.axes import set_level_ticks
from weald.explain.partial_dependence import compute_partial_dependence
from weald.explain.shap_values import compute_shap_values
from weald.reporting.class_performance import select_classes
from weald.reporting.data_section import (
    MIN_GROUP_ROWS,
    find_public_levels,
    round_by_spread,
    shorten_names,
)
from weald.reporting.page import Page
from weald.results.dependence import Dependence
from weald.results.importance import Importance

_MAX_OUTPUTS = 3
_MAX_BARS = 15
_MAX_SWARMS = 10
_MAX_CANDIDATE_COLUMNS = 12
_MAX_LEVELS = 12
_GRID_SIZE = 12
_LABEL_LENGTH = 22
_MIN_ROWS, _MAX_ROWS = 20, 1000
# The work that each analysis may take: nodes times rows for SHAP values, and trees times rows for a
# curve. A curve that needs a prediction for each point gets a quarter of that.
_SHAP_BUDGET = 200_000_000
_CURVE_BUDGET = 80_000
_MAX_SHAP_VALUES = 2**24


def add_explanations(
    page: Page,
    forest: ForestEstimator,
    table: EncodedTable,
    rows: np.ndarray,
    importance: Importance,
    booleans: set[int],
) -> None:
    """Add importance, dependence and any SHAP values, for the `rows` of the table."""
    page.add_text("Importance", "h2")
    page.add_figure(
        partial(importance.plot, max_features=_MAX_BARS),
        "Importance of the columns",
        "The longer a column's bar, the more the forest relies on it; a value near or below 0 "
        "means that it is no better than noise.",
        "full",
        0.8 + 0.22 * min(len(importance.values), _MAX_BARS),
    )
    fitted, time = forest.get_fitted_forest(), None
    if Capability.SURVIVAL_CURVES in fitted.capabilities:
        time = select_horizon(*fitted.model.targets[fitted.model.kept_mask].T)
    rows = np.random.default_rng(0).permutation(rows)
    outputs = _select_outputs(fitted)
    _add_dependence(page, forest, table, rows, importance.argsort(), booleans, outputs, time)
    if Capability.COLUMN_SPLITS in fitted.capabilities:
        _add_shap_values(page, forest, table, rows, outputs, time)


def _select_outputs(fitted: FittedForest) -> list[int]:
    model = fitted.model
    if Capability.CLASSES in fitted.capabilities:
        codes = model.targets[model.kept_mask, 0].astype(np.intp)
        totals = np.bincount(codes, minlength=get_class_counts(model)[0])
        return select_classes(totals)[:_MAX_OUTPUTS].tolist()
    if "levels" in model.parameters:  # The lowest, a middle and the highest quantile.
        return sorted({0, model.output_count // 2, model.output_count - 1})
    return list(range(min(model.output_count, _MAX_OUTPUTS)))


def _add_dependence(
    page: Page,
    forest: ForestEstimator,
    table: EncodedTable,
    rows: np.ndarray,
    order: np.ndarray,
    booleans: set[int],
    outputs: list[int],
    time: float | None,
) -> None:
    page.add_text("Dependence", "h2")
    schema = table.schema
    sampled_rows = _select_typical_rows(forest.get_fitted_forest(), table, rows, outputs[0])
    sample = EncodedTable(schema, take_rows(table.columns, sampled_rows))
    curves: dict[int, Dependence] = {}
    max_count, omitted = 6 if len(outputs) == 1 else 3, []
    indices = order[:_MAX_CANDIDATE_COLUMNS].tolist()
    for index, values in zip(indices, iter_dense_columns(table.columns, indices), strict=True):
        if len(curves) == max_count:
            break
        if len(grid := _make_grid(schema, index, values[rows].astype(np.float64))) < 2:
            omitted.append(schema.feature_names[index])
            continue
        curves[index] = compute_partial_dependence(forest, sample, index, time=time, grid=grid)
    if curves:
        has_bands = any(curve.std_error is not None for curve in curves.values())
        page.add_text(
            f"Each curve is the mean prediction for {len(sampled_rows):,} typical rows when one "
            f"column is set to each value{', with a 95% confidence band' * has_bands}; it "
            "describes the forest, and not what changing the column would cause."
        )
    for output in outputs if curves else ():
        limits = _find_shared_limits(list(curves.values()), output)
        for index, curve in curves.items():
            draw = partial(_draw_curve, curve=curve, output=output, limits=limits)
            draw = partial(draw, is_boolean=index in booleans and index not in schema.levels)
            name = shorten_names(curve.feature_names)[0]
            page.add_figure(draw, f"Dependence on {name}", width="third", height=2.9)
        page.add_line_break()
    if omitted:
        names = ", ".join(shorten_names(omitted))
        page.add_text(f"Too few rows share or surround a value to draw a curve for: {names}.")


def _select_typical_rows(
    fitted: FittedForest, table: EncodedTable, rows: np.ndarray, output: int
) -> np.ndarray:
    """Return rows at evenly spaced ranks of the prediction, so that few have the right mean."""
    model = fitted.model
    is_survival = Capability.SURVIVAL_CURVES in fitted.capabilities
    is_fast = _core.has_grid_estimates(model, False) and not is_survival
    count = max(_MIN_ROWS, _CURVE_BUDGET // model.tree_count // (1 if is_fast else 4))
    if len(rows := rows[:_MAX_ROWS]) <= count:
        return rows
    predicted = fitted.predict_matrix(_core.Query(take_rows(table.columns, rows)))
    order = np.argsort(predicted[:, output], kind="stable")
    return rows[order.take((2 * np.arange(count) + 1) * len(rows) // (2 * count))]


def _make_grid(schema: Schema, index: int, values: np.ndarray) -> np.ndarray:
    """Return frequent levels or rounded quantiles, so that no point reveals a row."""
    missing = [np.nan] * int(np.count_nonzero(np.isnan(values)) >= MIN_GROUP_ROWS)
    if index in schema.levels:
        codes = np.sort(find_public_levels(values)[:_MAX_LEVELS])
        return decode_levels(np.append(codes, missing), schema.levels[index])
    values = values[np.isfinite(values)]
    if len(values) < 2 * MIN_GROUP_ROWS:
        return np.array(missing)
    # Of a column that is nearly constant, the last rows are the only ones that differ.
    for tail in max(0.01, MIN_GROUP_ROWS / 2 / len(values)), MIN_GROUP_ROWS / 2 / len(values):
        quantiles = np.quantile(values, np.linspace(tail, 1 - tail, _GRID_SIZE), method="nearest")
        if quantiles[0] < quantiles[-1]:
            break
    return np.append(np.unique(round_by_spread(quantiles, 3)), missing)


def _find_shared_limits(curves: list[Any], output: int) -> np.ndarray:
    """Return one range for all curves, so that a weak dependence looks weak."""
    arrays = [a for c in curves for a in (c.values, c.lower, c.upper) if a is not None]
    values = np.concatenate([array.reshape(len(array), -1)[:, output] for array in arrays])
    values = values[np.isfinite(values)]
    return np.array([values.min(), values.max()] if len(values) else [])


def _draw_curve(ax: Any, curve: Any, output: int, limits: np.ndarray, is_boolean: bool) -> None:
    (axis,) = curve._axes  # noqa: SLF001
    if axis.rug is not None:  # It has the values of single rows; the points are rounded quantiles.
        curve = replace(curve, _axes=(replace(axis, rug=axis.points),))
    curve.plot(ax, output=output)
    ax.update_datalim([(0, limit) for limit in limits], updatex=False)
    ax.autoscale_view(scalex=False)
    ax.set_ylabel(textwrap.fill(ax.get_ylabel(), _LABEL_LENGTH, break_long_words=False))
    if is_boolean:
        set_level_ticks(ax, (False, True))


def _add_shap_values(
    page: Page,
    forest: ForestEstimator,
    table: EncodedTable,
    rows: np.ndarray,
    outputs: list[int],
    time: float | None,
) -> None:
    page.add_text("SHAP values", "h2")
    model = forest.get_fitted_forest().model
    affordable = max(_MIN_ROWS, _SHAP_BUDGET // _estimate_shap_cost(model))
    storable = max(2, _MAX_SHAP_VALUES // (model.column_count * model.output_count))
    rows = rows[: min(affordable, storable, _MAX_ROWS)]
    if len(rows) < 2:  # The plot of one row would list its values.
        page.add_caution("There are too few rows to show SHAP values.")
        return
    sample = EncodedTable(table.schema, take_rows(table.columns, rows))
    result = compute_shap_values(forest, sample, time=time)
    page.add_text(
        f"Each dot is one of {len(rows):,} rows; the further it is to the right, the more that "
        "column raised the row's prediction, and its colour shows how high the value was."
    )
    for output in outputs:
        plot = partial(result.plot, output=output, max_features=_MAX_SWARMS)
        height = 1.4 + 0.27 * min(model.column_count, _MAX_SWARMS + 1)
        page.add_figure(partial(_draw_rasterized, draw=plot), "SHAP values", "", "full", height)


def _estimate_shap_cost(model: _core.Model) -> int:
    """Return the work for one row. An estimate that is no mean takes about twice as long."""
    node_count = sum(2 * int(part.leaf_counts.sum()) for part in model.components or [model])
    is_mean = model.capabilities & (Capability.RESPONSE_MEAN | Capability.CLASSES)
    return node_count * model.output_count * (1 if is_mean else 2)


def _draw_rasterized(ax: Any, draw: Callable[[Any], object]) -> None:
    """Turn dots into pixels, since their order and colours would let a reader rebuild rows."""
    draw(ax)
    for collection in ax.collections:
        collection.set_rasterized(True)
