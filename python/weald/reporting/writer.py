"""`write_report`: validates its arguments, and puts the sections in order."""

import importlib.metadata
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from weald._data.table import EncodedTable, find_boolean_columns
from weald._data.validation import get_response_names
from weald._model.capabilities import Capability
from weald._model.classes import get_class_counts
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._model.fitted_forest import FittedForest
from weald._utils.atomic_file import replace_atomically
from weald._utils.constraints import NONE, InstanceOf
from weald._utils.formatting import escape_unprintable
from weald.importance._validation import validate_training_response
from weald.importance.ranking import rank_columns
from weald.inspection.description import Description
from weald.reporting.class_performance import add_class_performance
from weald.reporting.data_section import (
    MIN_GROUP_ROWS,
    add_column_table,
    select_listed_columns,
)
from weald.reporting.effect_performance import add_effect_performance
from weald.reporting.evaluation import make_evaluation
from weald.reporting.explanations import add_explanations
from weald.reporting.number_performance import add_number_performance
from weald.reporting.page import Page
from weald.reporting.survival_performance import add_survival_performance

_RUNTIME_PARAMETERS = ("n_jobs", "verbose", "warm_start")


def write_report(
    forest: ForestEstimator,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
) -> None:
    """Write one HTML page with a forest's data, performance, importance, dependence and SHAP.

    The page needs no network, script or other file. It lists no row, and names no rare level.
    This needs the `plot` extra.

    Parameters
    ----------
    forest : estimator
        Any fitted forest.
    X : table of shape (n_samples, n_features)
        The training table. A hedged forest, or one merged from different data, also takes test
        rows.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The response of those rows, as in `fit`.
    path : str or path-like
        Where to write. An earlier file stays whole until the new one is.
    title : str, default=None
        The heading; by default the forest's class.
    """
    fitted = get_fitted_forest(forest)
    (InstanceOf(str, "a string") | NONE).check("title", title)
    has_oob = Capability.OUT_OF_BAG in fitted.capabilities
    query = fitted.make_oob_query(X, warn_if_in_bag=False) if has_oob else fitted.make_query(X)
    if not len(query):
        raise ValueError("X must have at least 1 row, got 0.")
    if is_training := has_oob or fitted.is_training_table(query):
        validate_training_response(fitted, y)
    table = EncodedTable(fitted.schema, query.columns)
    rows = np.flatnonzero(fitted.model.kept_mask) if is_training else np.arange(len(query))
    names = _get_response_names(fitted, y)

    with replace_atomically(path) as file:
        # With X it would predict all rows for a score, which the section on performance has too.
        description = forest.describe()
        is_permutable = has_oob and fitted.model.oob_mask[rows].any()
        importance = rank_columns(fitted, query) if is_permutable else description.importance
        page = Page(escape_unprintable(description.title if title is None else title))
        _add_facts(page, description)
        page.add_text("Data", "h2")
        order = importance.argsort()
        booleans = find_boolean_columns(X, select_listed_columns(order))
        add_column_table(page, fitted.schema, table.columns, rows, order, booleans)
        page.add_text("Performance", "h2")
        _add_performance(page, forest, table, y, is_training, names)
        add_explanations(page, forest, table, rows, importance, booleans)
        _add_parameters(page, fitted)
        file.write(page.render().encode())


def _get_response_names(fitted: FittedForest, y: Any) -> Sequence[str]:
    count = 1
    if Capability.CLASSES in fitted.capabilities:
        count = len(get_class_counts(fitted.model))
    elif Capability.RESPONSE_MEAN in fitted.capabilities:
        count = fitted.model.output_count
    return get_response_names(y) or (["y"] if count == 1 else [f"y{k}" for k in range(count)])


def _add_facts(page: Page, description: Description) -> None:
    facts = {"forest": description.title, **description.facts}
    if np.isnan(description.oob_score):
        del facts["out of bag"]
    page.add_table([("", list(facts)), ("", list(map(escape_unprintable, facts.values())))], {0, 1})


def _add_parameters(page: Page, fitted: FittedForest) -> None:
    # Other values may hold data, and the text of a function may hold a path.
    settings = [
        f"{name}={value}"
        for name, value in fitted.parameters.items()
        if isinstance(value, str | int | float | np.number) and name not in _RUNTIME_PARAMETERS
    ]
    page.add_text("Parameters", "h2")
    page.add_text(", ".join(settings))
    page.add_text(f"Written by weald {importlib.metadata.version('weald')}.")


def _add_performance(
    page: Page,
    forest: ForestEstimator,
    table: EncodedTable,
    y: Any,
    is_training: bool,
    names: Sequence[str],
) -> None:
    capabilities = forest.get_fitted_forest().capabilities
    if Capability.EFFECTS in capabilities:
        return add_effect_performance(page, forest)
    if evaluation := make_evaluation(forest, table, y, is_training):
        predicted = evaluation.fitted.predict_matrix(evaluation.query)
        rows = np.flatnonzero(~np.isnan(predicted).any(axis=1))
        evaluation, predicted = evaluation.select_rows(rows), predicted[rows]
    if evaluation is None or len(predicted) < MIN_GROUP_ROWS:
        return page.add_caution(
            "There are too few held-out rows with a known outcome to measure it."
        )
    page.add_text(f"{evaluation.source} The figures describe {len(predicted):,} rows.")
    if Capability.CLASSES in capabilities:
        return add_class_performance(page, evaluation, predicted, names)
    if Capability.SURVIVAL_CURVES in capabilities:
        return add_survival_performance(page, evaluation, predicted)
    return add_number_performance(page, evaluation, predicted, names)
