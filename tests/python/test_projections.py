"""Oblique and rotation forests, and oblique candidates in the other forests."""

import numpy as np
import pytest
from forests import ALL, fit_forest, make_forest, make_response, parametrize_forests, predict_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import weald
from weald._model.capabilities import Capability

REGRESSORS = ["ObliqueForestRegressor", "RotationForestRegressor"]


def make_linear_data(row_count, column_count=10, seed=0):
    X = np.random.default_rng(seed).normal(size=(row_count, column_count))
    return X, X.sum(axis=1)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("ObliqueForestClassifier", {}),
        ("ObliqueForestClassifier", {"projections": "sparse"}),
        ("ObliqueForestClassifier", {"projections": "ridge"}),
        ("RotationForestClassifier", {}),
    ],
)
def test_a_linear_boundary_gets_a_quarter_fewer_errors(name, parameters):
    (X, y), (X_test, y_test) = make_linear_data(1000), make_linear_data(3000, seed=1)
    plain, oblique = (
        1 - forest.fit(X, y > 0).score(X_test, y_test > 0)
        for forest in (
            make_forest("RandomForestClassifier", 100),
            make_forest(name, 100, **parameters),
        )
    )
    assert oblique < 0.75 * plain


@parametrize_forests(["RegressionForest", "DistributionalForest", "QuantileForest"])
def test_honest_forests_gain_on_a_linear_mean(name):
    (X, y), (X_test, y_test) = make_linear_data(600, 5), make_linear_data(300, 5, seed=1)
    parameters = {"centering": False} if name == "DistributionalForest" else {}
    plain, oblique = (
        make_forest(name, 40, projections=kind, **parameters).fit(X, y).predict_distribution(X_test)
        for kind in (None, "both")
    )
    assert np.mean((oblique.mean() - y_test) ** 2) < 0.5 * np.mean((plain.mean() - y_test) ** 2)


@parametrize_forests([name for name in ALL if hasattr(make_forest(name), "projections")])
def test_every_forest_with_the_parameter_saves_its_projections(name, tmp_path):
    X = np.random.default_rng(0).uniform(size=(200, 3))
    forest = fit_forest(name, X, make_response(X[:, 0] - X[:, 1] + 1), projections="both")
    assert Capability.COLUMN_SPLITS not in forest.get_fitted_forest().capabilities
    forest.save(tmp_path / "model")
    loaded = weald.load(tmp_path / "model")
    assert_array_equal(predict_matrix(loaded, X), predict_matrix(forest, X))


@parametrize_forests(REGRESSORS)
def test_a_tree_in_the_units_of_x_reproduces_apply(name):
    X, y = make_linear_data(200, 4)
    X = X * [1, 100, 0.01, 5] + [0, 1000, 3, -7]
    forest = make_forest(name, 1).fit(X, y)
    tree, X_test = forest.tree(0), X[::-1] * [1, 1, 1, 0] + X * [0, 0, 0, 1]
    for row, leaf in zip(X_test, forest.apply(X_test)[:, 0], strict=True):
        node = 0
        while tree.children_left[node] >= 0:
            terms = tree.projections.get(node, {tree.feature[node]: 1})
            value = sum(row[column] * coefficient for column, coefficient in terms.items())
            node = tree.children_left[node] + (value > tree.threshold[node])
        assert node == leaf
    assert " * x" in tree.to_text(1)


@parametrize_forests(REGRESSORS)
def test_outliers_and_infinite_cells_leave_the_other_rows_accurate(name):
    (X, y), (X_test, y_test) = make_linear_data(600, 4), make_linear_data(500, 4, seed=1)
    dirty = X.copy()
    dirty[[0, 1, 2, 3], [0, 1, 2, 3]] = 1e200, -np.inf, np.inf, -9999
    clean_error, dirty_error = (
        1 - make_forest(name, 30).fit(table, y).score(X_test, y_test) for table in (X, dirty)
    )
    assert dirty_error < 1.5 * clean_error


def test_a_rotation_forest_loses_nothing_by_a_mostly_missing_column():
    X, _ = make_linear_data(800, 3)
    y = X[:, 0].copy()
    X[:600, 1] = np.nan
    assert make_forest("RotationForestRegressor", 30, oob_score=True).fit(X, y).oob_score_ > 0.95


