"""Groups of trees that share a sample of over half of the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import weald

ROW_COUNT = 400
# No tree can split, so the forest estimates the sample mean, whose standard error is known.
X = np.zeros((ROW_COUNT, 1))
Y = np.random.default_rng(0).normal(size=ROW_COUNT)


def fit_forest(max_samples, y=Y, clusters=None, seed=0):
    settings = {"max_samples": max_samples, "ci_group_size": 2, "honesty": False}
    forest = weald.DistributionalForest(1000, random_state=seed, **settings)
    return forest.fit(X, y, clusters=clusters)


def compute_doubled_mean(distribution):
    return 2 * distribution.mean()


@pytest.mark.parametrize("max_samples", [0.5, 0.6, 0.8, 0.95])
def test_error_of_a_functional_is_that_of_the_sample_mean(max_samples):
    interval = weald.confidence_interval(fit_forest(max_samples), X[:1], compute_doubled_mean)
    assert_allclose(interval.sampling_error, 2 * Y.std() / np.sqrt(ROW_COUNT), rtol=0.1)


@pytest.mark.parametrize(
    "forest",
    [
        weald.RegressionForest(4000, ci_group_size=20),
        weald.LocalLinearForest(400, ci_group_size=2, honesty=False, ridge=0.1),
    ],
)
def test_error_of_an_estimating_equation_is_that_of_the_sample_mean(forest):
    forest = clone(forest).set_params(max_samples=0.8, random_state=0).fit(X, Y)
    interval = weald.confidence_interval(forest, X[:1])
    assert_allclose(interval.sampling_error, Y.std() / np.sqrt(ROW_COUNT), rtol=0.2)


def test_error_counts_clusters():
    clusters = np.arange(ROW_COUNT) // 4
    forest = fit_forest(0.8, Y[clusters], clusters)
    interval = weald.confidence_interval(forest, X[:1], compute_doubled_mean)
    assert_allclose(interval.sampling_error, 2 * Y[:100].std() / np.sqrt(100), rtol=0.1)


def test_merge_of_unequal_fractions_has_no_standard_errors():
    merged = weald.merge([fit_forest(0.5), fit_forest(0.8, seed=1)])
    with pytest.raises(weald.CapabilityError, match="drew 200 and 320 rows"):
        merged.predict(X[:1], return_std_error=True)
