"""The covariates of a linear projection, as a design matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald._data.limits import check_limit
from weald._data.sources import as_array, as_frame, as_series
from weald._data.table import count_rows, read_training, take_rows, to_dense
from weald.forests.causal.variation import AssignedVariables, validate_variation

_MAX_TERMS = 1000


@dataclass(frozen=True)
class DesignMatrix:
    """An intercept and the covariates, with categories as dummies."""

    terms: np.ndarray
    names: list[str]
    #: The rows of `terms` for each level of a category or a two-valued column, by its description.
    levels: dict[str, np.ndarray] = field(default_factory=dict)

    def validate_levels(
        self, clusters: np.ndarray | None, rows: np.ndarray, variables: AssignedVariables
    ) -> None:
        """Raise unless each level has an effect and a standard error of its own."""
        advice = "Merge it with another level, exclude it with subset, or drop the column."
        for label, indices in self.levels.items():
            if len(indices) == 1 or (clusters is not None and not np.ptp(clusters[indices])):
                extent = f"row (row {rows[indices[0]]})" if len(indices) == 1 else "cluster"
                raise ValueError(
                    f"{label} has a single {extent} among the selected rows, so it has no "
                    f"standard error. {advice}"
                )
        for label, indices in self.levels.items():
            validate_variation(variables, rows[indices], label, advice)


def read_design_matrix(covariates: Any, row_count: int, rows: np.ndarray) -> DesignMatrix:
    """Return the design matrix of the given training rows."""
    terms, names = [np.ones(len(rows))], ["intercept"]
    if covariates is None:
        return DesignMatrix(np.column_stack(terms), names)
    if (series := as_series(covariates)) is not None:
        covariates = series.to_frame()
    elif as_frame(covariates) is None and np.ndim(covariates) == 1:
        covariates = as_array(covariates, "covariates")[:, None]
    schema, columns = read_training(covariates)
    if count_rows(columns) != row_count:
        raise ValueError(
            f"covariates has {count_rows(columns)} rows, but needs all {row_count} training rows."
        )
    term_count = schema.column_count + sum(len(levels) - 2 for levels in schema.levels.values())
    check_limit(term_count, _MAX_TERMS, "covariates", "numeric columns and levels")
    level_rows = {}
    for index, column in enumerate(to_dense(take_rows(columns, rows)).T):
        name = schema.feature_names[index]
        if not (is_finite := np.isfinite(column)).all():
            raise ValueError(
                f"Column {name!r} of covariates is missing or infinite in row "
                f"{rows[is_finite.argmin()]}. Impute it, or exclude such rows with subset."
            )
        values = np.unique(column)
        if index in schema.levels:
            labels = [schema.levels[index][int(code)] for code in values]
            terms += [column == code for code in values[1:]]
            names += [f"{name}: {label} - {labels[0]}" for label in labels[1:]]
        else:
            labels = values.tolist() if len(values) == 2 else []
            terms.append(column)
            names.append(name)
        for label, value in zip(labels, values, strict=False):
            description = f"Level {label!r} of column {name!r} of covariates"
            level_rows[description] = np.flatnonzero(column == value)
    return DesignMatrix(np.column_stack(terms), names, level_rows)
