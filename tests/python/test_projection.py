"""Projected means against a naive version that follows one query through one tree."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald
from weald._data.table import to_dense
from weald.importance import _projection
from weald.importance._projection import Projection

GROUPS = [[0], [1], [2], [3], [0, 2], [0, 1, 2, 3]]


def goes_right(tree, node, X):
    values = X[:, tree["column"][node]]
    if node in tree["levels"]:
        return np.isin(values, tree["levels"][node]) != tree["missing_right"][node]
    return np.where(np.isnan(values), tree["missing_right"][node], values > tree["threshold"][node])


def find_projected_cell(tree, X, x, ignored):
    """Return the cell as a mask over the tree's members."""
    members = X[tree["members"]]
    cell, frontier = np.ones(len(members), bool), [0]
    while frontier := [node for node in frontier if tree["left"][node] >= 0]:
        next_cell, children = cell.copy(), []
        for node in frontier:
            left = tree["left"][node]
            if tree["column"][node] in ignored:
                children += [left, left + 1]
            else:
                is_right = goes_right(tree, node, x[None])[0]
                next_cell &= goes_right(tree, node, members) == is_right
                children.append(left + is_right)
        if not next_cell.any():
            break
        cell, frontier = next_cell, children
    return cell


def compute_naive_means(projection, columns, weights):
    model = projection.model
    X, queries = to_dense(projection.training.columns), to_dense(projection.query.columns)
    moments = np.c_[columns, np.ones(len(X))] * weights[:, None]
    sums = np.zeros((len(GROUPS), len(queries), moments.shape[1]))
    for index in range(model.tree_count):
        tree = model.get_tree_arrays(index)
        masses = tree["masses"] if len(tree["masses"]) else np.ones(len(tree["members"]))
        query_mask = (
            ~model.get_in_bag_mask(index) if projection.query.out_of_bag else np.ones(len(queries))
        )
        for row in np.flatnonzero(query_mask):
            for group, ignored in enumerate(GROUPS):
                cell = find_projected_cell(tree, X, queries[row], ignored)
                sums[group, row] += np.average(moments[tree["members"][cell]], 0, masses[cell])
    with np.errstate(invalid="ignore"):
        return sums[..., :-1] / sums[..., -1:]


def compute_projected_means(projection, columns):
    result = np.empty((len(projection.groups), len(projection.query), columns.shape[1]))
    for groups, rows, means in projection.iter_blocks(columns):
        result[groups, rows] = means
    return result


def make_mixed_table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)).round(1), columns=list("abc"))
    y = (X["a"] + X["b"] * X["c"]).to_numpy() + rng.normal(size=rows) / 3
    X = X.mask(rng.random(X.shape) < 0.15)
    X["d"] = rng.choice(list("pqrst"), rows)
    return X, y + 2 * X["d"].isin(["p", "s"]).to_numpy()


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize("sampling", ["honest", "weighted", "bootstrap"])
def test_projected_means_match_the_naive_version(sampling, oob):
    X, y = make_mixed_table(120, 0)
    weights = (
        np.random.default_rng(1).integers(0, 4, 120) if sampling == "weighted" else np.ones(120)
    )
    if sampling == "bootstrap":
        forest = weald.RandomForestRegressor(3, max_depth=5, random_state=0).fit(X, y)
    else:
        forest = weald.DistributionalForest(4, min_samples_split=2, random_state=0)
        forest.fit(X, y, weights)
    projection = Projection.from_arguments(
        forest.get_fitted_forest(), X, None if oob else make_mixed_table(25, 2)[0], GROUPS
    )
    columns = np.c_[y, np.sin(y)]
    expected = compute_naive_means(projection, columns, weights)
    np.testing.assert_allclose(compute_projected_means(projection, columns), expected, atol=1e-10)


def test_wide_frontiers_of_deep_trees_match_the_naive_version():
    X, y = make_mixed_table(1500, 0)
    forest = weald.RandomForestRegressor(1, random_state=0).fit(X, y)
    queries = make_mixed_table(30, 2)[0]
    projection = Projection.from_arguments(forest.get_fitted_forest(), X, queries, GROUPS)
    expected = compute_naive_means(projection, y[:, None], np.ones(len(y)))
    np.testing.assert_allclose(
        compute_projected_means(projection, y[:, None]), expected, atol=1e-10
    )


def test_blocks_and_sparse_input_give_the_same_means(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(1, (200, 5)).astype(float), rng.normal(size=(200, 2))
    X[:, 4] = 0
    forest = weald.DistributionalForest(30, random_state=0).fit(X, y)
    projection = Projection.from_arguments(forest.get_fitted_forest(), X)
    expected = compute_projected_means(projection, y)
    np.testing.assert_allclose(
        expected[4], projection.predict_means(y)
    )  # No tree splits on a constant.
    monkeypatch.setattr(_projection, "_BLOCK_CELLS", 500)
    actual = compute_projected_means(
        Projection.from_arguments(forest.get_fitted_forest(), sparse.csr_array(X)), y
    )
    np.testing.assert_allclose(actual, expected)
