"""Evaluation of the Dask collections among a fit's arguments, with their rows in one order."""

from collections import defaultdict
from collections.abc import Sized
from itertools import combinations
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.tokenize import tokenize
from distributed import Client

_FRAME_TYPES = (dd.DataFrame, dd.Series)
# The tasks that append one input partition each to the files of a disk shuffle.
_DISK_WRITE_PREFIX = "shuffle-partition-"
_PERSIST_ADVICE = (
    "Call persist() on the frame, and take X and every per-row argument from the result."
)


def evaluate_arguments(client: Client, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments with "X" persisted on the cluster, and all others in memory."""
    lazy = {name: value for name, value in arguments.items() if dask.is_dask_collection(value)}
    if not lazy:
        return arguments
    shuffled = {
        name: ordered for name in lazy if (ordered := _order_disk_writes(lazy[name])) is not None
    }
    lazy |= shuffled
    gathered = [name for name in lazy if name != "X"]
    # An array from a frame has a graph of its own, which repeats the steps that it shares with X.
    has_own_graph = bool(shuffled) or any(map(_has_unknown_length, lazy.values()))
    tokens = {
        name: tokenize(client.compute(lazy[name], optimize_graph=False, sync=True))
        for name in (gathered if has_own_graph else ())
    }
    persisted = _persist_by_type(client, lazy, may_fuse=not has_own_graph)
    # One at a time: Dask reorders the results of a list that mixes arrays and frames.
    computed = {name: client.compute(persisted[name], sync=True) for name in gathered}
    for name, token in tokens.items():
        if tokenize(computed[name]) != token:
            raise ValueError(
                f"{name} differs between two evaluations of its Dask graph, so its rows cannot be "
                f"aligned with those of X. {_PERSIST_ADVICE}"
            )
    evaluated = arguments | persisted | computed
    indexes = _read_indexes(client, evaluated)
    _validate_indexes(indexes, set(lazy))
    _validate_shuffled(evaluated, indexes, set(shuffled))
    return evaluated


def _order_disk_writes(collection: Any) -> Any:
    """Return the collection with deterministic disk shuffles, or None if it has no disk shuffle.

    A disk shuffle orders rows by which task writes first. Here each write waits for the previous.
    """
    if isinstance(collection, _FRAME_TYPES):
        collection = collection.optimize()
    graph = dict(collection.__dask_graph__())
    writes = [k for k in graph if isinstance(k, tuple) and str(k[0]).startswith(_DISK_WRITE_PREFIX)]
    if not writes:
        return None
    for name, index in writes:
        if index:
            graph[name, index] = (_return_last, (name, index - 1), graph[name, index])
    if isinstance(collection, _FRAME_TYPES):
        meta, keys = make_meta(collection), collection.__dask_keys__()
        return dd.from_graph(graph, meta, collection.divisions, keys, "ordered-shuffle")
    rebuild, parameters = collection.__dask_postpersist__()
    return rebuild(graph, *parameters)


def _return_last(*values: Any) -> Any:
    return values[-1]


def _has_unknown_length(collection: Any) -> bool:
    return isinstance(collection, da.Array) and bool(np.isnan(collection.size))


def _persist_by_type(client: Client, lazy: dict[str, Any], may_fuse: bool) -> dict[str, Any]:
    """Persist collections of one type together, so that a step that they share runs once."""
    groups: defaultdict[type, dict[str, Any]] = defaultdict(dict)
    for name, value in lazy.items():
        groups[dd.DataFrame if isinstance(value, _FRAME_TYPES) else type(value)][name] = value
    persisted: dict[str, Any] = {}
    # Fusion would give a key that two submissions share two different tasks.
    optimize_graph = may_fuse and len(groups) == 1
    for group in groups.values():
        collections = list(map(_assign_new_keys, group.values()))
        values = client.persist(collections, optimize_graph=optimize_graph)
        persisted |= zip(group, values, strict=True)
    return persisted


def _assign_new_keys(collection: Any) -> Any:
    """Return the collection under keys that no later fit can request.

    That fit would pair what is left of one argument with a new evaluation of another, and their
    rows differ if the graph that they share is not deterministic.
    """
    if isinstance(collection, da.Array):
        return collection.map_blocks(_return_first, uuid4().hex, meta=collection)
    if not isinstance(collection, _FRAME_TYPES):
        return collection
    meta = make_meta(collection)
    return collection.map_partitions(_return_first, uuid4().hex, meta=meta, enforce_metadata=False)


def _return_first(*values: Any) -> Any:
    return values[0]


def _read_indexes(client: Client, evaluated: dict[str, Any]) -> dict[str, pd.Index]:
    """Return the index of each pandas or Dask frame or series, if there are two to compare."""
    indexed_types = (pd.DataFrame, pd.Series, *_FRAME_TYPES)
    indexes = {
        name: value.index for name, value in evaluated.items() if isinstance(value, indexed_types)
    }
    if len(indexes) < 2:
        return {}
    if dask.is_dask_collection(indexes.get("X")):
        indexes["X"] = client.compute(indexes["X"], sync=True)
    return indexes


def _validate_indexes(indexes: dict[str, pd.Index], lazy_names: set[str]) -> None:
    """Dask sorts and shuffles frames implicitly, so equal positions are not enough."""
    for (first, expected), (name, index) in combinations(indexes.items(), 2):
        if len(index) != len(expected) or index.equals(expected) or not {first, name} & lazy_names:
            continue
        if (first == "X" and "X" in lazy_names) or index.isin(expected).all():
            raise ValueError(
                f"{name} and {first} have different indexes, so their rows may not be in the same "
                f"order. Take both from one Dask frame, or pass {name} as an array."
            )


def _validate_shuffled(
    evaluated: dict[str, Any], indexes: dict[str, pd.Index], shuffled_names: set[str]
) -> None:
    """Reject a mix of disk-shuffled and other arguments, unless a unique index aligns them."""
    if not shuffled_names:
        return
    source = min(shuffled_names)
    for name, value in evaluated.items():
        is_per_row = name == "X" or (isinstance(value, Sized) and len(value) == len(evaluated["y"]))
        if name in shuffled_names or not is_per_row:
            continue
        index = indexes.get(name)
        if index is None or not index.is_unique or not index.equals(indexes.get(source)):
            raise ValueError(
                f"{source} comes from a disk shuffle, whose row order changes between evaluations, "
                f"and {name} does not, so their rows cannot be aligned. {_PERSIST_ADVICE}"
            )
