"""Training on random partitions of the rows, for a table that exceeds one worker's memory."""

import math
from dataclasses import dataclass
from operator import getitem
from typing import Any, override

import numpy as np
from distributed import Client, Future
from scipy import sparse

from weald import _core
from weald._data.schema import Schema
from weald._data.table import Columns, read_queries, take_rows
from weald._data.training_data import TrainingData
from weald._data.validation import check_clusters
from weald._model.backend import Options, TrainingBackend
from weald._model.capabilities import CapabilityError
from weald._model.estimator import ForestEstimator
from weald._utils.constraints import is_integer
from weald._utils.parameters import check_parameters
from weald.dask._blocks import Blocks
from weald.dask._tree_batches import (
    Inputs,
    gather_models,
    split_into_batches,
    train_batch,
    upload_value,
)

#: The weights, clusters and inputs of a partition's rows.
type _RowValues = tuple[np.ndarray | None, np.ndarray | None, Inputs]

#: The parameters that may be a fraction of the rows, with their option and its minimum.
_SIZE_OPTIONS = {
    "min_samples_split": ("min_samples_split", 2),
    "min_samples_leaf": ("min_samples_leaf", 1),
    "max_samples": ("count", 1),
}
_AUTOMATIC_OPTIONS = {
    "n_estimators": "trees",
    "min_samples_split": "min_samples_split",
    "max_samples": "fraction",
}
# An honest tree draws half of the units, and estimates its leaves on half of those.
_MIN_UNITS_PER_PARTITION = 4


def validate_partition_support(forest: ForestEstimator) -> None:
    """Raise, before any work on the cluster, unless the forest can be fitted on partitions."""
    advice = "To distribute its trees over the workers instead, pass X in memory."
    if not forest.supports_partitions:
        raise CapabilityError(
            f"{type(forest).__name__} cannot be fitted on partitions: its fit requires the whole "
            f"table, or out-of-bag predictions from all trees. {advice}"
        )
    check_parameters(forest)
    parameters = forest.get_params(deep=False)
    for name in "oob_score", "early_stopping", "warm_start":
        if value := parameters.get(name):
            raise CapabilityError(
                f"{name} cannot be used on partitions, got {value!r}: such a forest does not store "
                f"which rows its trees drew. {advice}"
            )


@dataclass(frozen=True)
class PartitionTrainer(TrainingBackend):
    """Grows an equal number of trees on each partition. The estimator gets a placeholder for X."""

    client: Client
    blocks: Blocks
    #: The parameters of the estimator.
    parameters: dict[str, Any]

    @override
    def fit_model(
        self,
        forest_type: str,
        data: TrainingData,
        options: Options,
        context: _core.Context,
        **inputs: np.ndarray,
    ) -> _core.Model:
        client, partition_count = self.client, len(self.blocks.sizes)
        options = self._scale_options(options, data)
        if options["trees"] < partition_count:
            raise ValueError(
                f"n_estimators must be at least the {partition_count} partitions of X, got "
                f"{options['trees']}. Increase it, or use fewer, larger partitions."
            )
        assignments = assign_partitions(data, partition_count, options["seed"])
        order = np.argsort(assignments, kind="stable")
        if options.get("scale_response"):
            y = inputs["y"].reshape(data.row_count, -1)[data.kept_mask]
            options = options | {"output_scales": _core.compute_robust_scales(y).tolist()}
        schema = upload_value(client, data.schema)
        batches = [
            client.submit(
                _train_partition,
                schema,
                shards,
                upload_value(client, _select_rows(data, inputs, rows)),
                forest_type,
                batch,
                self.parameters["n_jobs"],
                pure=False,
            )
            for shards, rows, batch in zip(
                self._shuffle_rows(schema, assignments),
                np.split(order, np.bincount(assignments).cumsum()[:-1]),
                split_into_batches(options, partition_count),
                strict=True,
            )
        ]
        return _core.merge_partitions(gather_models(client, batches, context), order, context)

    def _shuffle_rows(self, schema: Future, assignments: np.ndarray) -> list[list[Future]]:
        """Return each partition's shards, one from each block, in the order of the rows."""
        client, count = self.client, len(self.blocks.sizes)
        by_block = np.split(assignments, np.cumsum(self.blocks.sizes)[:-1])
        shards = [
            client.submit(_split_block, block, schema, upload_value(client, ids), count, pure=False)
            for block, ids in zip(self.blocks.futures, by_block, strict=True)
        ]
        return [client.map(getitem, shards, [partition] * count) for partition in range(count)]

    def _scale_options(self, options: Options, data: TrainingData) -> Options:
        """Apply fractional and 'auto' sizes to one partition, which has no half-sample groups."""
        options, count = options | {"group_size": 1}, len(self.blocks.sizes)
        for parameter, (option, minimum) in _SIZE_OPTIONS.items():
            if options.get(option) and not is_integer(self.parameters[parameter]):
                options[option] = max(minimum, math.ceil(options[option] / count))
        sizes = _core.resolve_sizes(
            {}, math.ceil(data.kept_count / count), math.ceil(data.unit_count / count)
        )
        sizes["trees"] = max(sizes["trees"], count)
        names = (o for p, o in _AUTOMATIC_OPTIONS.items() if self.parameters[p] == "auto")
        return options | {name: sizes[name] for name in names}


