"""Fitting with a training backend that grows the trees on the cluster."""

import inspect
from typing import Any

import dask
from distributed import Client, get_client

from weald._model.backend import TrainingBackend
from weald._model.estimator import ForestEstimator
from weald.dask._alignment import evaluate_arguments
from weald.dask._blocks import read_blocks
from weald.dask._partitions import PartitionTrainer, validate_partition_support
from weald.dask._tree_parallel import TreeParallelTrainer


def fit[F: ForestEstimator](
    forest: F, X: Any, y: Any, client: Client | None = None, **fit_params: Any
) -> F:
    """Fit a forest with the workers of a Dask cluster.

    If X is in memory, each worker gets a copy and grows some of the trees. The result is bit for
    bit that of `forest.fit`.

    If X is a Dask array or frame, its rows are shuffled into as many partitions as it has, and
    each tree grows on one partition. X is never gathered; y, the weights and the clusters are.
    Such a forest has no standard errors and no out-of-bag results.

    Parameters
    ----------
    forest : estimator
        Any forest if X is in memory. Otherwise one whose fit needs no out-of-bag predictions.
    X : table, Dask array or Dask frame of shape (n_samples, n_features)
        The training rows.
    y : array-like or Dask collection of shape (n_samples,) or (n_samples, n_outputs)
        The response, in the order of X's rows.
    client : distributed.Client, default=None
        The cluster's client. None takes the current one.
    **fit_params
        Further arguments of `forest.fit`, in memory or as Dask collections.

    Returns
    -------
    forest
        The same estimator, fitted.

    Raises
    ------
    ValueError
        If the rows of an argument may be in another order than those of X.
    CapabilityError
        If X is a Dask collection and the forest cannot be fitted on partitions.
    """
    if not isinstance(forest, ForestEstimator):
        raise TypeError(f"forest must be a forest of weald, got {type(forest).__name__}.")
    try:
        inspect.signature(forest.fit).bind(X, y, **fit_params)
    except TypeError:
        # The call fails before it runs, with Python's own message for the argument.
        return forest.fit(X, y, **fit_params)
    client = _get_current_client() if client is None else client
    is_partitioned = dask.is_dask_collection(X)
    if is_partitioned:
        validate_partition_support(forest)
    arguments = evaluate_arguments(client, {"X": X, "y": y, **fit_params})
    backend: TrainingBackend = TreeParallelTrainer(client)
    if is_partitioned:
        parameters = forest.get_params(deep=False)
        blocks = read_blocks(client, arguments["X"], parameters.get("categorical_features"))
        backend = PartitionTrainer(client, blocks, parameters)
        arguments["X"] = blocks.make_placeholder()
    # Data is sent inside the graph, so that the scheduler can restore it if a worker fails.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return forest.fit_with_backend(backend, **arguments)


def _get_current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "No Dask client is running. Start one with distributed.Client(), or pass client."
        ) from None
