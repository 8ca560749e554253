"""The input of an exporter: a forest's nodes as flat arrays, and its query rows as numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from weald._data.table import read_queries, to_dense
from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest


@dataclass(frozen=True)
class FlatTreeEnsemble:
    """The nodes of all trees. model/flat_tree_ensemble.hpp documents the fields."""

    starts: np.ndarray
    left: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    level_nodes: np.ndarray
    levels: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def right(self) -> np.ndarray:
        return self.left + (self.left >= 0)


def flatten_trees(fitted: FittedForest) -> FlatTreeEnsemble:
    """Return the trees whose mean is the forest's estimate, or raise `CapabilityError`."""
    fitted.require_capability(Capability.SUM_OF_TREES, "Export")
    return FlatTreeEnsemble(**fitted.model.flatten_trees(fitted.context))


def encode_rows(fitted: FittedForest, X: Any) -> np.ndarray:
    """Return query rows as a dense matrix, with level codes in the categorical columns."""
    return to_dense(read_queries(X, fitted.schema, fitted.estimator_name))