def assign_partitions(data: TrainingData, partition_count: int, seed: int) -> np.ndarray:
    """Return each row's partition: rows, or whole clusters, in a shuffled round-robin."""
    units = np.arange(data.row_count) if data.clusters is None else data.clusters
    has_weight = np.bincount(units, data.weights) > 0
    kept = np.flatnonzero(has_weight)
    if len(kept) < _MIN_UNITS_PER_PARTITION * partition_count:
        name = "rows" if data.clusters is None else "clusters"
        raise ValueError(
            f"{len(kept)} {name} are too few for X's {partition_count} partitions, since each "
            f"needs at least {_MIN_UNITS_PER_PARTITION}. Use fewer, larger partitions."
        )
    order = np.concatenate(
        [np.random.default_rng(seed).permutation(kept), np.flatnonzero(~has_weight)]
    )
    assignments = np.empty(len(order), np.min_scalar_type(partition_count))
    assignments[order] = np.arange(len(order)) % partition_count
    return assignments[units]


def _select_rows(data: TrainingData, inputs: Inputs, rows: np.ndarray) -> _RowValues:
    return (
        None if data.weights is None else data.weights[rows],
        None if data.clusters is None else check_clusters(data.clusters[rows], len(rows)),
        {name: values[rows] for name, values in inputs.items()},
    )


def _split_block(block: Any, schema: Schema, assignments: np.ndarray, count: int) -> list[Columns]:
    columns = read_queries(block, schema, "the forest")
    ends = np.bincount(assignments, minlength=count).cumsum()
    groups = np.split(np.argsort(assignments, kind="stable"), ends[:-1])
    return [take_rows(columns, rows) for rows in groups]


def _train_partition(
    schema: Schema,
    shards: list[Any],
    row_values: _RowValues,
    forest_type: str,
    options: Options,
    n_jobs: int | None,
) -> bytes:
    weights, clusters, inputs = row_values
    data = TrainingData(schema, _concatenate_shards(shards), weights, clusters)
    return train_batch(forest_type, data, options, inputs, n_jobs)


def _concatenate_shards(shards: list[Any]) -> Columns:
    if any(map(sparse.issparse, shards)):
        return sparse.vstack(list(map(sparse.csr_array, shards)), format="csc")
    if all(isinstance(shard, np.ndarray) for shard in shards):
        return np.concatenate(shards)
    by_column = (shard.T if isinstance(shard, np.ndarray) else shard for shard in shards)
    return [np.concatenate(parts) for parts in zip(*by_column, strict=True)]
