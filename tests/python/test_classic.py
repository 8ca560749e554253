"""The classic forests, against scikit-learn's and against their own trees."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from forests import load_as_native
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import weald
from weald import RandomForestClassifier as Classifier
from weald import RandomForestRegressor as Regressor

NAMES = [f"{a}{b}" for a in ("RandomForest", "ExtraTrees") for b in ("Classifier", "Regressor")]
rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 300, 6))
Y, Y_NEW = (x[:, 0] + np.sin(2 * x[:, 1]) + rng.normal(size=300) / 2 for x in (X, X_NEW))
LABELS = np.array([9, -3, 4])[np.digitize(Y, [-0.5, 1.5])]
RARE = Y > 1.5
TABLE = pd.DataFrame(X, columns=list("abcdef"))


def get_response(name):
    return LABELS if name.endswith("Classifier") else Y


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_match_scikit_learn(name):
    actual, expected = (inspect.signature(getattr(m, name)).parameters for m in (weald, ensemble))
    for key, parameter in expected.items():
        assert (actual[key].default, actual[key].kind) == (parameter.default, parameter.kind)


@pytest.mark.parametrize("name", NAMES)
def test_accuracy_matches_scikit_learn(name):
    y, y_new = (Y > 0, Y_NEW > 0) if name.endswith("Classifier") else (Y, Y_NEW)
    actual, expected = (getattr(m, name)(random_state=0).fit(X, y) for m in (weald, ensemble))
    assert actual.score(X_NEW, y_new) == pytest.approx(expected.score(X_NEW, y_new), abs=0.05)
    assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=0.05)
    leaves = [np.mean([tree.get_n_leaves() for tree in f.estimators_]) for f in (actual, expected)]
    assert leaves[0] == pytest.approx(leaves[1], rel=0.08)


def test_pipelines_and_searches_take_a_raw_table():
    table = TABLE.assign(b=np.where(np.sin(2 * X[:, 1]) > 0, "up", "down"), c=np.nan)
    steps = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    pipeline = make_pipeline(steps, Regressor(20, random_state=0)).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, 6]}, cv=3)
    assert search.fit(table, Y).best_params_ == {"randomforestregressor__max_depth": 6}
    assert cross_val_score(Classifier(20, random_state=0), table, Y > 0).mean() > 0.75


@pytest.mark.parametrize("name", NAMES)
def test_save_and_pickle_preserve_results(name, tmp_path):
    params = {"bootstrap": True, "oob_score": True, "early_stopping": True, "importance": "sobol"}
    forest = getattr(weald, name)(40, **params).fit(TABLE, get_response(name))
    forest.save(tmp_path / "model")
    for copy in weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(copy.predict(TABLE), forest.predict(TABLE))
        assert_array_equal(copy.feature_importances_, forest.feature_importances_)
        assert copy.oob_score_ == forest.oob_score_


def test_native_model_loads_with_its_labels(tmp_path):
    forest = Classifier(5, voting="hard").fit(X, np.where(Y > 0, "yes", "no"))
    assert forest.get_fitted_forest().model.output_names == ["no", "yes"]
    loaded = load_as_native(forest, tmp_path)
    assert_array_equal(loaded.predict(X), forest.predict(X))
    assert (type(loaded), loaded.n_estimators, loaded.voting) == (Classifier, 5, "hard")


def test_labels_of_any_type_are_sorted_and_predicted():
    forest = Classifier(10, random_state=0).fit(X, LABELS)
    assert forest.classes_.tolist() == [-3, 4, 9]
    assert_allclose(forest.predict_proba(X).sum(axis=1), 1)
    assert forest.predict(X[:0]).shape == (0,)
    tied = Classifier(2, bootstrap=False).fit([[0], [0]], ["b", "a"])
    assert tied.predict([[0]]).tolist() == ["a"]
    assert Classifier(2).fit(X, ["only"] * 300).predict_proba(X[:1]).tolist() == [[1]]
    mixed = pd.DataFrame({"number": LABELS, "text": np.where(RARE, "rare", "usual")})
    forest = Classifier(30, oob_score=True, random_state=0).fit(X, mixed)
    assert np.mean(forest.predict(X) == mixed.to_numpy()) > 0.98
    assert forest.oob_decision_function_.shape == (300, 3, 2)
    assert forest.get_fitted_forest().model.output_names[-1] == "text=usual"


def test_classes_are_predicted_in_batches(monkeypatch):
    forest = Classifier(5).fit(X, LABELS)
    expected = forest.predict(X)
    monkeypatch.setattr("weald.forests.classifier_mixin._MAX_BATCH_VALUES", 100)
    assert_array_equal(forest.predict(X), expected)


def test_hard_voting_counts_the_trees():
    forest = Classifier(30, voting="hard", min_samples_leaf=15).fit(X, LABELS)
    votes = np.array([tree.predict(X) for tree in forest.estimators_])
    assert_allclose(forest.predict_proba(X), (votes[..., None] == np.arange(3)).mean(axis=0))


def test_subspaces_and_column_weights():
    def list_used_columns(forest):
        return [set(t.tree_.feature[t.tree_.feature >= 0]) for t in forest.estimators_]

    subspaces = list_used_columns(Regressor(30, max_features_per_tree=2, random_state=0).fit(X, Y))
    assert {len(columns) for columns in subspaces} == {2}
    assert set().union(*subspaces) == set(range(6))
    forest = Regressor(400, max_features=1, max_depth=1, feature_weights={"a": 0, "c": 6})
    roots = [
        min(columns)
        for columns in list_used_columns(forest.set_params(random_state=0).fit(TABLE, Y))
    ]
    assert 0 not in roots
    assert np.mean(np.equal(roots, 2)) == pytest.approx(0.6, abs=0.09)


def test_class_balancing_equalizes_each_tree():
    forest = Classifier(5, balanced_sampling=True).fit(X, RARE)
    for rows in forest.estimators_samples_:
        assert np.bincount(RARE[rows]).tolist() == [RARE.sum()] * 2
    forest = Classifier(5, class_weight="balanced_subsample").fit(X, RARE)
    assert_allclose([tree.tree_.value[0, 0] for tree in forest.estimators_], 0.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("max_samples", "weights"),
    [(None, None), (50, None), (0.25, None), (1.5, None), (0.5, 1 + RARE)],
)
def test_draws_as_many_rows_as_scikit_learn(max_samples, weights):
    actual, expected = (
        library.RandomForestRegressor(1, max_samples=max_samples).fit(X, Y, sample_weight=weights)
        for library in (weald, ensemble)
    )
    assert len(actual.estimators_samples_[0]) == len(expected.estimators_samples_[0])


def test_fraction_of_a_tiny_total_weight_warns():
    with pytest.warns(UserWarning, match="total sample weight"):
        Regressor(1, max_samples=0.5).fit(X, Y, sample_weight=np.full(300, 1 / 300))


def test_clusters_are_drawn_whole():
    clusters = np.arange(300) // 10
    forest = Regressor(3, bootstrap=False, max_samples=0.5).fit(X, Y, clusters=clusters)
    for rows in forest.estimators_samples_:
        assert np.bincount(np.bincount(clusters[rows], minlength=30))[[0, 10]].tolist() == [15, 15]


@pytest.mark.parametrize("name", NAMES)
def test_monotonic_constraints_hold(name):
    is_classifier = name.endswith("Classifier")
    forest = getattr(weald, name)(10, monotonic_cst=pd.Series({"b": -1, "a": 1}))
    forest.fit(TABLE, Y > 0 if is_classifier else Y)
    predict = (lambda x: forest.predict_proba(x)[:, 1]) if is_classifier else forest.predict
    increase = predict(TABLE.assign(a=TABLE.a + 0.3, b=TABLE.b - 0.3)) - predict(TABLE)
    assert increase.min() >= -1e-12
    assert increase.mean() > 0.02


def test_distribution_has_meinshausen_weights():
    forest = Regressor(8, min_samples_leaf=5).fit(X, Y)
    expected = np.zeros((300, 300))
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        same_leaf = (tree.apply(X_NEW)[:, None] == tree.apply(X)) * np.bincount(rows, minlength=300)
        expected += same_leaf / same_leaf.sum(axis=1, keepdims=True) / 8
    distribution = forest.predict_distribution(X_NEW)
    assert_allclose(distribution.weights.toarray(), expected)
    assert_allclose(distribution.mean(), forest.predict(X_NEW))


def predict_oob_by_tree(forest, method):
    predictions = np.array([getattr(tree, method)(X) for tree in forest.estimators_])
    for prediction, rows in zip(predictions, forest.estimators_samples_, strict=True):
        prediction[rows] = np.nan
    return np.ma.masked_invalid(predictions)


def test_oob_regression():
    forest = Regressor(40, oob_score=True, random_state=0).fit(X, Y)
    predictions = predict_oob_by_tree(forest, "predict")
    assert_allclose(forest.oob_prediction_, predictions.mean(axis=0))
    assert_array_equal(forest.oob_predict(X), forest.oob_prediction_)
    assert forest.oob_score_ == pytest.approx(metrics.r2_score(Y, forest.oob_prediction_))
    errors = [np.mean((predictions[:count].mean(axis=0) - Y) ** 2) for count in range(1, 41)]
    assert_allclose(forest.oob_error_curve(X).error, errors)
    forest.set_params(oob_score=metrics.max_error).fit(X, Y)
    assert forest.oob_score_ == np.abs(Y - forest.oob_prediction_).max()
    with pytest.raises(ValueError, match="not the table"):
        forest.oob_error_curve(X_NEW)


def test_oob_classification():
    forest = Classifier(40, oob_score=True, random_state=0).fit(X, LABELS)
    probabilities = predict_oob_by_tree(forest, "predict_proba").mean(axis=0)
    assert_allclose(forest.oob_decision_function_, probabilities)
    assert forest.oob_score_ == np.mean(forest.oob_predict(X) == LABELS)
    curve = forest.oob_error_curve(X)
    assert curve.error[-1] == pytest.approx(1 - forest.oob_score_)
    assert_array_equal(curve.plot(Figure().subplots()).lines[0].get_ydata(), curve.error)


def test_rows_never_out_of_bag_are_excluded_from_the_score():
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        forest = Regressor(2, oob_score=True).fit(X, Y)
    assert len(caught) == 1
    is_scored = ~np.isnan(forest.oob_prediction_)
    expected = metrics.r2_score(Y[is_scored], forest.oob_prediction_[is_scored])
    assert forest.oob_score_ == pytest.approx(expected)
    with pytest.warns(UserWarning, match="never out of bag"):
        assert pd.isna(Classifier(2).fit(X, RARE).oob_predict(X)).any()


def test_rows_of_zero_weight_are_ignored():
    kept = np.arange(300) % 3 > 0
    forest = Regressor(40, oob_score=True, importance="sobol", random_state=0)
    reduced = pickle.loads(pickle.dumps(forest.fit(X[kept], Y[kept])))
    forest.fit(X, np.where(kept, Y, 1e30), sample_weight=kept)
    assert forest.oob_score_ == pytest.approx(reduced.oob_score_)
    assert_allclose(forest.feature_importances_, reduced.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_scores_and_stopping_are_scale_invariant(scale):
    forest = Regressor(300, oob_score=True, early_stopping=True, tol=0.03, random_state=0)
    results = [(forest.fit(X, y).oob_score_, forest.n_estimators_) for y in (Y, Y * scale)]
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_early_stopping_stops_at_the_first_converged_tree_count(name):
    cls, y = getattr(weald, name), get_response(name)
    params = {"early_stopping": True, "n_iter_no_change": 20, "tol": 0.01, "random_state": 0}
    forest = cls(2000, **params).fit(X, y)
    errors = forest.oob_curve_.error
    windows = np.lib.stride_tricks.sliding_window_view(errors, 21)
    assert np.flatnonzero(np.ptp(windows, axis=1) <= 0.01 * errors[20:]).tolist() == [
        forest.n_estimators_ - 21
    ]
    plain = cls(forest.n_estimators_, random_state=0).fit(X, y)
    assert_array_equal(forest.apply(X), plain.apply(X))
    warm = cls(15, warm_start=True, **params).fit(X, y).set_params(n_estimators=2000).fit(X, y)
    assert_array_equal(warm.oob_curve_.error, errors)


@pytest.mark.parametrize("seed", [int, np.random.RandomState])
@pytest.mark.parametrize("name", NAMES)
def test_warm_start_equals_one_long_fit(name, seed):
    cls, y = getattr(weald, name), get_response(name)
    expected = cls(40, bootstrap=True, oob_score=True, random_state=seed(1)).fit(X, y)
    warm = cls(7, bootstrap=True, warm_start=True, random_state=seed(1)).fit(X, y)
    warm.set_params(n_estimators=40, oob_score=True).fit(X, y)
    assert_array_equal(warm.apply(X_NEW), expected.apply(X_NEW))
    assert warm.oob_score_ == expected.oob_score_
    assert not hasattr(warm.set_params(n_estimators=41, oob_score=False).fit(X, y), "oob_score_")


def test_merge_keeps_the_labels_and_drops_the_summaries():
    parameters = {"oob_score": True, "early_stopping": True, "importance": "permutation"}
    forests = [Classifier(30, random_state=seed, **parameters).fit(X, LABELS) for seed in (1, 2)]
    merged = weald.merge(forests)
    assert merged.classes_.tolist() == [-3, 4, 9]
    for name in "oob_score_", "oob_decision_function_", "oob_curve_":
        assert hasattr(forests[0], name)
        assert not hasattr(merged, name)
    assert (merged.n_estimators, merged.importance) == (60, "impurity")
    assert merged.feature_importances_.sum() == pytest.approx(1)


def test_warm_start_on_other_data():
    forest = Classifier(5, warm_start=True).fit(X, Y > 0)
    first = forest.predict_proba(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, Y > 0)
    with pytest.raises(ValueError, match="at least the 5 trees"):
        forest.set_params(n_estimators=4).fit(X, Y > 0)
    with pytest.raises(ValueError, match="same classes"):
        forest.set_params(n_estimators=9).fit(X, LABELS)
    assert_array_equal(forest.predict_proba(X), first)
    forest.fit(X_NEW, Y_NEW > 0)
    assert len(forest.estimators_) == 9
    assert_allclose(np.mean([t.predict_proba(X) for t in forest.estimators_[:5]], axis=0), first)


@pytest.mark.parametrize(
    ("forest", "y", "message"),
    [
        (Regressor(ccp_alpha=-0.1), Y, "ccp_alpha"),
        (Regressor(criterion="poisson"), Y, "not be negative, but row"),
        (Regressor(criterion="poisson"), 0 * Y, "0 in all"),
        (Regressor(criterion="gamma"), RARE, "be positive, but row"),
        (Regressor(tweedie_power=2), Y, "needs criterion"),
        (Regressor(monotonic_cst=[1]), Y, "6 columns"),
        (Regressor(monotonic_cst=[2] * 6), Y, "only -1, 0 and 1"),
        (Regressor(monotonic_cst={"z": 1}), Y, "'z'"),
        (Regressor(monotonic_cst=[1] * 6), np.c_[Y, Y], "one response"),
        (Regressor(feature_weights=[0] * 6), Y, "all zero"),
        (Regressor(bootstrap=False, max_samples=301), Y, "Only bootstrap"),
        (Regressor(bootstrap=False, oob_score=True), Y, "oob_score=True needs"),
        (Regressor(bootstrap=False, early_stopping=True), Y, "early_stopping=True needs"),
        (Classifier(monotonic_cst=[1] * 6), LABELS, "two classes"),
        (Classifier(class_weight={"9": 2}), LABELS, "not in y"),
        (Classifier(class_weight={9: -1}), LABELS, "class_weight of 9"),
        (Classifier(class_weight={0: 1}), np.c_[RARE, RARE], "one dict for each"),
        (Classifier(balanced_sampling=True, bootstrap=False), LABELS, "needs bootstrap"),
        (Classifier(), Y, "continuous"),
    ],
)
def test_invalid_settings_raise(forest, y, message):
    with pytest.raises(ValueError, match=message):
        forest.fit(X, y)


def test_genotypes_are_not_copied():
    genotypes = rng.integers(0, 3, (500, 20_000), dtype=np.int8)
    tracemalloc.start()
    forest = Classifier(2, max_features=None, max_depth=1).fit(genotypes, genotypes[:, 7] > 0)
    assert_array_equal(forest.predict(genotypes), genotypes[:, 7] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < genotypes.nbytes / 4
