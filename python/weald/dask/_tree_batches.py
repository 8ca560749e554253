"""Batches of consecutive trees, each grown by one task."""

import pickle
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client, Future

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, Options
from weald._utils.runtime import make_context

#: The inputs of a forest type by name, each with an entry or a row for each training row.
type Inputs = dict[str, np.ndarray]


def split_into_batches(options: Options, batch_count: int) -> list[Options]:
    """Return the options of nearly equal batches of trees that together form the forest."""
    first_tree, tree_count = options.get("first_tree", 0), options["trees"]
    bounds = [first_tree + tree_count * index // batch_count for index in range(batch_count + 1)]
    return [
        options | {"first_tree": start, "trees": end - start} for start, end in pairwise(bounds)
    ]


def upload_value(client: Client, value: Any) -> Future:
    """Store a value on the cluster. Unlike scattered data, it is restored if its workers fail."""
    return client.submit(pickle.loads, pickle.dumps(value, protocol=5), pure=False)


def train_batch(
    forest_type: str, data: TrainingData, options: Options, inputs: Inputs, n_jobs: int | None
) -> bytes:
    """Grow trees on a worker, and return them in the compact form of a model file."""
    context = make_context(n_jobs)
    model = LOCAL_BACKEND.fit_model(forest_type, data, options, context, **inputs)
    return model.to_bytes(context)


def gather_models(
    client: Client, batches: list[Future], context: _core.Context
) -> list[_core.Model]:
    """Wait for the results of `train_batch`, and deserialize them."""
    return [_core.from_bytes(data, context) for data in client.gather(batches)]
