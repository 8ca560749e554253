"""The blocks of a Dask array or frame, and their common schema."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, Future
from scipy import sparse

from weald import _core
from weald._data.categorical import merge_orders, read_training_column, resolve_categorical_mask
from weald._data.encoding import encode_training
from weald._data.limits import check_limit
from weald._data.names import (
    Names,
    format_column_name,
    get_column_labels,
    get_feature_names,
    validate_column_names,
)
from weald._data.schema import Schema
from weald._data.sources import Factor, as_frame, is_number
from weald._data.table import iterate_columns, read_training
from weald._data.training_data import TrainingData


@dataclass(frozen=True)
class Blocks:
    """The non-empty blocks of a table, which stay on the workers."""

    schema: Schema
    futures: list[Future]
    sizes: list[int]

    def make_placeholder(self) -> TrainingData:
        """Return a table with this schema and length but no values, for an estimator's `fit`."""
        return TrainingData(self.schema, np.empty((sum(self.sizes), 0)))


@dataclass(frozen=True)
class _BlockSummary:
    row_count: int
    column_count: int
    names: Names | None
    #: The distinct values of each categorical column.
    factors: dict[int, Factor]
    #: The other columns, unless all their values are missing.
    numeric: set[int]


def get_row_blocks(X: Any) -> list[Any]:
    """Return a Dask array or frame as delayed blocks of whole rows."""
    if isinstance(X, dd.DataFrame):
        return X.to_delayed()
    if not isinstance(X, da.Array) or X.ndim != 2:
        actual = f"a {X.ndim}-D array" if isinstance(X, da.Array) else type(X).__name__
        raise ValueError(f"X must be a 2-D Dask array or a Dask frame, got {actual}.")
    return list((X.rechunk({1: -1}) if X.numblocks[1] > 1 else X).to_delayed().ravel())


def read_blocks(client: Client, X: Any, categorical_features: Any) -> Blocks:
    """Compute the blocks of a table on the workers, and read their common schema."""
    futures = client.compute(get_row_blocks(X))
    summaries = client.gather(
        client.map(partial(_summarize_block, categorical_features=categorical_features), futures)
    )
    nonempty = [index for index, summary in enumerate(summaries) if summary.row_count]
    if not nonempty:
        raise ValueError("X has 0 rows, while a minimum of 1 is required.")
    sizes = [summaries[index].row_count for index in nonempty]
    check_limit(sum(sizes), _core.MAX_ROWS, "X", "rows")
    schema = _merge_summaries([summaries[index] for index in nonempty])
    return Blocks(schema, [futures[index] for index in nonempty], sizes)


def _summarize_block(block: Any, categorical_features: Any) -> _BlockSummary:
    row_count, column_count = block.shape
    frame = as_frame(block)
    names = None if frame is None else get_feature_names(get_column_labels(frame))
    if not row_count:
        return _BlockSummary(0, column_count, names, {}, set())
    validate_column_names(names)
    mask = resolve_categorical_mask(categorical_features, column_count, names)
    is_numeric = frame is None and (sparse.issparse(block) or block.dtype.kind in "biuf")
    if is_numeric and (mask is None or not mask.any()):
        empty = read_training(block)[0].empty_columns
        return _BlockSummary(row_count, column_count, names, {}, set(range(column_count)) - empty)
    factors, numeric = {}, set()
    for index, source, name in iterate_columns(block if frame is None else frame, names):
        column = read_training_column(source, name, None if mask is None else mask[index])
        if isinstance(column, Factor) and (
            column.declared or not all(map(is_number, column.values))
        ):
            factors[index] = replace(column, codes=column.codes[:0].copy())
        elif not np.isnan(encode_training(column, name)[0]).all():
            numeric.add(index)
    return _BlockSummary(row_count, column_count, names, factors, numeric)


def _merge_summaries(summaries: list[_BlockSummary]) -> Schema:
    """Return the schema that the whole table would have in memory."""
    column_count, names = summaries[0].column_count, summaries[0].names
    for summary in summaries:
        if (summary.column_count, summary.names) != (column_count, names):
            raise ValueError(
                "All partitions of X must have the same columns in the same order, got "
                f"{names or column_count} and {summary.names or summary.column_count}."
            )
    if not column_count:
        raise ValueError("X has 0 columns, while a minimum of 1 is required.")
    numeric = set().union(*(summary.numeric for summary in summaries))
    levels, ordered = {}, set()
    for index in sorted(set().union(*(summary.factors for summary in summaries))):
        name = format_column_name(names, index)
        factors = [summary.factors[index] for summary in summaries if index in summary.factors]
        values = list(dict.fromkeys(value for factor in factors for value in factor.values))
        order = merge_orders([factor.order for factor in factors], name)
        is_declared = any(factor.declared for factor in factors)
        merged = Factor(values, np.arange(len(values)), is_declared, order)
        if column_levels := encode_training(merged, name)[1]:
            levels[index] = column_levels
        if column_levels and order:
            ordered.add(index)
        if column_levels and index in numeric:
            raise ValueError(
                f"{name} has numbers in some partitions and categories, such as "
                f"{column_levels[-1]!r}, in others. Give it one dtype."
            )
    empty = frozenset(set(range(column_count)) - numeric - levels.keys())
    return Schema(column_count, names, levels, empty, frozenset(ordered))
