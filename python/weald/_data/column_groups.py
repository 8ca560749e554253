"""Resolution of arguments that select columns by name or by index."""

from collections.abc import Iterable, Mapping
from typing import Any

from weald._data.schema import Schema
from weald._utils.constraints import is_integer


def resolve_column_groups(
    schema: Schema, groups: Any, argument: str = "groups"
) -> tuple[tuple[str, ...], list[list[int]]]:
    """Return the names and the column indices of groups of columns.

    None is each column alone. Otherwise `groups` is a list of groups, or a dict of them by name,
    and a group is a column or a list of columns, by name or by index.
    """
    names = schema.feature_names
    if groups is None:
        return names, [[column] for column in range(schema.column_count)]
    if not _is_list(groups):
        raise TypeError(f"{argument} must be a list or a dict of lists of columns, got {groups!r}.")
    indices = {name: index for index, name in enumerate(names)}

    def find_index(column: Any) -> int:
        if isinstance(column, str) and column in indices:
            return indices[column]
        if is_integer(column) and 0 <= column < len(names):
            return int(column)
        raise ValueError(
            f"{column!r} in the argument {argument} must be a column name of X or an index from 0 "
            f"to {len(names) - 1}."
        )

    entries = groups.values() if isinstance(groups, Mapping) else groups
    members = [list(map(find_index, group if _is_list(group) else [group])) for group in entries]
    if not members or not all(members):
        raise ValueError(f"{argument} must hold a group, and each group a column, got {groups!r}.")
    if isinstance(groups, Mapping):
        return tuple(map(str, groups)), members
    return tuple(" + ".join(names[column] for column in group) for group in members), members


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
