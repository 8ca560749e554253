"""Edge cases of responses, weights, labels and sizes, in every forest to which they apply."""

import pickle

import numpy as np
import pytest
from forests import (
    ALL,
    CLASSIFIERS,
    EFFECTS,
    REGRESSORS,
    SURVIVAL,
    WITH_ERRORS,
    find_forests,
    fit_forest,
    get_fit_arguments,
    make_forest,
    make_response,
    make_treatment,
    parametrize_forests,
    predict_matrix,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import get_tags

import weald
from weald._model.capabilities import Capability

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = np.random.default_rng(1).uniform(size=(240, 3))
Y = make_response(X[:, 0])
CENSORED = [name for name in ALL if "event" in get_fit_arguments(name)]
COMPOSITE = [name for name in ALL if name not in find_forests(Capability.WEIGHTS)]


@parametrize_forests(REGRESSORS + [name for name in EFFECTS if name not in CENSORED])
def test_constant_response(name):
    for value in 0, 1, 0.1:
        forest = fit_forest(name, X, np.full(240, float(value)))
        rounding = 1e-15 if name == "BoostedForest" else 0  # It sums fractions of the value.
        assert_allclose(predict_matrix(forest, X), 0 if name in EFFECTS else value, rtol=rounding)
        assert not forest.apply(X).any()
        assert not forest.describe(X).importance.values.any()
        if name in WITH_ERRORS:
            assert not forest.predict(X, return_std_error=True)[1].any()


@parametrize_forests([name for name in WITH_ERRORS if name not in CLASSIFIERS])
def test_nearly_constant_response(name):
    y = np.full(240, 3.0)
    y[:3] = 1, 2, 5
    assert np.isfinite(
        fit_forest(name, X, y, n_estimators=100).predict(X, return_std_error=True)
    ).all()


@parametrize_forests(
    [name for name in REGRESSORS if get_tags(make_forest(name)).target_tags.multi_output]
)
def test_one_constant_output(name):
    actual = fit_forest(name, X, np.c_[np.full(240, 7.1), Y]).predict(X)
    assert_array_equal(actual[:, 0], 7.1)
    assert np.corrcoef(actual[:, 1], X[:, 0])[0, 1] > 0.7


@parametrize_forests(find_forests(Capability.DISTRIBUTION | Capability.WEIGHTS))
def test_tied_response(name):
    y = np.where(X[:, 0] > 0.8, Y, 0)
    for rows in slice(None), np.argsort(-y):
        forest = fit_forest(name, X[rows], y[rows], n_estimators=50)
        medians = forest.predict_distribution([[0.3, 0.5, 0.5], [0.95, 0.5, 0.5]]).quantile(0.5)
        assert medians[0] == 0
        assert medians[1] > 2


@parametrize_forests(ALL)
def test_powers_of_two_give_the_same_trees(name):
    weights = 1 + X[:, 1]
    expected = fit_forest(name, X, Y, weights)
    for scale in 2.0**-600, 2.0**600:
        y_scale = 1 if name in CLASSIFIERS else scale
        horizon = {"horizon": 4.5 * scale} if name == "CausalSurvivalForest" else {}
        forest = fit_forest(name, X * scale, Y * y_scale, weights / scale, **horizon)
        assert_array_equal(forest.apply(X * scale), expected.apply(X))
        factor = 1 if name in SURVIVAL else y_scale
        assert_allclose(
            predict_matrix(forest, X * scale) / factor, predict_matrix(expected, X), rtol=1e-9
        )


@parametrize_forests([name for name in ALL if name not in CLASSIFIERS])
def test_responses_near_the_largest_float_give_a_correct_result_or_an_error(name):
    y, scale = Y / 4 if name in CENSORED else (Y - 3.5) / 1.5, 2.0**1023
    if name in [*COMPOSITE, *EFFECTS, "TunedForest"]:
        horizon = {"horizon": scale} if name == "CausalSurvivalForest" else {}
        with pytest.raises(ValueError, match="Divide y by a power of ten"):
            fit_forest(name, X, y * scale, **horizon)
    else:
        actual = predict_matrix(fit_forest(name, X, y * scale), X) / (
            1 if name in SURVIVAL else scale
        )
        assert_allclose(actual, predict_matrix(fit_forest(name, X, y), X), rtol=1e-9)


@parametrize_forests([name for name in ALL if name not in [*CLASSIFIERS, "CausalSurvivalForest"]])
def test_response_offset_keeps_the_accuracy(name):
    y = np.round(Y * 1024) / 1024
    actual = predict_matrix(fit_forest(name, X, y + 1e9), X) - (1e9 if name in REGRESSORS else 0)
    expected = predict_matrix(fit_forest(name, X, y), X)
    assert np.abs(actual - expected).mean() < 0.15 * expected.std()


@parametrize_forests(ALL)
def test_error_for_an_invalid_value_names_the_argument_and_the_row(name):
    def replace_tail(values, value):
        return np.where(np.arange(240) >= 17, value, values)

    for value in np.nan, np.inf:
        with pytest.raises(ValueError, match=r"^y .* row 17"):
            fit_forest(name, X, replace_tail(Y, value))
        if name in EFFECTS:
            with pytest.raises(ValueError, match=r"^treatment .* row 17"):
                fit_forest(
                    name, X, Y, columns={"treatment": replace_tail(make_treatment(240), value)}
                )
    for value in np.nan, np.inf, -1:
        with pytest.raises(ValueError, match=r"^sample_weight .* row 17"):
            fit_forest(name, X, Y, replace_tail(1, value))


@parametrize_forests(ALL)
def test_rows_of_zero_weight_are_ignored(name):
    for count in 120, *([4] if name not in [*EFFECTS, "TunedForest"] else []):
        kept = np.arange(240) < count
        padded = fit_forest(name, X, np.where(kept, Y, 1e300), kept)
        assert_allclose(
            predict_matrix(padded, X),
            predict_matrix(fit_forest(name, X[kept], Y[kept]), X),
            rtol=1e-9,
        )
    with pytest.raises(ValueError, match="sample_weight is zero in every row"):
        fit_forest(name, X, Y, np.zeros(240))


@parametrize_forests(
    ["RandomForestRegressor", "RegressionForest", "SurvivalForest", "LocalLinearForest"]
)
def test_a_row_of_zero_weight_is_not_scored_but_stays_in_its_cluster(name):
    kept, clusters = np.arange(240) < 160, np.arange(240) % 40
    table = np.where(kept[:, None], X, X[clusters])
    padded = fit_forest(name, table, Y, kept, columns={"clusters": clusters})
    plain = fit_forest(name, X[kept], Y[kept], columns={"clusters": clusters[kept]})
    assert_allclose(padded.describe(table).oob_score, plain.describe(X[kept]).oob_score, rtol=1e-3)
    assert_array_equal(padded.oob_predict(table)[160:200], padded.oob_predict(table)[:40])


@parametrize_forests([name for name in ALL if name not in ("HedgedForestRegressor", "TunedForest")])
def test_rows_that_are_never_out_of_bag(name):
    parameters = {"ci_group_size": 1} if name in WITH_ERRORS else {}
    if make_forest(name).max_samples is None:
        parameters["bootstrap"] = True
    forest = fit_forest(name, X[:120], Y[:120], n_estimators=2, **parameters)
    is_always_in_bag = ~forest.get_fitted_forest().model.oob_mask
    predict = forest.oob_predict_proba if name in CLASSIFIERS else forest.oob_predict
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        missing = np.isnan(predict(X[:120]).reshape(120, -1)).all(axis=1)
    assert len(caught) == 1
    assert missing[is_always_in_bag].all()
    assert is_always_in_bag.any()
    assert np.isfinite(forest.describe(X[:120]).oob_score)


@parametrize_forests(CLASSIFIERS)
def test_labels(name):
    thirds = np.digitize(X[:, 0], [0.33, 0.66])
    for labels in [9, -3, 4], ["b", "Ä", "a"], [True, False, True], ["one"] * 3:
        y = np.array(labels)[thirds]
        forest = fit_forest(name, X, y)
        probabilities = forest.predict_proba(X)
        assert_array_equal(forest.classes_, np.unique(labels))
        assert_allclose(probabilities.sum(axis=1), 1)
        assert (forest.classes_[probabilities.argmax(axis=1)] == y).mean() > 0.9
    assert fit_forest(name, X, np.arange(240) == 5).predict_proba(X).shape == (240, 2)
    all_rows = {"bootstrap": False, "max_samples": None} | (
        {"honesty": False} if name in WITH_ERRORS else {}
    )
    assert fit_forest(name, np.zeros((4, 1)), list("baab"), **all_rows).predict([[0]]) == "a"


@parametrize_forests(ALL)
def test_trees_without_a_valid_split(name):
    unsplit = [
        fit_forest(name, np.ones((240, 2)), Y),
        fit_forest(name, X[:, :2], Y, min_samples_leaf=1000),
    ]
    for forest in unsplit:
        assert not forest.apply(X[:, :2]).any()
        assert np.isfinite(predict_matrix(forest, X[:, :2])).all()
    if name in REGRESSORS:
        assert_allclose(predict_matrix(unsplit[0], [[1, 1]]), np.mean(Y), rtol=0.1)
    assert fit_forest(name, X, Y, max_depth=1).get_fitted_forest().model.leaf_counts.max() == 2


@parametrize_forests(ALL)
@pytest.mark.parametrize(("row_count", "fraction"), [(1, 0.5), (2, 0.5), (3, 0.5), (240, 0.001)])
def test_tiny_samples_give_finite_predictions_or_an_error(name, row_count, fraction):
    try:
        actual = predict_matrix(
            fit_forest(name, X[:row_count], Y[:row_count], max_samples=fraction), X
        )
    except ValueError as error:
        actual = str(error)
    if isinstance(actual, str):
        assert any(word in actual for word in ("sample", "row"))
    else:
        assert np.isfinite(actual).all()


@parametrize_forests(ALL)
def test_fewer_trees_than_threads(name):
    for count in (7,) if name in ("HedgedForestRegressor", "ResidualForest") else (1, 3, 7):
        actual = predict_matrix(fit_forest(name, X, Y, n_estimators=count, n_jobs=8), X)
        assert_array_equal(actual, predict_matrix(fit_forest(name, X, Y, n_estimators=count), X))


@parametrize_forests(WITH_ERRORS)
def test_intervals_from_few_trees(name):
    forest = fit_forest(name, X, Y, n_estimators=50)
    with pytest.warns(UserWarning, match="rough"):
        assert np.isfinite(weald.confidence_interval(forest, X[:20]).std_error).all()
    with pytest.raises(ValueError, match="n_estimators of at least 100"):
        weald.confidence_interval(fit_forest(name, X, Y, n_estimators=7), X)


@parametrize_forests(["RandomForestRegressor", "RegressionForest"])
def test_deep_trees(name, tmp_path):
    x = np.arange(1000.0)
    y = np.ldexp(1.0, 2 * np.arange(1000) - 1000)
    all_rows = {"bootstrap": False, "max_samples": None, "min_samples_split": 2, "n_estimators": 1}
    if name == "RegressionForest":
        all_rows |= {"honesty": False, "balance": 0}
    forest = fit_forest(name, x[:, None], y, **all_rows)
    forest.save(tmp_path / "model")
    assert forest.tree(0).max_depth > 200
    for other in weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_allclose(other.predict(x[700:, None]), y[700:])


@parametrize_forests(EFFECTS)
def test_unidentified_effects_raise_or_warn(name):
    with pytest.raises(ValueError, match=r"treatment|instrument"):
        fit_forest(name, X, Y, columns={"treatment": np.zeros(240)})
    with pytest.warns(weald.OverlapWarning):
        fit_forest(name, X, Y, columns={"treatment": X[:, 0] > 0.5})
    with pytest.raises(ValueError, match="more cluster"):
        fit_forest(name, X, Y, columns={"clusters": np.zeros(240)})


@parametrize_forests(SURVIVAL)
def test_survival_curves_are_non_increasing_probabilities(name):
    times = [-np.inf, -1, 0, 1, 2, 2.5, 3, 6, 1e9, np.inf]
    for y, event in (np.round(Y), np.arange(240) % 3 > 0), (Y, np.zeros(240)):
        curves = fit_forest(name, X, y, columns={"event": event}).predict_survival(X, times)
        assert_array_equal(curves[:, :3], 1)
        assert (np.diff(curves) <= 0).all()
        assert curves.min() >= 0
        assert (curves.min() < 1) == event.any()
