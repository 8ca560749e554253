"""Summaries of effects raise where they are undefined, and accept similar valid input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from causal_cases import CASES, get_first_column, make_case
from forests import load_as_native
from numpy.testing import assert_allclose
from scipy import special, stats

import weald

ROWS = 2400
RNG = np.random.default_rng(0)
X = RNG.uniform(size=(ROWS, 3))
W = RNG.random(ROWS) < 0.5
NOISE = RNG.normal(size=ROWS)
EFFECT = 1 + 3 * X[:, 0]
INDEX = np.arange(ROWS)


def fit_forest(y=W * EFFECT + NOISE, table=X, clusters=None, rows=slice(None), tree_count=60):
    forest = weald.CausalForest(tree_count, random_state=0)
    return forest.fit(table[rows], y[rows], treatment=W[rows], treatment_hat=0.5, clusters=clusters)


@pytest.fixture(scope="module", params=[None, 40, 1200])
def clusters(request):
    return request.param and INDEX % request.param


@pytest.fixture(scope="module")
def forest(clusters):
    return fit_forest(clusters=clusters)


@pytest.fixture(scope="module")
def placebo(clusters):
    return fit_forest(NOISE, clusters=clusters)


def make_sites(is_rare, label="rare"):
    site = np.where(is_rare, label, np.where(X[:, 1] > 0.5, "b", "c"))
    return pd.DataFrame({"x": X[:, 0], "site": site})


@pytest.mark.parametrize("label", ["a", "rare"], ids=["baseline", "other"])
def test_projection_names_a_level_of_one_row(forest, label):
    message = rf"Level '{label}' of column 'site' .* single row \(row 99\)"
    with pytest.raises(ValueError, match=message):
        forest.best_linear_projection(make_sites(INDEX == 99, label))
    table = make_sites(INDEX < 100, label)
    assert len(forest.best_linear_projection(table).names) == 4
    with pytest.raises(ValueError, match=message):
        forest.best_linear_projection(table, subset=INDEX >= 99)
    assert len(forest.best_linear_projection(table, subset=INDEX > 99).names) == 3


def test_projection_names_numeric_terms_of_one_row_or_cluster(forest, clusters):
    is_marked = INDEX == 7 if clusters is None else clusters == 7
    unit = "row" if clusters is None else "cluster"
    with pytest.raises(ValueError, match=f"Level 1.0 of column 'x1' .* single {unit}"):
        forest.best_linear_projection(np.c_[X[:, 0], is_marked])
    with pytest.raises(ValueError, match=rf"single {unit} .* \['x1'\]"):
        forest.best_linear_projection(np.c_[X[:, 0], np.where(is_marked, 1e20, X[:, 1])])
    dummies = pd.get_dummies(make_sites(is_marked, "a"), drop_first=True)
    with pytest.raises(ValueError, match=rf"single {unit} .* \['site_b', 'site_c'\]"):
        forest.best_linear_projection(dummies)


def test_projection_names_a_level_of_one_arm(forest):
    with pytest.raises(ValueError, match=r"Level 'rare' .* only one arm .*'control'"):
        forest.best_linear_projection(make_sites(W & (INDEX < 30)))


@pytest.mark.parametrize(("offset", "degree"), [(20240101, 1), (1.7e12, 1), (2000, 3), (2000, 4)])
def test_projection_does_not_depend_on_an_offset(forest, offset, degree):
    time, powers = np.floor(25 * X[:, :1]), np.arange(1, degree + 1)
    expected = forest.best_linear_projection(time**powers)
    shifted = forest.best_linear_projection((offset + time) ** powers)
    assert_allclose(shifted.estimate[-1], expected.estimate[-1], rtol=1e-5)
    assert_allclose(shifted.std_error[-1], expected.std_error[-1], rtol=1e-5)
    with pytest.raises(ValueError, match="'x1' is constant or follows"):
        forest.best_linear_projection(np.c_[X[:, 0], offset + X[:, 0]])


def test_projection_has_hc3_errors_for_the_given_terms():
    forest = fit_forest()
    expected = sm.OLS(forest.scores_, sm.add_constant(X + 10)).fit(cov_type="HC3")
    result = forest.best_linear_projection(X + 10)
    assert_allclose([result.estimate, result.std_error], [expected.params, expected.bse])


@pytest.mark.filterwarnings("ignore:.* rows have no out-of-bag effect")
def test_calibration_raises_if_one_row_has_all_weight():
    weights = np.where(INDEX == 0, 1e14, 1)
    forest = weald.CausalForest(60, random_state=0)
    forest.fit(X, NOISE, weights, treatment=W, treatment_hat=0.5, y_hat=0)
    with pytest.raises(ValueError, match=r"single row .* prediction"):
        forest.calibration_test()


@pytest.mark.parametrize("case", CASES)
def test_each_summary_rejects_a_subset_without_contrast(case):
    forest, table, y, columns = make_case(case)
    if case == "dose":
        columns["treatment"] = 0.1 * columns["treatment"].round()
    forest.fit(table, y, **columns)
    treatment = get_first_column(columns["treatment"])
    subsets = [treatment == 0, treatment == np.unique(treatment[treatment > 0])[0]]
    if case == "instrumental":
        subsets.append(columns["instrument"] == 1)
    if case == "multi-arm":
        subsets.append(treatment < 2)
    for subset in subsets:
        with pytest.raises(ValueError, match="subset contains only"):
            forest.average_treatment_effect(subset=subset)
        with pytest.raises(ValueError, match="subset contains only"):
            forest.best_linear_projection(subset=subset, effect=0)
        with pytest.raises(ValueError, match="subset contains only"):
            forest.rank_average_treatment_effect(table[:, 0], subset=subset, effect=0)
    assert np.isfinite(forest.average_treatment_effect(subset=table[:, 0] > 0).estimate).all()


def test_subset_rejects_labels_reordered_rows_and_missing_values(tmp_path):
    table = pd.DataFrame(X, index=RNG.permutation(ROWS))
    fit_forest(table=table).save(tmp_path / "model")
    forest, mask = weald.load(tmp_path / "model"), table[0] > 0.5
    expected = forest.scores_[X[:, 0] > 0.5].mean()
    valid = mask, mask.astype("boolean"), pl.Series(mask.to_numpy()), np.ma.array(mask)
    for subset in (*valid, table.index.isin(table.index[mask])):
        assert_allclose(forest.average_treatment_effect(subset=subset).estimate, expected)
    for subset, message in [
        (table.index[mask], "pandas Index"),
        (pd.RangeIndex(100), "pandas Index"),
        (mask.sort_index(), "another order"),
        (np.ma.array(mask, mask=INDEX < 3), "3 masked"),
        (mask.astype("boolean").mask(INDEX < 3), "none missing"),
        (pl.Series([None, *mask.tolist()[1:]]), "none missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            forest.average_treatment_effect(subset=subset)


def test_rate_rejects_the_forests_own_statistics(placebo, tmp_path):
    placebo.save(tmp_path / "model")
    own = placebo.predict(X)
    transforms = np.positive, np.negative, special.expit, stats.rankdata, np.float32
    for forest in placebo, weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(placebo)):
        for source, values in [
            ("in-sample predictions", own),
            ("out-of-bag predictions", placebo.oob_predict(X)),
            ("scores_", placebo.scores_),
        ]:
            for transform in transforms:
                with pytest.raises(ValueError, match=f"own {source} .* covariate.* other rows"):
                    forest.rank_average_treatment_effect(transform(values))
    with pytest.raises(ValueError, match="Column 'own' of priorities"):
        placebo.rank_average_treatment_effect(pd.DataFrame({"x": X[:, 0], "own": own}))
    subset = X[:, 0] > 0.7
    for priorities in own, np.where(subset, own, 0):
        with pytest.raises(ValueError, match="in-sample"):
            placebo.rank_average_treatment_effect(priorities, subset=subset)


def test_rate_rejects_coarsened_and_perturbed_predictions():
    forest = fit_forest(NOISE)
    own = forest.predict(X)
    for priorities in own > np.median(own), own.round(1), own + 0.01 * X[:, 0]:
        with pytest.raises(ValueError, match="in-sample"):
            forest.rank_average_treatment_effect(priorities)


@pytest.mark.parametrize("case", CASES)
def test_rate_rejects_in_sample_predictions_of_every_forest(case):
    forest, table, y, columns = make_case(case)
    with pytest.raises(ValueError, match="in-sample"):
        forest.fit(table, y, **columns).rank_average_treatment_effect(
            forest.predict(table), effect=0
        )


@pytest.mark.parametrize("value_count", [2, 5, 30, 10**6])
@pytest.mark.parametrize("noise_scale", [0, 0.1, 1])
def test_rate_accepts_valid_rules_that_agree_with_the_forest(value_count, noise_scale):
    table = np.floor(value_count * X[:, :1]) / value_count
    y = 10 * W * table[:, 0] + noise_scale * NOISE
    ranker = fit_forest(y, table, rows=slice(1200))
    rules = np.c_[table, table >= 0.5, -table, ranker.predict(table)][1200:]
    for clusters in None, INDEX[1200:] % 40:
        forest = fit_forest(y, table, clusters, slice(1200, None))
        rate = forest.rank_average_treatment_effect(rules, n_resamples=20)
        assert (rate.lower[[0, 1, 3]] > 0).all()


@pytest.mark.parametrize("case", CASES)
def test_native_models_support_introspection(case, tmp_path):
    forest, table, y, columns = make_case(case)
    native = load_as_native(forest.fit(table, y, **columns), tmp_path)
    missing = {name for name in dir(forest) if not hasattr(native, name)}
    assert {"scores_", "oob_prediction_", "oob_r_loss_", "oob_score_"} <= missing
    assert "predict" in dir(native)
    assert type(native).__name__ in native._repr_mimebundle_()["text/html"]


def test_projection_takes_the_first_ordered_level_as_reference():
    order = ["unused", "low", "medium", "high"]
    codes = 1 + (3 * X[:, 0]).astype(int)
    table = pd.DataFrame({"dose": pd.Categorical.from_codes(codes, order, ordered=True)})
    forest = fit_forest()
    result = forest.best_linear_projection(table)
    assert result.names == ("intercept", "dose: medium - low", "dose: high - low")
    low, medium, high = pd.Series(forest.scores_).groupby(codes).mean()
    assert_allclose(result.estimate, [low, medium - low, high - low])
