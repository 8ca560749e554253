"""MMD importance on designs with known relevant columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald
from weald import datasets

parametrize_methods = pytest.mark.parametrize("method", ["projected", "refit"])


def fit_forest(X, y, **fit_params):
    return weald.DistributionalForest(100, random_state=0).fit(X, y, **fit_params)


@pytest.fixture(scope="module")
def data():
    return datasets.make_uniform_responses(500, 4)


@pytest.fixture(scope="module")
def forest(data):
    return fit_forest(data.X, data.y)


@parametrize_methods
def test_mean_and_scale_columns_rank_first_and_a_proxy_is_near_zero(method):
    data = datasets.make_mean_scale_shift(3000, missing=True)
    result = weald.mmd_importance(fit_forest(data.X, data.y), data.X, data.y, method=method)
    np.testing.assert_allclose(result.values[:2], [0.3, 0.6], atol=0.2)  # the population values
    assert result.values[2:].max() < 0.04
    assert repr(result).splitlines()[1].startswith("x1")


@parametrize_methods
def test_groups_by_name_with_categories_and_test_rows(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("abcd"), 600), "noise": rng.random(600)})
    X["copy"] = X["kind"].str.upper()
    y = 3 * X["kind"].isin(["a", "c"]) + rng.normal(size=600)
    groups = {"one": "kind", "both": ["kind", 2], "noise": [1], "all": range(3)}
    result = weald.mmd_importance(
        fit_forest(X, y), X, y, method=method, groups=groups, X_test=X[:300]
    )
    assert result.feature_names == ("one", "both", "noise", "all")
    one, both, noise, everything = result.values
    # Without its copy's splits below them, the trees that chose a column cannot replace it.
    assert one < (0.02 if method == "refit" else 0.45)
    assert both > 0.7
    assert noise < 0.08
    assert everything == pytest.approx(1, abs=0.05)


@parametrize_methods
@pytest.mark.parametrize("spread", [0, 1])
def test_noise_and_constants_have_no_signal(data, method, spread):
    y = 0.1 + spread * np.random.default_rng(5).normal(size=500)
    with pytest.warns(UserWarning, match="Nothing to explain"):
        result = weald.mmd_importance(fit_forest(data.X, y), data.X, y, method=method)
    assert not result.has_signal
    assert not result.values.any()
    assert repr(result).startswith("Nothing to explain")


def test_noise_that_is_shared_within_clusters_is_no_signal():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(60), 10)
    X, y = rng.normal(size=(60, 3))[clusters], rng.normal(size=60)[clusters]
    with pytest.warns(UserWarning, match="Nothing to explain"):
        weald.mmd_importance(fit_forest(X, y, clusters=clusters), X, y)


@parametrize_methods
def test_units_and_sparse_storage_give_the_same_values(data, forest, method):
    y = data.y * [2.0**600, 2.0**-600]
    result = weald.mmd_importance(fit_forest(data.X, y), sparse.csr_array(data.X), y, method=method)
    expected = weald.mmd_importance(forest, data.X, data.y, method=method)
    np.testing.assert_allclose(result.values, expected.values, atol=1e-9)
    assert expected.values[:2].min() > 0.3 > 0.04 > expected.values[2:].max()


@parametrize_methods
def test_weights_and_clusters_are_restored_and_zero_weight_rows_are_ignored(data, method):
    weights = np.arange(500) % 3
    params = {"sample_weight": weights, "clusters": np.arange(500) // 4}
    y = np.where(weights[:, None] > 0, data.y, 1e300)
    forest = fit_forest(data.X, y, **params)
    result = weald.mmd_importance(forest, data.X, y, method=method)
    explicit = weald.mmd_importance(forest, data.X, y, method=method, **params)
    np.testing.assert_allclose(result.values, explicit.values, atol=0.03)
    kept = weights > 0
    reduced = fit_forest(data.X[kept], y[kept], **{k: v[kept] for k, v in params.items()})
    expected = weald.mmd_importance(reduced, data.X[kept], y[kept], method=method)
    np.testing.assert_allclose(result.values, expected.values, atol=0.03)


def test_fewer_trees_and_rows_add_no_bias(data, forest):
    full = weald.mmd_importance(forest, data.X, data.y, max_rows=None, max_trees=None)
    subsampled = weald.mmd_importance(forest, data.X, data.y, max_rows=300, max_trees=20)
    np.testing.assert_allclose(subsampled.values[:2], full.values[:2], atol=0.12)
    assert subsampled.values[2:].max() < 0.02


@parametrize_methods
@pytest.mark.parametrize("forest_class", [weald.RandomForestRegressor, weald.QuantileForest])
def test_other_forests_with_distributions_work(data, forest_class, method):
    forest = forest_class(40, random_state=0).fit(data.X, data.y[:, 0])
    values = weald.mmd_importance(forest, data.X, data.y[:, 0], method=method).values
    assert values[0] > 0.7 > 0.2 > values[1:].max()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.zeros((500, 4))}, "X is not the table"),
        ({"y": np.zeros((500, 2))}, "y is not the response.* 500 rows differ"),
        ({"method": "drop"}, "method must be"),
        ({"groups": [["x0", "z"]]}, "'z' in the argument groups"),
        ({"groups": [[]]}, "each group a column"),
        ({"X_test": np.zeros((0, 4))}, "X_test must have at least 1 row"),
        ({"bandwidth": 0}, "bandwidth must be"),
        ({"weights": 1}, "unexpected keyword argument 'weights'"),
        (
            {"forest": weald.RandomForestClassifier(2).fit([[0], [1]], [0, 1])},
            "mmd_importance is not available for this RandomForestClassifier",
        ),
    ],
)
def test_errors_name_the_invalid_argument(data, forest, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        weald.mmd_importance(**{"forest": forest, "X": data.X, "y": data.y} | change)
