"""Fits and predictions on sparse matrices, which must never become dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

import weald

RNG = np.random.default_rng(0)
X = sparse.random_array((400, 300), density=0.04, format="csr", rng=RNG)
X.data = np.ceil(8 * X.data) - 3
Y = X @ RNG.normal(size=300) + RNG.normal(size=400)


@pytest.mark.parametrize("estimator", [weald.ExtraTreesRegressor, weald.DistributionalForest])
def test_formats_and_dtypes_give_the_same_forest(estimator):
    expected = estimator(8, random_state=0).fit(X.toarray(), Y).predict(X.toarray())
    for table in (
        X,
        X.tocsc().astype("f4"),
        X.tocoo().astype("i8"),
        sparse.lil_matrix(X, dtype="i1"),
    ):
        assert_array_equal(estimator(8, random_state=0).fit(table, Y).predict(table), expected)


def test_a_tree_on_all_columns_matches_scikit_learn():
    limits = {"max_depth": 12, "min_samples_leaf": 4}
    forest = weald.RandomForestRegressor(1, bootstrap=False, **limits).fit(X, Y)
    assert_allclose(forest.predict(X), DecisionTreeRegressor(**limits).fit(X, Y).predict(X))


def test_listed_categories_match_those_of_a_dense_table():
    forest = weald.RandomForestRegressor(4, categorical_features=[0, 7, 299], random_state=0)
    expected = forest.fit(X.toarray(), Y).predict(X.toarray())
    assert_array_equal(forest.predict(X), expected)
    assert_array_equal(forest.fit(X, Y).predict(X), expected)


@pytest.mark.parametrize("column_count", [3000, 60_000, 200_000])
def test_wide_sparse_rows_reach_the_leaves_of_dense_ones(column_count):
    columns = X.indices * (column_count // 300)
    values = np.where(np.arange(X.nnz) % 50 == 0, np.nan, X.data)
    wide = sparse.csr_array((values, columns, X.indptr), shape=(400, column_count))
    forest = weald.RandomForestRegressor(20, random_state=0, max_depth=20, n_jobs=1).fit(wide, Y)
    leaves = forest.apply(wide)
    assert_array_equal(leaves[-20:], forest.apply(wide[-20:].toarray()))
    assert_array_equal(leaves[:1], forest.apply(wide[:1]))


def test_a_table_of_too_many_cells_to_visit_fits_and_predicts_out_of_bag():
    row_count, column_count = 100_000, 2**20
    rows = np.arange(row_count)
    columns = np.where(rows % 2 == 0, column_count - 1, rows)
    huge = sparse.coo_array((np.ones(row_count), (rows, columns)), (row_count, column_count))
    forest = weald.RandomForestClassifier(1, max_features=None, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="out of bag|out-of-bag|OOB"):
        forest.fit(huge, rows % 2)
    assert forest.oob_score_ == 1
    assert_array_equal(forest.predict(huge), rows % 2)
