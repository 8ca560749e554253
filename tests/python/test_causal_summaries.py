"""Averages, projections and rankings of effects, against their definitions."""

import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import weald
from weald.forests.causal import projection

matplotlib.use("Agg")

ROWS = 3000
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (ROWS, 3))
PROPENSITY = special.expit(2 * X[:, 0])
EFFECT = 1 + 2 * X[:, 0]
W = RNG.random(ROWS) < PROPENSITY
Y = X[:, 1] + W * EFFECT + 0.5 * RNG.normal(size=ROWS)
WEIGHTS = RNG.uniform(0.5, 2, ROWS)
CLUSTERS = RNG.integers(30, size=ROWS)


def fit_forest(rows=slice(None), weights=None, clusters=None, **params):
    return weald.CausalForest(100, random_state=0, **params).fit(
        X[rows],
        Y[rows],
        weights,
        treatment=W[rows],
        clusters=clusters,
        treatment_hat=PROPENSITY[rows],
    )


@pytest.fixture(scope="module")
def forest():
    return fit_forest()


@pytest.fixture(scope="module")
def clustered():
    return fit_forest(weights=WEIGHTS, clusters=CLUSTERS)


def solve_least_squares(design, y, weights):
    root_weights = np.sqrt(weights)
    return np.linalg.lstsq(design * root_weights[:, None], y * root_weights)[0]


def test_scores_are_augmented_inverse_propensity_weights(forest):
    effect = forest.oob_prediction_
    control = forest.nuisances_["y_hat"] - PROPENSITY * effect
    correction = np.where(W, (Y - control - effect) / PROPENSITY, (control - Y) / (1 - PROPENSITY))
    assert_allclose(forest.scores_, effect + correction, atol=1e-10)
    residuals = Y - control - W * effect
    assert_allclose(forest.oob_r_loss_, np.mean(residuals**2))


@pytest.mark.parametrize(
    ("target", "weights"),
    [("all", None), ("treated", W), ("control", ~W), ("overlap", PROPENSITY * (1 - PROPENSITY))],
)
def test_each_population_has_its_own_average(forest, target, weights):
    average = forest.average_treatment_effect(target)
    assert abs(average.estimate - np.average(EFFECT, weights=weights)) < 3 * average.std_error
    assert 0.015 < average.std_error < 0.05
    assert f"average effect ({target})" in repr(average)


def test_averages_use_weights_and_cluster_robust_errors(clustered):
    rows = X[:, 2] > 0
    scores, weights = clustered.scores_[rows], WEIGHTS[rows] / WEIGHTS[rows].sum()
    sums = pd.Series(weights * (scores - weights @ scores)).groupby(CLUSTERS[rows]).sum()
    for subset in rows, pd.Series(rows), np.flatnonzero(rows):
        average = clustered.average_treatment_effect(subset=subset)
        assert_allclose(average.estimate, weights @ scores)
        assert_allclose(average.std_error**2, sums @ sums * 30 / 29)


@pytest.mark.parametrize("target", ["all", "treated", "control", "overlap"])
def test_copies_of_a_row_in_one_cluster_add_no_precision(target):
    once = fit_forest(slice(600)).average_treatment_effect(target)
    rows = np.repeat(np.arange(600), 4)
    copied = fit_forest(rows, clusters=rows, min_samples_split=21).average_treatment_effect(target)
    assert_allclose(copied.std_error, once.std_error, rtol=0.15)


