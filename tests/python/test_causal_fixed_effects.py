"""Columns of X that identify the clusters, against a known effect and the within estimator."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import weald

pytestmark = pytest.mark.filterwarnings("ignore:Poor overlap")

ROWS = 2000


def make_sites(site_size=50, seed=0):
    """Return X, site, untreated outcome, treatment and propensity. The site and x confound."""
    rng = np.random.default_rng(seed)
    site = np.arange(ROWS) // site_size
    site_effect = rng.normal(size=ROWS // site_size)[site]
    table = pd.DataFrame({"x": rng.normal(size=ROWS), "site": pd.Categorical(site)})
    propensity = special.expit(site_effect + 0.5 * table["x"].to_numpy())
    treatment = rng.random(ROWS) < propensity
    baseline = 2 * site_effect + table["x"].to_numpy() + rng.normal(size=ROWS)
    return table, site, baseline, treatment, propensity


def fit_forest(X, y, treatment, clusters, **arguments):
    forest = weald.CausalForest(60, random_state=0)
    return forest.fit(X, y, treatment=treatment, clusters=clusters, **arguments)


def assert_unit_effect(average, max_std_error=0.1):
    assert np.all(np.abs(average.estimate - 1) < 3 * average.std_error)
    assert np.all(average.std_error < max_std_error)


@pytest.mark.parametrize("encoding", ["category", "incomplete", "integer", "one-hot", "sparse"])
def test_each_encoding_of_the_site_is_adjusted_for(encoding):
    table, site, baseline, treatment, _ = make_sites()
    one_hot = np.c_[table["x"], np.eye(40)[site][:, 1:]]
    X = {
        "category": table,
        "incomplete": table.assign(site=table["site"].where(np.arange(ROWS) % 100 > 0)),
        "integer": np.c_[table["x"], site],
        "one-hot": one_hot,
        "sparse": sparse.csr_array(one_hot),
    }[encoding]
    forest = fit_forest(X, baseline + treatment, treatment, site)
    for target in "all", "treated", "control", "overlap":
        assert_unit_effect(forest.average_treatment_effect(target))


@pytest.mark.parametrize("site_size", [2, 5, 50])
def test_estimate_and_error_match_the_within_estimator(site_size):
    table, site, baseline, treatment, _ = make_sites(site_size)
    columns = pd.DataFrame({"y": baseline + treatment, "w": treatment * 1.0, "x": table["x"]})
    within = columns - columns.groupby(site).transform("mean")
    expected = sm.OLS(within["y"], within[["w", "x"]]).fit(
        cov_type="cluster", cov_kwds={"groups": site}
    )
    average = fit_forest(table, columns["y"], treatment, site).average_treatment_effect()
    assert abs(average.estimate - expected.params["w"]) < 1.5 * expected.bse["w"]
    assert_allclose(average.std_error, expected.bse["w"], rtol=0.3)


def test_known_propensities_are_kept_and_small_sites_do_not_attenuate():
    table, site, baseline, treatment, propensity = make_sites(4)
    forest = fit_forest(table, baseline + 5 * treatment, treatment, site, treatment_hat=propensity)
    assert_array_equal(forest.nuisances_["treatment_hat"], propensity)
    assert_allclose(forest.average_treatment_effect().estimate, 5, atol=0.2)


@pytest.mark.parametrize("dtype", ["category", int])
def test_classes_within_schools_are_adjusted_for(dtype):
    table, site, baseline, treatment, _ = make_sites(10)
    forest = fit_forest(table.astype({"site": dtype}), baseline + treatment, treatment, site // 5)
    assert_unit_effect(forest.average_treatment_effect())


def test_treatment_by_class_is_adjusted_for_the_school():
    table, school, baseline, _, propensity = make_sites()
    classes = np.arange(ROWS) // 5
    treatment = (np.random.default_rng(1).random(ROWS) < propensity)[5 * classes]
    X = table.assign(site=pd.Categorical(classes))
    forest = fit_forest(X, baseline + treatment, treatment, school)
    assert_unit_effect(forest.average_treatment_effect())


def test_treatment_by_cluster_compares_clusters():
    table, site, baseline, _, _ = make_sites()
    treatment = np.random.default_rng(1).permutation(40)[site] < 20
    y = baseline + treatment
    average = fit_forest(table, y, treatment, site).average_treatment_effect()
    expected = sm.OLS(y, np.c_[treatment, np.ones(ROWS), table["x"]]).fit(
        cov_type="cluster", cov_kwds={"groups": site}
    )
    assert abs(average.estimate - expected.params[0]) < 0.5 * expected.bse[0]
    assert_allclose(average.std_error, expected.bse[0], rtol=0.25)
    treatment[0] ^= True
    with pytest.warns(weald.OverlapWarning, match="varies within only 1 of 40"):
        crossover = fit_forest(table, y, treatment, site).average_treatment_effect()
    assert_allclose(crossover.std_error, average.std_error, rtol=0.1)


def test_continuous_cluster_covariates_get_no_fixed_effects():
    table, site, baseline, treatment, _ = make_sites()
    X = np.c_[table["x"], np.random.default_rng(1).normal(size=40)[site]]
    y = baseline + treatment
    residuals = pd.Series(y - fit_forest(X, y, treatment, site).nuisances_["y_hat"])
    assert residuals.groupby(site).mean().std() > 1


@pytest.mark.parametrize("case", ["dose", "linear", "arms", "instrument", "distribution", "time"])
@pytest.mark.filterwarnings("ignore::weald.OverlapWarning")
def test_every_forest_adjusts_and_reuses_its_nuisances(case):
    table, site, baseline, treatment, propensity = make_sites()
    rng = np.random.default_rng(1)
    forest, y, columns = weald.CausalForest(), baseline + treatment, {"treatment": treatment}
    if case in ("dose", "linear"):
        doses = 4 * propensity[:, None] + rng.normal(size=(ROWS, 1 + (case == "linear")))
        forest, y = weald.LinearModelForest(), baseline + doses.sum(axis=1)
        columns["treatment"] = doses.squeeze()
    elif case == "arms":
        forest = weald.MultiArmCausalForest()
        columns["treatment"] = treatment * rng.integers(1, 3, ROWS)
    elif case == "instrument":
        forest, received = weald.InstrumentalForest(), treatment & (rng.random(ROWS) < 0.8)
        y, columns = baseline + received, {"treatment": received, "instrument": treatment}
    elif case == "distribution":
        forest = weald.CausalDistributionalForest()
    else:
        forest, censoring = weald.CausalSurvivalForest(), rng.uniform(0, 150, ROWS)
        y, columns["event"] = np.minimum(y + 15, censoring), y + 15 <= censoring
        forest.set_params(horizon=y.max())
    forest.set_params(n_estimators=60, random_state=0).fit(table, y, clusters=site, **columns)
    assert_unit_effect(forest.average_treatment_effect(), 0.15)
    scores = forest.scores_
    forest.fit(table, y, clusters=site, **columns, **forest.nuisances_)
    assert_array_equal(forest.scores_, scores)


def test_rows_of_zero_weight_are_ignored():
    table, site, baseline, treatment, _ = make_sites(5)
    y, weights = baseline + treatment, np.random.default_rng(1).choice([0, 1, 2], ROWS)
    forest = fit_forest(table, y, treatment, site, sample_weight=weights)
    other = fit_forest(
        table, np.where(weights, y, 1e9), treatment ^ (weights == 0), site, sample_weight=weights
    )
    assert_array_equal(forest.scores_, other.scores_)
    assert_unit_effect(forest.average_treatment_effect(), 0.15)


def test_tuning_and_saving_keep_the_adjustment(tmp_path):
    table, site, baseline, treatment, _ = make_sites()
    tuned = weald.TunedForest(weald.CausalForest(60, random_state=0))
    tuned.fit(table, baseline + treatment, treatment=treatment, clusters=site)
    assert_unit_effect(tuned.average_treatment_effect())
    tuned.save(tmp_path / "model")
    loaded = weald.load(tmp_path / "model").average_treatment_effect("treated")
    assert loaded.estimate == tuned.average_treatment_effect("treated").estimate


def test_score_adjusts_for_the_site():
    table, site, baseline, treatment, _ = make_sites(seed=1)
    y = baseline + treatment * 2 * np.sign(table["x"])
    forest = fit_forest(table[::2], y[::2], treatment[::2], site[::2])
    # The true effects explain 4 * 0.2 of 1.8 within sites, and of about 6 without the adjustment.
    assert forest.score(table[1::2], y[1::2], treatment=treatment[1::2], clusters=site[1::2]) > 0.3
