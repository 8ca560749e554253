"""Regularized forests and their selections."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn.feature_selection import SelectFromModel

import weald
from weald import RegularizedForestClassifier as Classifier
from weald import RegularizedForestRegressor as Regressor

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (300, 40))
SIGNAL = X[:, 3] + X[:, 17]
Y = SIGNAL + rng.normal(0, 0.2, 300)
CASES = pytest.mark.parametrize(("cls", "y"), [(Regressor, Y), (Classifier, SIGNAL > 0)])


def fit_forest(cls, y, table=X, n_estimators=20, **parameters):
    return cls(n_estimators, random_state=0, **parameters).fit(table, y)


@CASES
def test_selects_one_copy_of_each_relevant_column(cls, y):
    forest = fit_forest(cls, y, np.c_[X, np.exp(X)])
    selected = forest.selected_features_ % 40
    assert sorted(selected[np.isin(selected, [3, 17])]) == [3, 17]
    assert len(selected) <= 2 + 0.05 * 76  # of the irrelevant columns
    used = np.concatenate([forest.tree(index).feature for index in range(20)])
    assert_array_equal(np.flatnonzero(forest.get_support()), np.unique(used[used >= 0]))
    assert forest.describe().facts["selected"] == f"{len(selected)} of 80 columns"


def test_the_selected_copy_is_independent_of_the_column_index():
    copies = np.repeat(X[:20, :1], 5, axis=1)
    forests = [Regressor(2, random_state=seed).fit(copies, Y[:20]) for seed in range(100)]
    counts = sum(forest.get_support().astype(int) for forest in forests)
    assert counts.sum() == 100
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_new_column_must_win_by_the_factor():
    table = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10)
    y = table @ [3, 2]
    settings = {"bootstrap": False, "max_depth": 1, "max_features": None, "min_evidence": 0}
    # The gains have the ratio 4 / 9.
    for factor, expected in (0.44, [1]), (0.45, [0]):
        forest = fit_forest(Regressor, table @ [0, 1], table, 1, warm_start=True, **settings)
        forest.set_params(n_estimators=2, regularization_factor=factor).fit(table, y)
        assert forest.tree(1).feature[:1].tolist() == expected


def test_min_evidence_is_the_explained_variance_times_the_rows():
    table = np.c_[np.zeros(300), X[:, 3] > 0]
    evidence = 299 * np.corrcoef(table[:, 1], Y)[0, 1] ** 2
    for threshold in 0.999 * evidence, 1.001 * evidence:
        forest = Regressor(1, bootstrap=False, max_depth=1, warm_start=True, min_evidence=threshold)
        forest.fit(table[:, ::-1], Y).set_params(n_estimators=2).fit(table, Y)
        assert forest.get_support()[1] == (threshold < evidence)


def test_lower_factors_and_guidance_select_fewer_columns():
    def count_selected(**parameters):
        forest = fit_forest(Classifier, Y > 0, min_evidence=0, **parameters)
        assert {3, 17} <= set(forest.selected_features_)
        return len(forest.selected_features_)

    unregularized = count_selected(regularization_factor=1)
    assert count_selected(regularization_factor=0.3) < unregularized / 2
    assert count_selected(guidance=0.8) < unregularized / 2


@CASES
@pytest.mark.parametrize("guidance", [0, 0.3])
def test_threads_and_warm_starts_give_the_sequential_forest(cls, y, guidance):
    settings = {"min_evidence": 0, "guidance": guidance, "table": X[:80], "y": y[:80]}
    expected = fit_forest(cls, n_jobs=1, **settings).apply(X)
    assert_array_equal(fit_forest(cls, n_jobs=5, **settings).apply(X), expected)
    forest = fit_forest(cls, n_estimators=2, warm_start=True, **settings)
    assert_array_equal(forest.set_params(n_estimators=20).fit(X[:80], y[:80]).apply(X), expected)


def test_early_stopping_continues_the_selection():
    settings = {"min_evidence": 0, "regularization_factor": 0.5}
    stopped = fit_forest(
        Classifier, Y > 0, n_estimators=40, early_stopping=True, n_iter_no_change=5, **settings
    )
    assert len(stopped) > 10
    expected = fit_forest(Classifier, Y > 0, n_estimators=len(stopped), **settings)
    assert_array_equal(stopped.apply(X), expected.apply(X))


def test_selection_survives_saving_and_serves_select_from_model(tmp_path):
    forest = fit_forest(Regressor, Y)
    forest.save(tmp_path / "model")
    assert_array_equal(weald.load(tmp_path / "model").get_support(indices=True), [3, 17])
    selector = SelectFromModel(Regressor(20, random_state=0), threshold=1e-12)
    assert_array_equal(selector.fit_transform(X, Y), X[:, [3, 17]])


def test_selects_from_sparse_and_categorical_columns():
    table = sparse.random_array((600, 200), density=0.04, rng=0).tocsc()
    y = (table[:, [5, 50]].toarray() > 0).any(axis=1)
    assert_array_equal(fit_forest(Classifier, y, table).selected_features_, [5, 50])
    frame = pd.DataFrame(np.floor(4 * X[:, :20])).astype("category")
    frame[20] = pd.Categorical(np.arange(300))
    assert_array_equal(fit_forest(Regressor, Y, frame).selected_features_, [3, 17])


def test_factors_by_column():
    frame = pd.DataFrame(X[:, [3, 17]], columns=["a", "b"])
    forest = fit_forest(Regressor, Y, frame, regularization_factor={"a": 0})
    assert_array_equal(forest.selected_features_, [1])
    with pytest.raises(ValueError, match=r"must be in \[0, 1\], got values from 0.5 to 2"):
        fit_forest(Regressor, Y, frame, regularization_factor=[0.5, 2])


def test_a_constant_response_selects_nothing():
    assert not fit_forest(Regressor, np.ones(300), guidance=0.5).get_support().any()


def test_out_of_bag_scores_of_noise_are_at_chance_level(tmp_path):
    scores = []
    for seed in range(6):
        X, y = np.random.default_rng(seed).normal(size=(100, 500)), np.arange(100) % 2
        forest = weald.RegularizedForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
        scores.append(forest.oob_score_)
    assert np.mean(scores) < 0.56
    forest.save(tmp_path / "model")
    loaded = weald.load(tmp_path / "model")
    assert loaded.describe(X).oob_score == np.mean(loaded.oob_predict(X) == y) == scores[-1]


def test_out_of_bag_estimates_ignore_the_responses_of_the_own_cluster():
    rng = np.random.default_rng(0)
    X, y, clusters = rng.normal(size=(90, 20)), rng.normal(size=90), np.arange(90) // 3
    weights = np.arange(90) % 5
    forest = weald.RegularizedForestRegressor(30, random_state=0)
    before, after = (
        forest.fit(X, values, weights, clusters=clusters).oob_predict(X)
        for values in (y, np.where(clusters == 7, 50 * X[:, 4], y))
    )
    assert np.array_equal(before[clusters == 7], after[clusters == 7])
    assert not np.array_equal(before, after)
