"""Shadow columns: copies of a table's columns whose rows are shuffled, so that they are noise."""

import math
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from weald._data.schema import Schema
from weald._data.sparse_table import canonicalize_sparse
from weald._data.table import Columns, take_columns, take_rows
from weald._data.training_data import TrainingData

_MIN_SHADOWS = 20
# Clusters exchange their rows within groups of at least this many clusters of similar size.
_CLUSTER_GROUP_SIZE = 16


def append_shadows(
    data: TrainingData, active: np.ndarray, rng: np.random.Generator
) -> TrainingData:
    """Return the columns at the indices `active`, followed by shadows of all columns.

    The shadows of rejected columns remain. Otherwise the most fortunate of many noise columns would
    compete with only a few shadows, and be confirmed.
    """
    schema, column_count = data.schema, data.schema.column_count
    copy_count = math.ceil(_MIN_SHADOWS / column_count)
    shadows = [take_rows(data.columns, draw_donor_rows(data, rng)) for _ in range(copy_count)]
    sources = [*active.tolist(), *list(range(column_count)) * copy_count]
    levels = {
        j: schema.levels[source] for j, source in enumerate(sources) if source in schema.levels
    }
    ordered = frozenset(j for j in levels if sources[j] in schema.ordered_columns)
    return TrainingData(
        Schema(len(sources), None, levels, ordered_columns=ordered),
        _concatenate_columns(data.columns, active, shadows),
        data.weights,
        data.clusters,
    )


def draw_donor_rows(data: TrainingData, rng: np.random.Generator) -> np.ndarray:
    """Return the row that each row's shadows are copied from. Dropped rows give to no other.

    A cluster copies from one other cluster. A column that varies little within clusters has larger
    chance associations with y, and its shadow must have them too.
    """
    donors, kept = np.arange(data.row_count), np.flatnonzero(data.kept_mask)
    rows = rng.permutation(kept)
    if data.clusters is None:
        donors[kept] = rows
        return donors
    _, clusters, sizes = np.unique(data.clusters[rows], return_inverse=True, return_counts=True)
    order = np.argsort(clusters, kind="stable")
    rows, clusters, starts = rows[order], clusters[order], np.cumsum(sizes) - sizes
    sources = _draw_donor_clusters(sizes, rng)[clusters]
    positions = np.arange(len(rows)) - starts[clusters]
    donors[rows] = rows[starts[sources] + positions % sizes[sources]]
    return donors


def _draw_donor_clusters(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation of the clusters that has one cycle in each group of sizes."""
    count = len(sizes)
    group_count = max(1, count // _CLUSTER_GROUP_SIZE)
    groups = np.arange(count) * group_count // count
    by_size = np.lexsort((rng.random(count), sizes))
    shuffled = by_size[np.lexsort((rng.random(count), groups))]
    successors = np.arange(1, count + 1)
    firsts = np.searchsorted(groups, np.arange(group_count))
    successors[np.r_[firsts[1:], count] - 1] = firsts
    donors = np.empty(count, dtype=np.intp)
    donors[shuffled] = shuffled[successors]
    return donors


def _concatenate_columns(columns: Any, active: np.ndarray, shadows: list[Any]) -> Columns:
    if isinstance(columns, np.ndarray):
        return np.hstack([columns[:, active], *shadows])
    if sparse.issparse(columns):
        return canonicalize_sparse(sparse.hstack([take_columns(columns, active), *shadows]))
    return [*take_columns(columns, active), *chain.from_iterable(shadows)]
