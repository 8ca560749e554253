"""Training rows that are validated, encoded and ranked once."""

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald import _core
from weald._data.table import EncodedTable, count_rows, read_queries, read_training
from weald._data.validation import check_clusters, check_sample_weight


@dataclass(frozen=True, eq=False)
class TrainingData(EncodedTable):
    """A table with its sample weights and clusters. Estimators take it in place of X."""

    weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    _cache: list[_core.TrainingSet] = field(default_factory=list, init=False, repr=False)
    #: The threads of a Dask worker share one table.
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @classmethod
    def read(
        cls,
        X: Any,
        sample_weight: Any = None,
        clusters: Any = None,
        categorical_features: Any = None,
    ) -> TrainingData:
        """Validate and encode the arguments of `fit`. An encoded X keeps its schema."""
        if isinstance(X, TrainingData) and sample_weight is None and clusters is None:
            return X
        schema, columns = read_training(X, categorical_features)
        row_count = count_rows(columns)
        weights = check_sample_weight(sample_weight, row_count)
        return cls(schema, columns, weights, check_clusters(clusters, row_count))

    @property
    def row_count(self) -> int:
        """The number of rows, including those of zero weight."""
        return count_rows(self.columns)

    @property
    def kept_mask(self) -> np.ndarray:
        """Whether each row has a positive weight."""
        return np.ones(self.row_count, dtype=bool) if self.weights is None else self.weights > 0

    @property
    def relative_weights(self) -> np.ndarray:
        """Each row's weight divided by the maximum, so that their sums cannot overflow."""
        return (
            np.ones(self.row_count) if self.weights is None else self.weights / self.weights.max()
        )

    @property
    def kept_count(self) -> int:
        """The number of rows of positive weight."""
        return int(np.count_nonzero(self.kept_mask))

    @property
    def unit_count(self) -> int:
        """The number of clusters, or else of rows, that have a positive weight."""
        if self.clusters is None:
            return self.kept_count
        return int(np.count_nonzero(np.bincount(self.clusters, self.weights)))

    def make_query(self, out_of_bag: bool = False) -> _core.Query:
        """Return a query of all rows."""
        return _core.Query(read_queries(self, self.schema, "The forest"), out_of_bag)

    def get_training_set(self, context: _core.Context) -> _core.TrainingSet:
        """Return the core's encoding, which is computed on first use."""
        with self._lock:
            if not self._cache:
                names, texts = self.schema.names or (), self.schema.get_level_texts()
                levels = {index: texts[index] for index in self.schema.unordered_columns}
                ordered = {index: texts[index] for index in self.schema.ordered_columns}
                self._cache.append(
                    _core.TrainingSet(
                        self.columns, self.weights, self.clusters, names, levels, ordered, context
                    )
                )
        return self._cache[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingData, (self.schema, self.columns, self.weights, self.clusters)
