"""Decision paths, in the sparse format that scikit-learn's `sparse_interface` setting selects."""

import numpy as np
from scipy import sparse
from sklearn import get_config

from weald import _core

type PathIndicator = sparse.csr_matrix | sparse.csr_array


def compute_decision_paths(
    model: _core.Model, query: _core.Query, node_count: int, context: _core.Context
) -> PathIndicator:
    """Mark the nodes on each row's path, among the `node_count` of the query's trees."""
    nodes, starts = _core.find_decision_paths(model, query, context)
    csr = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return csr((np.ones(len(nodes), np.intp), nodes, starts), (len(query), node_count))
