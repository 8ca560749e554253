"""Held-out queries, and queries derived from another: a subset of its rows or trees, or a copy."""

import copy
from typing import Any

import numpy as np

from weald import _core
from weald._data.table import take_rows

_FIELDS = ("columns", "out_of_bag", "training_rows", "trees", "held_out", "locations")


def make_held_out_query(model: _core.Model, rows: np.ndarray | None = None) -> _core.Query:
    """Return the query that predicts training `rows`, by default all, without X.

    No row's prediction uses the responses of its own cluster. It is NaN if no tree has a leaf for
    the row; trees without honesty store leaves for only some of the rows.
    """
    rows = np.arange(model.row_count) if rows is None else rows
    return _core.Query(None, training_rows=rows, held_out=True)


def select_rows(query: _core.Query, rows: np.ndarray) -> _core.Query:
    """Return the query for the given row indices."""
    training_rows = None
    if query.out_of_bag or query.held_out:
        training_rows = rows if query.training_rows is None else query.training_rows[rows]
    return _replace_fields(
        query,
        columns=None if query.held_out else take_rows(query.columns, rows),
        training_rows=training_rows,
        locations=None if query.locations is None else query.locations[rows],
    )


def select_trees(query: _core.Query, trees: np.ndarray) -> _core.Query:
    """Return the query for the given tree indices, which must be ascending."""
    return _replace_fields(query, trees=trees)


def replace_locations(query: _core.Query, locations: np.ndarray | None) -> _core.Query:
    """Return the query with rows × outputs `locations` instead of a centred model's own."""
    return _replace_fields(query, locations=locations)


def copy_query(query: _core.Query) -> _core.Query:
    """Return the query with its own copy of the rows, for a result that is computed lazily."""
    return _replace_fields(query, columns=copy.deepcopy(query.columns))


def _replace_fields(query: _core.Query, **changes: Any) -> _core.Query:
    return _core.Query(**{name: getattr(query, name) for name in _FIELDS} | changes)
