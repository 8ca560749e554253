"""`predict(X, return_std=True)`: the standard deviation of the conditional distribution."""

import numpy as np
import pytest
from forests import ALL, CLASSIFIERS, WITH_DISTRIBUTION, fit_forest, make_response
from numpy.testing import assert_allclose, assert_array_equal

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = np.random.default_rng(0).uniform(size=(80, 2))
Y = make_response(X[:, 0])


@pytest.mark.parametrize("name", sorted({*ALL} - {*CLASSIFIERS}))
def test_return_std_needs_a_conditional_distribution(name):
    forest = fit_forest(name, X, Y)
    if name not in {*WITH_DISTRIBUTION, "TunedForest"}:
        with pytest.raises(weald.CapabilityError, match="return_std=True is not available"):
            forest.predict(X, return_std=True)
        return
    estimate, std = forest.predict(X, return_std=True)
    assert_array_equal(estimate, forest.predict(X))
    expected = forest.predict_distribution(X).functional(
        lambda y, weights: np.sqrt(weights @ (y - weights @ y) ** 2)
    )
    assert_allclose(std, expected, rtol=1e-4, atol=1e-6)
    assert forest.predict(X[:0], return_std=True)[1].shape == (0,)


def test_std_is_the_spread_of_each_output():
    rng = np.random.default_rng(0)
    group = np.repeat([[0.0], [1.0]], 1000, axis=0)
    y = rng.normal(size=(2000, 2)) * (1 + group) * [1, 10] + 5 * group
    forest = weald.RandomForestRegressor(10, random_state=0).fit(group, y)
    assert_allclose(forest.predict([[0], [1]], return_std=True)[1], [[1, 10], [2, 20]], rtol=0.1)


@pytest.mark.parametrize("arguments", [{"return_std_error": True}, {"quantiles": 0.5}])
def test_return_std_excludes_other_results(arguments):
    with pytest.raises(ValueError, match=f"cannot be combined with {next(iter(arguments))}"):
        fit_forest("RegressionForest", X, Y).predict(X, return_std=True, **arguments)


def test_iterative_imputer_samples_the_posterior():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    table = np.column_stack([x, x + rng.normal(size=600)])
    table[:300, 1] = np.nan
    forest = weald.RandomForestRegressor(10, min_samples_leaf=10, random_state=0)
    imputer = IterativeImputer(forest, sample_posterior=True, max_iter=1, random_state=0)
    assert np.std(imputer.fit_transform(table)[:300, 1] - x[:300]) == pytest.approx(1, abs=0.2)
