"""The MMD test of centered distributions, against dense kernel matrices of their points."""

import pickle
from itertools import batched

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import weald
from weald import _core

X_TEST = np.random.default_rng(9).uniform(0.1, 0.9, (6, 3))
GRID = np.random.default_rng(8).uniform(0, 8, (7, 2))


def fit_forest(seed, effect=0.0, **parameters):
    random = np.random.default_rng(seed)
    X = random.random((400, 3))
    y = 4 * (X[:, :2] + X[:, 1:]) + 0.4 * random.normal(size=(400, 2)) + effect
    return weald.DistributionalForest(200, random_state=seed, **parameters).fit(X, y)


@pytest.fixture(scope="module")
def arms():
    forests = fit_forest(0), fit_forest(1, 1.0)
    assert all(forest.is_centered_.all() for forest in forests)
    return [forest.predict_distribution(X_TEST) for forest in forests]


def get_support(dist, row):
    supports = []
    dist[row].functional(lambda y, w: supports.append((y, w)) or 0)
    return supports[0]


@pytest.mark.parametrize("is_transformed", [False, True])
def test_statistic_and_witness_match_the_dense_formulas(arms, is_transformed):
    if is_transformed:
        arms = [arm.transform(lambda y: y + np.sin(y[:, ::-1])) for arm in arms]
    test = weald.mmd_test(*arms, bandwidth=0.9)
    units = 0.9 * np.concatenate([arm.responses for arm in arms]).std(axis=0)
    witness = test.witness(GRID).estimate

    def evaluate_kernel(a, b):
        return np.exp(-cdist(a / units, b / units, "sqeuclidean") / 2)

    for row in range(len(X_TEST)):
        (first, first_weights), (second, second_weights) = (get_support(a, row) for a in arms)
        y, signed = np.r_[first, second], np.r_[first_weights, -second_weights]
        assert test.statistic[row] == pytest.approx(signed @ evaluate_kernel(y, y) @ signed, 0.03)
        assert_allclose(witness[row], signed @ evaluate_kernel(y, GRID), atol=1e-12)
    assert (test.p_value < 0.05).all()


def test_row_does_not_depend_on_the_other_rows(arms):
    whole, single = weald.mmd_test(*arms), weald.mmd_test(*(arm[4] for arm in arms))
    assert_allclose(single.statistic, whole.statistic[4:5], rtol=1e-12)
    assert_allclose(single.critical_value, whole.critical_value[4:5], rtol=1e-12)


def test_witness_is_the_same_after_pickling_and_without_avx2(arms):
    test = weald.mmd_test(*(arm[:2].transform(lambda y: y**2) for arm in arms))
    expected = test.witness(GRID).upper
    _core.limit_simd(0)
    try:
        assert_array_equal(pickle.loads(pickle.dumps(test)).witness(GRID).upper, expected)
    finally:
        _core.limit_simd(255)


def test_witness_is_zero_far_from_all_points(arms):
    assert_allclose(weald.mmd_test(*arms).witness([[1e300, 0]]).estimate, 0, atol=1e-300)


@pytest.mark.parametrize("transform", [lambda d: d, lambda d: d.transform(lambda y: y.sum(axis=1))])
def test_centering_alone_is_no_difference(arms, transform):
    centered = transform(arms[0])
    same, shifted = (
        transform(fit_forest(0, effect, centering=False).predict_distribution(X_TEST))
        for effect in (0, 2)
    )
    test = weald.mmd_test(centered, same)
    assert (test.statistic > 1e-4).all()
    assert (test.p_value == 1).all()
    assert (weald.mmd_test(shifted, centered).p_value < 0.05).all()


def test_centering_of_one_further_output_is_no_difference(arms):
    points = arms[0].points
    partly = weald.ConditionalDistribution(points.restrict_centering(np.array([False, True])))
    assert_allclose(partly.mean()[:, 0], (arms[0].weights @ arms[0].responses)[:, 0])
    assert_allclose(partly.mean()[:, 1], arms[0].mean()[:, 1])
    assert (weald.mmd_test(partly, arms[0]).p_value == 1).all()


def test_error_of_the_location_is_no_difference():
    X = np.random.default_rng(7).random((30, 3))
    dists = [fit_forest(seed).predict_distribution(X) for seed in range(2, 8)]
    p_values = [weald.mmd_test(*pair).p_value for pair in batched(dists, 2, strict=True)]
    assert np.mean(np.less_equal(p_values, 0.05)) < 0.12