@parametrize_forests(REGRESSORS)
def test_one_row_many_rows_and_sparse_rows_agree(name):
    X, y = make_linear_data(300, 5)
    X[::7, 2], X[::3, 1] = np.nan, 0
    forest = make_forest(name).fit(X, y)
    expected = forest.predict(X)
    assert_array_equal(forest.predict(sparse.csr_array(X)), expected)
    assert_array_equal([forest.predict(row[None])[0] for row in X[:30]], expected[:30])


def test_a_merge_of_other_data_and_plain_trees_predicts_the_mean_of_its_parts(tmp_path):
    X, y = make_linear_data(200, 3)
    parts = [
        make_forest("RandomForestRegressor", 3, random_state=seed, projections=kind)
        for seed, kind in enumerate(["both", None, "ridge"])
    ]
    for scale, part in enumerate(parts, start=1):
        part.fit(X * scale, y)
    fitted = parts[0].get_fitted_forest()
    model = weald._core.merge([part.get_fitted_forest().model for part in parts], fitted.context)
    model.save(tmp_path / "model", {}, fitted.context)
    expected = np.mean([part.predict(X) for part in parts], axis=0)
    assert_allclose(weald.load(tmp_path / "model").predict(X), expected, atol=1e-12)


def test_monotone_constraints_hold_beside_projections():
    X, y = make_linear_data(300, 4)
    forest = make_forest("ObliqueForestRegressor", monotonic_cst=[1, 0, 0, 0]).fit(X, y)
    assert forest.tree(0).projections
    assert (forest.predict(X + np.array([0.3, 0, 0, 0])) >= forest.predict(X)).all()


@parametrize_forests(REGRESSORS)
def test_partial_dependence_is_the_mean_prediction(name):
    X, y = make_linear_data(100, 3)
    forest = make_forest(name).fit(X, y)
    expected = [forest.predict(X * [0, 1, 1] + [point, 0, 0]).mean() for point in (-1, 1)]
    assert_allclose(weald.compute_partial_dependence(forest, X, 0, grid=[-1, 1]).values, expected)


@parametrize_forests(REGRESSORS)
def test_analyses_of_single_columns_raise_the_capability_error(name):
    X, y = make_linear_data(100, 3)
    forest = make_forest(name).fit(X, y)
    for analyze in (
        lambda: weald.compute_shap_values(forest, X),
        lambda: weald.sobol_mda(forest, X, y),
        lambda: weald.mmd_importance(forest, X, y, method="projected"),
        lambda: weald.extract_rules(forest, X, y),
        lambda: weald.export.to_treelite(forest),
        lambda: weald.export.to_shap(forest),
        lambda: forest.estimators_[0],
    ):
        with pytest.raises(weald.CapabilityError, match="linear combinations of columns"):
            analyze()


def test_mmd_importance_refits_an_oblique_forest():
    X, _ = make_linear_data(400, 4)
    y = X[:, 0] - X[:, 1]
    forest = make_forest("DistributionalForest", 100, projections="both").fit(X, y)
    values = weald.mmd_importance(forest, X, y).values
    assert values[:2].min() > 0.2 > 4 * values[2:].max()


@parametrize_forests(["RandomForestRegressor", "RegressionForest", "DistributionalForest"])
def test_tuning_finds_projections_only_where_they_lower_the_loss(name):
    X, y = make_linear_data(500, 6)
    noise = np.random.default_rng(1).normal(size=len(y))

    def tune(response, **parameters):
        tuned = weald.TunedForest(make_forest(name, 50), residuals=False, **parameters)
        return tuned.fit(X, response)

    reported = tune(y + noise / 2)
    assert reported.best_params_["projections"] is None
    assert "Pass oblique=True" in repr(reported.report_)
    selected = tune(y + noise / 2, oblique=True)
    X_test, y_test = make_linear_data(500, 6, seed=2)
    errors = [np.mean((f.predict(X_test) - y_test) ** 2) for f in (selected, reported)]
    assert errors[0] < 0.5 * errors[1]
    step = 3 * (X[:, 0] > 0) + noise
    assert tune(step, tune=["projections"]).best_params_ == {"projections": None}


@parametrize_forests(REGRESSORS)
def test_impurity_importance_omits_the_noise_in_a_projection(name):
    X, _ = make_linear_data(1000, 6)
    importance = make_forest(name).fit(X, X[:, 0] - X[:, 1]).feature_importances_
    assert_allclose(importance, [0.5, 0.5, 0, 0, 0, 0], atol=0.08)
