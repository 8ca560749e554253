"""Tree-parallel training, in which each worker holds all rows."""

from typing import override
from weakref import WeakKeyDictionary

import numpy as np
from distributed import Client, Future

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import Options, TrainingBackend
from weald.dask._tree_batches import gather_models, split_into_batches, train_batch, upload_value

# More batches balance the load and shorten a retry, but each returns a copy of y.
_BATCHES_PER_THREAD = 3


class TreeParallelTrainer(TrainingBackend):
    """Gives the same model as the local backend, since a tree depends only on seed and index."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # The forests of one fit share their table, which is then uploaded and ranked once.
        self._tables: WeakKeyDictionary[TrainingData, Future] = WeakKeyDictionary()

    @override
    def fit_model(
        self,
        forest_type: str,
        data: TrainingData,
        options: Options,
        context: _core.Context,
        **inputs: np.ndarray,
    ) -> _core.Model:
        client = self._client
        if data not in self._tables:
            self._tables[data] = upload_value(client, data)
        table, remote_inputs = self._tables[data], upload_value(client, inputs)
        thread_count = max(1, sum(client.nthreads().values()))
        batch_count = min(options["trees"], _BATCHES_PER_THREAD * thread_count)
        # The automatic group size depends on the tree count of the whole forest.
        options = options | {"group_size": _core.resolve_group_size(options)}
        # One location serves all batches. Its chains advance together, so they grow here.
        if is_centered := options.get("centering", False):
            options["centering"] = False
        batches = [
            client.submit(train_batch, forest_type, table, batch, remote_inputs, 1, pure=False)
            for batch in split_into_batches(options, batch_count)
        ]
        location = None
        if is_centered:
            training_set = data.get_training_set(context)
            location = _core.fit_location(training_set, inputs["y"], options, context)
        model = _core.merge(gather_models(client, batches, context), context)
        return model if location is None else _core.center_distribution(model, location, context)