def test_equalized_clusters_count_equally():
    clusters = np.minimum(np.arange(ROWS) // 20, 40)
    forest = fit_forest(clusters=clusters, equalize_clusters=True)
    means = pd.Series(forest.scores_).groupby(clusters).mean()
    average = forest.average_treatment_effect()
    assert_allclose([average.estimate, average.std_error], [means.mean(), means.sem()])


def test_average_needs_no_optional_dependency():
    code = (
        "import sys; sys.modules.update(statsmodels=None, matplotlib=None, pandas=None)\n"
        "import weald; d = weald.datasets.make_treatment_effect(200)\n"
        "print(weald.CausalForest(50).fit(d.X, d.y, treatment=d.treatment)"
        ".average_treatment_effect())"
    )
    assert "average effect" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_projection_has_jackknife_errors(clustered, monkeypatch):
    table = pd.DataFrame({"x": X[:, 0] * 1e-9, "side": np.where(X[:, 1] > 0, "right", "left")})
    result = clustered.best_linear_projection(table)
    assert result.names == ("intercept", "x", "side: right - left")
    design, scales = np.c_[np.ones(ROWS), X[:, 0], X[:, 1] > 0], np.array([1, 1e9, 1])
    expected = solve_least_squares(design, clustered.scores_, WEIGHTS)
    jackknife = [
        solve_least_squares(design, clustered.scores_, WEIGHTS * (c != CLUSTERS)) for c in range(30)
    ]
    assert_allclose(result.estimate / scales, expected)
    assert_allclose(result.std_error / scales, np.linalg.norm(jackknife - expected, axis=0))
    assert_allclose(expected, [1, 2, 0], atol=0.15)
    assert ((result.p_value < 0.05) == (result.lower * result.upper > 0)).all()
    monkeypatch.setattr(projection, "_MAX_JACKKNIFE_CLUSTERS", 10)
    assert_allclose(clustered.best_linear_projection(table).std_error, result.std_error, rtol=0.1)


def test_projection_weights_the_overlap_population(forest):
    result = forest.best_linear_projection(pd.Series(X[:, 0], name="age"), "overlap")
    weights = PROPENSITY * (1 - PROPENSITY)
    assert result.names == ("intercept", "age")
    assert_allclose(
        result.estimate, solve_least_squares(np.c_[np.ones(ROWS), X[:, 0]], forest.scores_, weights)
    )


def test_calibration_detects_heterogeneity_only_if_present(forest):
    test = forest.calibration_test()
    assert_allclose(test.estimate, 1, atol=0.15)
    assert "p (one-sided)" in repr(test)
    homogeneous = weald.CausalForest(200, random_state=0).fit(X, Y - W * (EFFECT - 1), treatment=W)
    assert homogeneous.calibration_test().p_value[1] > 0.01


@pytest.mark.parametrize("weighting", ["autoc", "qini"])
def test_rate_follows_its_definition(forest, weighting):
    rules = pd.DataFrame({"coarse": X[:, 0].round(1), "noise": X[:, 2]})
    result = forest.rank_average_treatment_effect(rules, weighting, q=[0.25, 1])
    fractions = np.arange(1, ROWS + 1) / ROWS
    for index, (_, priority) in enumerate(rules.items()):
        scores = pd.Series(forest.scores_).groupby(priority).transform("mean").to_numpy()
        toc = np.cumsum(scores[np.argsort(-priority)]) / (ROWS * fractions) - scores.mean()
        assert_allclose(result.estimate[index], np.mean(toc * fractions ** (weighting == "qini")))
        assert_allclose(result.toc.estimate[index], [toc[ROWS // 4 - 1], 0], atol=1e-10)
    assert_allclose(result.estimate[2], result.estimate[1] - result.estimate[0])
    assert result.lower[0] > 0 > result.upper[2]
    # An uninformative rule's variance is that of the scores, or a twelfth of it for Qini.
    expected = forest.scores_.std() / np.sqrt(ROWS * (1 if weighting == "autoc" else 12))
    assert_allclose(result.std_error[1], expected, rtol=0.2)


def test_plots_show_names_as_text(forest):
    result = forest.rank_average_treatment_effect(pd.DataFrame({"$a^$": X[:, 0]}), n_resamples=5)
    ax = result.plot()
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[-1].get_ydata(), result.toc.estimate[0])
    arms = np.array(["_a", "$b^$", "c"])[CLUSTERS % 3]
    ax = weald.MultiArmCausalForest(50, random_state=0).fit(X, Y, treatment=arms).plot_overlap()
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 4
    control, treated = (p.get_data().values for p in forest.plot_overlap().patches[-2:])
    assert_allclose([control.sum(), treated.sum()], [1 - W.mean(), W.mean()])
    matplotlib.pyplot.close("all")


def test_overlap_warnings_depend_on_the_target():
    propensity = np.where(X[:, 2] > 0.8, 0.01, PROPENSITY)
    with pytest.warns(weald.OverlapWarning):
        forest = weald.CausalForest(50).fit(X, Y, treatment=W, treatment_hat=propensity)
    for target in "all", "control":
        with pytest.warns(weald.OverlapWarning, match="down to 0.01") as caught:
            forest.average_treatment_effect(target)
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        forest.average_treatment_effect("treated")
        forest.average_treatment_effect("overlap")
        forest.average_treatment_effect(subset=X[:, 2] <= 0.8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.average_treatment_effect("everyone"), "target must be"),
        (lambda f: f.average_treatment_effect(subset=W.astype(int)), "convert it to booleans"),
        (lambda f: f.average_treatment_effect(subset=W[:9]), "3000 booleans"),
        (lambda f: f.average_treatment_effect(subset=[ROWS]), "from 0 to 2999, got 3000"),
        (lambda f: f.average_treatment_effect(subset=CLUSTERS == 0), "Use more clusters"),
        (lambda f: f.average_treatment_effect("treated", subset=W), "both treated"),
        (lambda f: f.best_linear_projection(X[:9]), "covariates has 9 rows"),
        (lambda f: f.best_linear_projection(X[:, [0, 0]]), "'x1' is constant or follows"),
        (lambda f: f.best_linear_projection(np.where(X > 0, X, np.nan)), "'x0' of covariates"),
        (lambda f: f.best_linear_projection(CLUSTERS == 0), "single cluster"),
        (lambda f: f.rank_average_treatment_effect(X[:9, 0]), "priorities has 9 rows"),
        (
            lambda f: f.rank_average_treatment_effect(X[:, 0], q=[0, 1]),
            r"q must be in \(0, 1\], got 0",
        ),
    ],
)
def test_invalid_arguments_raise(clustered, call, message):
    with pytest.raises(ValueError, match=message):
        call(clustered)
