"""`balance` constrains continuous columns, and never prevents the split of a rare value."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald

ROW_COUNT = 4000
RNG = np.random.default_rng(0)
COMMON = RNG.normal(size=(ROW_COUNT, 3))
NOISE, VALUES = RNG.normal(size=(2, ROW_COUNT))
TREATMENT, BINARY = RNG.integers(2, size=(2, ROW_COUNT))
SITE = RNG.integers(40, size=ROW_COUNT)
IS_RARE = SITE == 0
TABLES = {
    "binary": np.c_[COMMON, IS_RARE],
    "one_hot": np.c_[COMMON, np.eye(40)[SITE]],
    "count": np.c_[COMMON, np.where(IS_RARE, 2, BINARY)],
    "zero_inflated": np.c_[COMMON, IS_RARE * np.abs(VALUES)],
    "sparse": sparse.csr_array(np.c_[COMMON, IS_RARE * -np.abs(VALUES)]),
    "rarely_missing": np.c_[COMMON, np.where(IS_RARE, np.nan, VALUES)],
    "rarely_observed": np.c_[COMMON, np.where(IS_RARE, VALUES, np.nan)],
    "category": pd.DataFrame(COMMON, columns=list("abc")).assign(
        level=pd.Categorical(np.where(IS_RARE, 1, 2 * BINARY))
    ),
}
X = TABLES["binary"]


@pytest.mark.parametrize("name", TABLES)
def test_mean_and_effect_of_a_rare_group(name):
    table = TABLES[name]
    regression = weald.RegressionForest(40, random_state=0).fit(table, 5 * IS_RARE + NOISE)
    assert regression.predict(table[IS_RARE]).mean() == pytest.approx(5, abs=0.5)
    y = COMMON[:, 0] + 5 * IS_RARE * TREATMENT + NOISE
    causal = weald.CausalForest(60, random_state=0).fit(table, y, treatment=TREATMENT)
    assert causal.predict(table[IS_RARE]).mean() == pytest.approx(5, abs=1)


@pytest.mark.parametrize("forest_class", [weald.DistributionalForest, weald.QuantileForest])
def test_median_of_a_rare_group(forest_class):
    forest = forest_class(40, random_state=0).fit(X, 5 * IS_RARE + NOISE)
    medians = forest.predict_distribution(X[IS_RARE]).quantile(0.5)
    assert medians.mean() == pytest.approx(5, abs=0.5)


def test_class_probability_of_a_rare_group():
    y = NOISE + 2 * IS_RARE > 1
    forest = weald.ProbabilityForest(40, random_state=0).fit(X, y)
    assert forest.predict_proba(X[IS_RARE])[:, 1].mean() == pytest.approx(0.84, abs=0.1)


def test_instrumented_effect_of_a_rare_group():
    treatment = TREATMENT * (VALUES > -1)
    forest = weald.InstrumentalForest(60, random_state=0)
    forest.fit(X, 5 * IS_RARE * treatment + NOISE, treatment=treatment, instrument=TREATMENT)
    assert forest.predict(X[IS_RARE]).mean() == pytest.approx(5, abs=1)


def test_survival_of_a_rare_group():
    time = np.random.default_rng(1).exponential(np.where(IS_RARE, 0.1, 1))
    forest = weald.SurvivalForest(40, random_state=0).fit(X, time, event=time < 3)
    assert forest.predict_survival(X[IS_RARE], 0.2).mean() == pytest.approx(np.exp(-2), abs=0.1)


def test_survival_effect_of_a_rare_group():
    time = np.exp(NOISE / 4) + 2 * IS_RARE * TREATMENT
    forest = weald.CausalSurvivalForest(60, horizon=3.0, random_state=0)
    forest.fit(X, time, treatment=TREATMENT, event=np.ones(ROW_COUNT))
    expected = np.mean(np.minimum(np.exp(NOISE / 4) + 2, 3) - np.exp(NOISE / 4))
    assert forest.predict(X[IS_RARE]).mean() == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("minimum", [-np.inf, 0], ids=["continuous", "zero_inflated"])
def test_continuous_values_keep_the_constraint(minimum):
    x = np.maximum(VALUES, minimum)[:, None]
    stump = weald.RegressionForest(1, honesty=False, max_samples=None, max_depth=1)
    leaves = stump.fit(x, 5.0 * (VALUES > 2.3)).apply(x)[:, 0]
    assert np.bincount(leaves).min() == 0.05 * ROW_COUNT


def test_min_samples_leaf_applies_to_a_rare_group():
    forest = weald.RegressionForest(1, honesty=False, max_samples=None, min_samples_leaf=150)
    assert np.bincount(forest.fit(X, 5 * IS_RARE + NOISE).apply(X)[:, 0]).min() >= 150
