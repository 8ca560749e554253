"""Chained equations on an encoded matrix: sweeps that impute each column from the others."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald import _core
from weald.imputation._column_model import ColumnModel, ForestSettings
from weald.imputation._table import ColumnSummary, WorkingTable

# The sweeps before the last only improve the predictors, for which a few trees suffice.
_PRELIMINARY_TREES = 6
_MAX_ERROR_RATIO = 0.9
# The last sweep's leaf size is interpolated from the column's error in the sweep before. With so
# few trees, that error is about 1.4 for a column that the others do not predict.
_NUMERIC_LEAF_SIZES = {0.7: 2, 1.05: 3, 1.4: 24}
_CATEGORICAL_LEAF_SIZES = {1.1: 1, 1.5: 8}
# A draw reads one leaf, so further trees would not change its distribution.
_DRAW_TREES = 10
_DRAW_LEAF_ROWS = 8
# The Bayesian bootstrap has 1, but understates the variance of donors from small neighbourhoods.
_WEIGHT_GAMMA_SHAPE = 0.5


@dataclass(frozen=True, eq=False)
class Chain:
    """A model for each column of a matrix, in ascending order of their missing counts."""

    #: The training rows, with NaN in their missing cells.
    matrix: np.ndarray
    summaries: list[ColumnSummary]
    settings: ForestSettings
    initial_models: list[ColumnModel]
    models: list[ColumnModel]
    sweep_count: int

    @classmethod
    def fit(
        cls,
        matrix: np.ndarray,
        summaries: list[ColumnSummary],
        settings: ForestSettings,
        max_sweeps: int,
        rng: np.random.Generator,
        context: _core.Context,
        report_progress: Callable[[str, int, int], None],
    ) -> Chain:
        """Sweep with small forests until their out-of-bag error stops falling, then in full."""
        table = WorkingTable(matrix, summaries)
        predictors, missing_counts = table.select_predictors(), table.missing_mask.sum(axis=0)
        order = np.argsort(missing_counts, kind="stable").tolist()
        incomplete = [column for column in order if missing_counts[column]]
        complete = [column for column in order if not missing_counts[column]]
        # A column keeps its seed, so that the errors of two sweeps differ by little noise.
        seeds = rng.integers(2**63, size=len(order)).tolist()

        errors = np.zeros(len(order))

        def run_sweep(
            columns: list[int],
            settings: ForestSettings,
            is_initial: bool = False,
            is_last: bool = False,
        ) -> list[ColumnModel]:
            models: list[ColumnModel] = []
            for column in columns:
                report_progress("fitting", len(models), len(columns))
                rows, own = np.flatnonzero(np.isfinite(matrix[:, column])), settings
                if is_last and settings.min_samples_leaf is None:
                    size = _select_leaf_size(summaries[column], errors[column])
                    own = replace(settings, min_samples_leaf=size)
                model = ColumnModel.fit(
                    table,
                    column,
                    predictors[column],
                    rows,
                    own,
                    seeds[column],
                    context,
                    None,
                    is_initial,
                )
                _impute_column(table, model, table.missing_mask[:, column], context)
                if not is_last:
                    errors[column] = model.compute_oob_error(table, context)
                models.append(model)
            return models

        preliminary = replace(settings, tree_count=_PRELIMINARY_TREES)
        initial_models = run_sweep(order, replace(preliminary, max_features=None), is_initial=True)
        # A single incomplete column has complete predictors, which no sweep changes.
        sweep_count, max_sweeps = 1, max_sweeps if len(incomplete) > 1 else 1
        # Errors are relative to that of a constant, which therefore has 1 for each column.
        previous_error, error = float(len(incomplete)), errors[incomplete].sum()
        while sweep_count < max_sweeps and error < _MAX_ERROR_RATIO * previous_error:
            run_sweep(incomplete, preliminary)
            previous_error, error = error, errors[incomplete].sum()
            sweep_count += 1
        last_models = run_sweep(incomplete + complete, settings, is_last=True)
        by_column = {model.column: model for model in last_models}
        models = [by_column[column] for column in order]
        return cls(matrix, summaries, settings, initial_models, models, sweep_count)

    def impute(self, matrix: np.ndarray, context: _core.Context) -> np.ndarray:
        """Return a copy of any rows with conditional means and modes in place of NaN."""
        table = WorkingTable(matrix, self.summaries)
        mask = table.missing_mask
        # A row's only missing cell needs only the last sweep.
        joint_mask = mask & (mask.sum(axis=1, keepdims=True) > 1)
        for model in self.initial_models + self.models:
            _impute_column(table, model, joint_mask[:, model.column], context)
        for model in self.models:
            _impute_column(table, model, mask[:, model.column], context)
        return table.values

    def iter_draws(
        self, matrix: np.ndarray, sweep_count: int, rng: np.random.Generator, context: _core.Context
    ) -> Iterator[np.ndarray]:
        """Yield independent completions of `matrix`, without end.

        Each runs a chain on the training rows, and refits every model under new random row
        weights, so that the draws vary with the uncertainty of the models too.
        """
        stacked = np.vstack([self.matrix, matrix])
        # Random candidates would give donors from further away, and so weaken every relation.
        settings = replace(self.settings, tree_count=_DRAW_TREES, max_features=None)
        settings = replace(settings, min_samples_leaf=settings.min_samples_leaf or _DRAW_LEAF_ROWS)
        missing_mask, initial_values = np.isnan(stacked), self.impute(stacked, context)
        models = [model for model in self.models if missing_mask[:, model.column].any()]
        while True:
            table = WorkingTable(initial_values, self.summaries)
            for fitted in models * (sweep_count if len(models) > 1 else 1):
                column, rows = fitted.column, fitted.training_rows
                seed, weights = (
                    int(rng.integers(2**63)),
                    rng.gamma(_WEIGHT_GAMMA_SHAPE, size=len(rows)),
                )
                model = ColumnModel.fit(
                    table, column, fitted.predictors, rows, settings, seed, context, weights
                )
                missing_rows = np.flatnonzero(missing_mask[:, column])
                values = model.draw_values(table, missing_rows, rng, context)
                table.set_values(column, missing_rows, values)
            yield table.values[len(self.matrix) :]

    def to_state(self) -> dict[str, Any]:
        """Return what pickles hold. The field names are part of the format."""
        return vars(self) | {
            "summaries": list(map(vars, self.summaries)),
            "settings": vars(self.settings),
            "initial_models": list(map(vars, self.initial_models)),
            "models": list(map(vars, self.models)),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Chain:
        """Restore the result of `to_state`."""
        return cls(
            state["matrix"],
            [ColumnSummary(**fields) for fields in state["summaries"]],
            ForestSettings(**state["settings"]),
            [ColumnModel(**fields) for fields in state["initial_models"]],
            [ColumnModel(**fields) for fields in state["models"]],
            state["sweep_count"],
        )


def _select_leaf_size(summary: ColumnSummary, error: float) -> int:
    """Return larger leaves for a noisier column, since small ones would only add variance."""
    sizes = _CATEGORICAL_LEAF_SIZES if summary.level_count else _NUMERIC_LEAF_SIZES
    return round(float(np.interp(error, list(sizes), list(sizes.values()))))


def _impute_column(
    table: WorkingTable, model: ColumnModel, row_mask: np.ndarray, context: _core.Context
) -> None:
    if len(rows := np.flatnonzero(row_mask)):
        table.set_values(model.column, rows, model.predict(table, rows, context))
