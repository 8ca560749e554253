"""Conditional permutation importance."""

import numpy as np
import pandas as pd
import pytest
from forests import find_forests, fit_forest, make_response, parametrize_forests
from numpy.testing import assert_allclose, assert_array_equal

import weald
from weald._model.capabilities import Capability

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def compute_importances(forest, X, y, **arguments):
    """Return the marginal and the conditional values."""
    return [
        weald.oob_permutation_importance(forest, X, y, conditional=conditional, **arguments).values
        for conditional in (False, True)
    ]


@pytest.mark.parametrize(
    "cls", [weald.RandomForestRegressor, weald.ConditionalInferenceForestRegressor]
)
def test_design_of_strobl_et_al(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    X[:, :4] = np.sqrt(0.9) * rng.normal(size=(600, 1)) + np.sqrt(0.1) * X[:, :4]
    y = X @ [5, 5, 2, 0, -5, -5, -2, 0] + rng.normal(0, 0.5, 600)
    forest = cls(60, max_features=3, random_state=0).fit(X, y)
    marginal, conditional = compute_importances(forest, X, y)
    # Column 3 has no effect, and column 6 has one.
    assert marginal[3] > marginal[6]
    assert conditional[3] < conditional[6] / 4
    assert conditional[:2].min() > 3 * abs(conditional[3])
    assert_allclose(conditional[4:7], marginal[4:7], rtol=0.15)


def test_equals_the_expected_loss_within_the_groups():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=900)
    flag = rng.random(900) < np.array([0.1, 0.5, 0.8])[group]
    X = pd.DataFrame({"group": np.array([*"abc"])[group], "flag": flag})
    y = 10.0 * np.array([2, 0, 1])[group] + flag
    forest = weald.RandomForestRegressor(100, random_state=0).fit(X, y)
    # The trees are exact, so the loss is 1 wherever a shuffle changes the flag.
    fractions = pd.Series(flag).groupby(group).transform("mean")
    expected = [2 * flag.var(), np.mean(2 * fractions * (1 - fractions))]
    assert_allclose(np.array(compute_importances(forest, X, y))[:, 1], expected, rtol=0.03)


@parametrize_forests(find_forests(Capability.OUT_OF_BAG))
def test_every_forest(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 3))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.05, 300)
    y = make_response(X[:, 0])
    # Without these, no row is out of bag, or no tree splits on the proxy.
    settings = {"ExtraTrees": {"bootstrap": True}, "RegularizedForest": {"min_evidence": 0}}
    family = name.removesuffix("Classifier").removesuffix("Regressor")
    forest = fit_forest(name, X, y, **settings.get(family, {}))
    y = y > 2.5 if Capability.CLASSES in forest.get_fitted_forest().capabilities else y
    if Capability.COLUMN_SPLITS not in forest.get_fitted_forest().capabilities:
        with pytest.raises(weald.CapabilityError, match="Conditional permutation importance"):
            compute_importances(forest, X, y)
        return
    marginal, conditional = compute_importances(forest, X, y)
    assert conditional[:2].sum() < marginal[:2].sum()


def test_threads_weights_and_local_values():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 1)) + rng.normal(size=(2500, 3))
    y, weights = X[:, 0], np.arange(2500) % 3
    forest = weald.RegressionForest(30, random_state=0, n_jobs=1).fit(X, y, weights)
    first, second = (
        weald.oob_permutation_importance(
            forest.set_params(n_jobs=n_jobs), X, y, conditional=True, local=True
        )
        for n_jobs in (1, 3)
    )
    assert_array_equal(first.local, second.local)
    assert first.measure == "conditional rise in squared error"
    is_kept = weights > 0
    local_mean = np.average(first.local[is_kept, 0], weights=weights[is_kept])
    assert local_mean == pytest.approx(first.values[0], rel=0.05)
