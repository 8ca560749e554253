"""The forests of effects, against known truth and explicit weights."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from causal_cases import CASES, get_first_column, make_case
from forests import EFFECTS, compute_forest_weights, load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import GridSearchCV

import weald
from weald import datasets
from weald._model.backend import TrainingBackend
from weald.forests.causal import censoring

pytestmark = pytest.mark.filterwarnings("ignore:Standard errors from")


@pytest.mark.parametrize("case", CASES)
def test_effect_is_recovered_with_categories_and_missing_values(case):
    forest, X, y, columns = make_case(case, 1200, 100)
    group = np.where(X[:, 0] > 0, np.where(X[:, 2] > 0, "a", None), "b")
    table = pd.DataFrame({"group": group, "x": np.where(X[:, 1] > 0.8, np.nan, X[:, 1])})
    forest.fit(table, y, **columns)
    truth = 2 * (X[:, 0] > 0)
    estimate, std_error = forest.predict(table, return_std_error=True)
    assert np.abs(get_first_column(estimate) - truth).mean() < 0.25
    assert (std_error > 0).all()
    assert_array_equal(weald.confidence_interval(forest, table).std_error, std_error)
    assert_array_equal(forest.oob_predict(table), forest.oob_prediction_)
    average = forest.average_treatment_effect()
    assert np.shape(average.estimate) == estimate.shape[1:]
    assert abs(np.ravel(average.estimate)[0] - truth.mean()) < 4 * np.ravel(average.std_error)[0]
    assert np.ravel(average.std_error)[0] < 0.1
    assert forest.oob_score_ > 0.2
    assert forest.calibration_test().p_value[1] < 1e-6


@pytest.mark.parametrize("case", CASES)
def test_results_are_invariant_to_saving_threads_and_reused_nuisances(case, tmp_path):
    forest, X, y, columns = make_case(case)
    forest.fit(X, y, clusters=np.arange(400) // 4, **columns).save(tmp_path / "model")
    refitted = sklearn.clone(forest).set_params(n_jobs=2)
    refitted.fit(X, y, clusters=np.arange(400) // 4, **columns, **forest.nuisances_)
    for other in refitted, weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(other.predict(X), forest.predict(X))
        assert_array_equal(other.scores_, forest.scores_)
        assert repr(other.average_treatment_effect()) == repr(forest.average_treatment_effect())


@pytest.mark.parametrize("case", CASES)
def test_native_models_load(case, tmp_path):
    forest, X, y, columns = make_case(case)
    native = load_as_native(forest.fit(X, y, **columns), tmp_path)
    assert type(native) is (weald.LinearModelForest if case == "multi-arm" else type(forest))
    assert_array_equal(native.predict(X), forest.predict(X))
    with pytest.raises(ValueError, match="not fitted in Python"):
        native.average_treatment_effect()


@pytest.mark.parametrize("case", CASES)
def test_rows_of_zero_weight_are_ignored(case):
    forest, X, y, columns = make_case(case)
    weights = np.random.default_rng(1).choice([0, 1, 2.5], len(y))
    kept = weights > 0
    corrupted = columns | {"treatment": (columns["treatment"].T + 7 * ~kept).T}
    forest.fit(X, np.where(kept, y, 1e300), weights, **corrupted)
    kept_columns = {name: values[kept] for name, values in columns.items()}
    other = sklearn.clone(forest).fit(X[kept], y[kept], weights[kept], **kept_columns)
    assert_allclose(forest.predict(X), other.predict(X), atol=1e-9)
    assert_allclose(forest.scores_[kept], other.scores_, atol=1e-9)
    assert np.isnan(forest.scores_[~kept]).all()
    expected, actual = forest.average_treatment_effect(), other.average_treatment_effect()
    assert_allclose([expected.estimate, expected.std_error], [actual.estimate, actual.std_error])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_results_are_equivariant_to_outcome_scale(case, scale):
    forest, X, y, columns = make_case(case)
    other = sklearn.clone(forest)
    if case == "survival":
        other.set_params(horizon=6 * scale)
    forest.fit(X, y, **columns)
    other.fit(X, y * scale, **columns)
    assert_allclose(other.predict(X) / scale, forest.predict(X), atol=1e-12)
    for target in ["all"] if case == "instrumental" else ["all", "overlap"]:
        expected, actual = (f.average_treatment_effect(target) for f in (forest, other))
        assert_allclose(actual.std_error / scale, expected.std_error)
    assert_allclose(other.oob_score_, forest.oob_score_)
    assert_allclose(other.calibration_test().std_error, forest.calibration_test().std_error)


@pytest.mark.parametrize("case", ["dose", "instrumental", "linear"])
def test_estimates_solve_the_weighted_equation(case):
    forest, X, y, columns = make_case(case)
    forest.fit(X, y, np.random.default_rng(1).uniform(0.5, 2, len(y)), **columns)
    centred = {name: values - forest.nuisances_[f"{name}_hat"] for name, values in columns.items()}
    w = np.c_[np.ones(len(y)), centred["treatment"]]
    z = np.c_[np.ones(len(y)), centred.get("instrument", centred["treatment"])]
    for weights, estimate in zip(
        compute_forest_weights(forest, X[:5]), forest.predict(X[:5]), strict=True
    ):
        moments = z.T * weights
        slopes = np.linalg.solve(moments @ w, moments @ (y - forest.nuisances_["y_hat"]))
        assert_allclose(slopes[1:], estimate, atol=1e-8)


def test_centring_removes_confounding():
    data = datasets.make_treatment_effect(3000, 3, effect=False)
    y = data.y + 4 * data.X[:, 0]
    assert y[data.treatment == 1].mean() - y[data.treatment == 0].mean() < -0.8
    for cls in weald.CausalForest, weald.CausalDistributionalForest:
        forest = cls(200, random_state=0).fit(data.X, y, treatment=data.treatment)
        assert abs(forest.oob_prediction_.mean()) < 0.15
        assert abs(forest.average_treatment_effect().estimate) < 0.15


def test_an_instrument_removes_hidden_confounding():
    data = datasets.make_instrumented_effect(4000, 4)
    truth = data.effect(data.X).mean()
    naive = weald.CausalForest(60, random_state=0).fit(data.X, data.y, treatment=data.treatment)
    assert naive.average_treatment_effect().lower > truth + 0.3
    forest = weald.InstrumentalForest(100, random_state=0)
    forest.fit(data.X, data.y, treatment=data.treatment, instrument=data.instrument)
    assert abs(forest.average_treatment_effect().estimate - truth) < 0.25
    with pytest.raises(ValueError, match="target must be 'all'"):
        forest.average_treatment_effect("treated")
    with pytest.warns(weald.OverlapWarning, match="Weak instrument"):
        forest.fit(
            data.X[:500],
            data.y[:500],
            treatment=data.X[:500, 0] * data.X[500:1000, 0] > 0,
            instrument=data.instrument[:500],
        )


def test_any_two_treatment_values_are_read_as_arms():
    forest, X, y, columns = make_case("binary")
    expected = forest.fit(X, y, **columns).average_treatment_effect("treated")
    for coded, step in (columns["treatment"] == 1, 1), (1 + 2 * columns["treatment"], 2):
        other = forest.fit(X, y, treatment=coded).average_treatment_effect("treated")
        assert_allclose(
            [other.estimate * step, other.std_error * step],
            [expected.estimate, expected.std_error],
            rtol=1e-3,
        )


def test_effects_are_labelled_by_output_and_arm():
    forest, X, y, columns = make_case("multi-arm", 900, baseline="placebo")
    arm = np.array(["placebo", "b", "a"])[columns["treatment"].astype(int)]
    outcomes = pd.DataFrame({"pain": y, "sleep": X[:, 2] - 3 * (arm == "a")})
    known = pd.DataFrame({"placebo": 0.35, "a": 0.3, "b": 0.35}, index=range(900))
    forest.fit(X, outcomes, treatment=arm, treatment_hat=known)
    assert forest.arms_.tolist() == ["placebo", "a", "b"]
    assert_array_equal(forest.nuisances_["treatment_hat"][0], [0.3, 0.35, 0.35])
    assert forest.predict(X[:4]).shape == (4, 2, 2)
    average = forest.average_treatment_effect()
    assert_allclose(average.estimate, [[0, 1], [-3, 0]], atol=0.2)
    assert repr(average).splitlines()[3].startswith("sleep, a - placebo")
    projection = forest.best_linear_projection(effect="sleep, a - placebo")
    assert_allclose(projection.estimate, average.estimate[1, 0])
    with pytest.raises(ValueError, match="effect must be one of"):
        forest.best_linear_projection()
    with pytest.raises(ValueError, match="baseline must be one of"):
        forest.fit(X, y, **columns)


def test_distributional_forest_detects_a_variance_effect():
    rng = np.random.default_rng(0)
    X, w = rng.uniform(-1, 1, (3000, 2)), rng.integers(2, size=3000)
    y = rng.normal(size=3000) * (1 + 2 * w * (X[:, 0] > 0))
    forest = weald.CausalDistributionalForest(600, min_samples_split=21, random_state=0)
    forest.fit(X, y, treatment=w)
    points = np.array([[0.6, 0], [-0.6, 0]])
    control, treated = forest.predict_distributions(points)
    assert_allclose(treated.std() / control.std(), [3, 1], rtol=0.25)
    assert_allclose(treated.mean() - control.mean(), forest.predict(points), atol=1e-6)
    assert not treated.weights[:, np.flatnonzero(w == 0)].nnz
    test = forest.mmd_test(points, level=0.98)
    assert test.p_value[0] < 0.02 < test.p_value[1]
    assert test.witness([0.0]).upper[0, 0] < 0
    assert not forest.oob_distributions(X)[1][:50].weights.diagonal().any()


@pytest.mark.parametrize("is_mean", [True, False])
def test_pseudo_outcomes_are_unbiased_if_either_model_is_correct(is_mean):
    rng = np.random.default_rng(0)
    time, censoring_time = rng.geometric(0.2, 100_000), rng.geometric(0.25, 100_000)
    observed = np.minimum(time, censoring_time).astype(float)
    follow_up = censoring.FollowUp.from_times(
        observed, time <= censoring_time, observed > 0, 5, is_mean
    )
    truth = (np.minimum(time, 5) if is_mean else time > 5).mean()
    curves = np.ones((len(time), 1, 1)) * np.c_[[0.8, 0.75, 0.5]] ** np.arange(6)
    survival, uncensored, misspecified = curves.transpose(1, 0, 2)
    uncensored[:, -1] = uncensored[:, -2]  # Censoring at the horizon counts as survival.
    for pair in (survival, misspecified**0), (misspecified, uncensored):
        assert_allclose(
            follow_up.compute_pseudo_outcomes(slice(None), *pair).mean(), truth, rtol=0.015
        )


@pytest.mark.parametrize("estimand", ["restricted_mean", "survival_probability"])
def test_causal_survival_recovers_the_average(estimand):
    data = datasets.make_causal_survival(6000, 3)
    forest = weald.CausalSurvivalForest(60, horizon=1.5, estimand=estimand, random_state=0)
    y = np.rec.fromarrays([data.event, data.y], names="event,time")
    average = forest.fit(data.X, y, treatment=data.treatment).average_treatment_effect()
    x0, x1, _ = data.X.T
    control, treated = (stats.expon(scale=np.exp(x0 - 0.5 + 1.5 * x1 * w)).sf(1.5) for w in (0, 1))
    truth = data.effect(data.X) if estimand == "restricted_mean" else treated - control
    assert abs(average.estimate - truth.mean()) < 3.5 * average.std_error < 0.07


def test_causal_survival_is_invariant_to_batching_and_accepts_doses(monkeypatch):
    forest, X, y, columns = make_case("survival")
    expected = forest.fit(X, y, **columns).scores_
    monkeypatch.setattr(censoring, "_BATCH_ROWS", 77)
    assert_array_equal(forest.fit(sparse.csr_array(X), y, **columns).scores_, expected)
    doses = np.random.default_rng(1).random(len(y))
    forest.set_params(horizon=4).fit(
        X, 1 + 3.5 * doses, treatment=doses, event=columns["event"] | 1
    )
    assert 2.5 < forest.average_treatment_effect().estimate < 3.6


@pytest.mark.parametrize(
    ("params", "event", "message"),
    [
        ({"horizon": None}, 1, "needs horizon"),
        ({"horizon": 99}, 1, "no row was followed"),
        ({"horizon": 1e-3}, 1, "No event"),
        ({}, 0, "No event"),
    ],
)
def test_causal_survival_rejects_unidentified_effects(params, event, message):
    forest, X, y, columns = make_case("survival", **params)
    with pytest.raises(ValueError, match=message):
        forest.fit(X, y, treatment=columns["treatment"], event=columns["event"] * event)


def test_heavy_censoring_warns():
    forest, X, y, columns = make_case("survival")
    forest.set_params(horizon=np.quantile(y, 0.99))
    with pytest.warns(weald.OverlapWarning, match="Heavy censoring"):
        forest.fit(X[:, 2:], y, treatment=columns["treatment"], event=np.arange(400) % 20 == 0)


@pytest.mark.parametrize("case", CASES)
def test_degenerate_treatments_raise_or_warn(case):
    forest, X, y, columns = make_case(case)
    w = columns["treatment"]
    with pytest.raises(ValueError, match=r"treatment is 0.* in every row"):
        forest.fit(X, y, **columns | {"treatment": 0 * w})
    with pytest.raises(ValueError, match=r"treatment contains NaN .* row 3"):
        forest.fit(X, y, **columns | {"treatment": np.where(np.arange(400) == 3, np.nan, w.T).T})
    with pytest.raises(ValueError, match=r"only 1 cluster.*use more cluster"):
        forest.fit(X, y, clusters=["a"] * 400, **columns)
    with pytest.raises(ValueError, match="only 3 sample"):
        forest.fit(X[:3], y[:3], **{name: values[:3] for name, values in columns.items()})
    assert not hasattr(forest, "nuisances_")

    name = "instrument" if case == "instrumental" else "treatment"
    deterministic = X[:, :2] > 0 if case == "linear" else X[:, 0] > 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        forest.fit(X, y, **columns | {name: deterministic})
    assert any("Poor overlap" in str(warning.message) for warning in caught)
    assert not any(warning.category is RuntimeWarning for warning in caught)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment_hat": 1.5}, r"treatment_hat must be in \[0, 1\], got 1.5 in row 0"),
        ({"y_hat": np.zeros(5)}, "y_hat has 5 rows"),
        ({"y_hat": np.zeros((400, 2))}, "y_hat must have the shape"),
        ({"treatment": ["yes", "no"] * 200}, "treatment must .* numbers"),
    ],
)
def test_invalid_nuisances_raise(arguments, message):
    forest, X, y, columns = make_case("binary")
    with pytest.raises(ValueError, match=message):
        forest.fit(X, y, **columns | arguments)


def test_collinear_treatments_are_rejected():
    forest, X, y, columns = make_case("binary")
    w = columns["treatment"]
    with pytest.raises(ValueError, match="collinear"):
        weald.LinearModelForest(**forest.get_params()).fit(X, y, treatment=np.c_[w, 1 - w])


def test_a_constant_outcome_has_no_effect():
    forest, X, y, columns = make_case("binary")
    forest.fit(X, np.full(len(y), 0.1), **columns)
    average = forest.average_treatment_effect()
    assert not np.any(forest.predict(X, return_std_error=True))
    assert average.estimate == average.std_error == forest.oob_score_ == 0


def test_rows_that_are_never_out_of_bag_are_excluded():
    forest, X, y, columns = make_case("binary", 40, 2)
    with pytest.warns(UserWarning, match="no out-of-bag effect") as caught:
        forest.fit(X, y, **columns)
    assert len(caught) == 1
    assert np.isnan(forest.scores_).any()
    assert_allclose(forest.average_treatment_effect().estimate, np.nanmean(forest.scores_))


@pytest.mark.parametrize("case", CASES)
def test_r_score_is_higher_for_the_true_effect(case):
    forest, X, y, columns = make_case(case, 1000)
    train, test = (
        {k: v[rows] for k, v in columns.items()} for rows in np.split(np.arange(1000), 2)
    )
    score = forest.fit(X[:500], y[:500], **train).score(X[500:], y[500:], **test)
    assert score > 0.2
    assert forest.fit(-X[:500], y[:500], **train).score(X[500:], y[500:], **test) < 0


def test_searches_route_the_treatment():
    forest, X, y, columns = make_case("binary")
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(forest, {"min_samples_split": [6, 300]}, cv=2).fit(X, y, **columns)
    assert search.best_params_ == {"min_samples_split": 6}


def test_cases_cover_every_forest_of_effects():
    assert {type(make_case(case)[0]).__name__ for case in CASES} == set(EFFECTS)


class RecordingBackend(TrainingBackend):
    def __init__(self):
        self.forest_types = []

    def fit_model(self, forest_type, *arguments, **inputs):
        self.forest_types.append(forest_type)
        return super().fit_model(forest_type, *arguments, **inputs)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("dose", "regression regression regression effects"),
        ("multi-arm", "classification regression effects"),
        ("instrumental", "regression regression regression effects instrumental"),
        ("survival", "regression survival survival regression causal_survival"),
    ],
)
def test_backend_fits_every_model(case, expected):
    forest, X, y, columns = make_case(case)
    forest.fit_with_backend(backend := RecordingBackend(), X, y, **columns)
    assert backend.forest_types == expected.split()
    nuisances = forest.estimate_nuisances(backend, forest.read_data(X), y, **columns)
    assert backend.forest_types == (2 * expected.split())[:-1]
    np.testing.assert_equal(nuisances, forest.nuisances_)


def test_score_validates_its_arguments_against_the_fit():
    forest, X, y, columns = make_case("multi-arm")
    score = forest.fit(X, y, **columns).score(X, y, **columns)
    assert forest.set_params(baseline=2).score(X, y, **columns) == score
    with pytest.raises(ValueError, match=r"arms \[0. 1. 2.\], as in fit; got \[0. 2. 4.\]"):
        forest.score(X, y, treatment=2 * columns["treatment"])
    with pytest.raises(ValueError, match="for 2 effects; got 2 outputs and 2 treatments"):
        forest.score(X, np.c_[y, y], **columns)
    with pytest.raises(TypeError, match="unexpected keyword argument 'yhat'"):
        forest.score(X, y, **columns, yhat=0)
