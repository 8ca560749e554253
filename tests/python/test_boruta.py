"""BorutaSelector, on designs whose relevant columns are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import weald
from weald._data.training_data import TrainingData
from weald.selection._shadows import draw_donor_rows

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 4))
NOISE = rng.normal(size=200) / 3
TREATMENT = rng.integers(2, size=200)
Y = X[:, 0] + X[:, 1] + NOISE
SMALL_SELECTOR = weald.BorutaSelector(weald.RandomForestRegressor(8), max_iter=4, alpha=0.5)


def fit_selector(table, y, estimator=None, **arguments):
    return weald.BorutaSelector(estimator, 0, max_iter=8, alpha=0.05, n_jobs=1).fit(
        table, y, **arguments
    )


def select_columns(*arguments, **keywords):
    return fit_selector(*arguments, **keywords).get_support(indices=True).tolist()


def test_friedman_with_25_noise_columns():
    table, y = make_friedman1(400, 30, noise=1, random_state=100)
    selector = weald.BorutaSelector(random_state=0).fit(table, y)
    assert selector.support_[:5].all()
    assert selector.support_[5:].sum() <= 1
    assert set(selector.importance_.argsort()[:5]) == set(range(5))


def test_noise_selects_nothing():
    selector = fit_selector(X, NOISE)
    with pytest.warns(UserWarning, match="No features were selected"):
        assert selector.transform(X).shape == (200, 0)


@pytest.mark.parametrize(
    ("y", "arguments"),
    [
        (Y * 1e200, {}),
        (np.round(Y * 1000).astype(int), {}),
        (np.where(Y > 0, "high", "low"), {}),
        (np.c_[X[:, 0] + NOISE, 1e9 * X[:, 1]], {}),
        (np.exp(Y), {"event": np.arange(200) % 5 > 0}),
        # The first 50 rows depend on another column.
        (np.r_[9 * X[:50, 2], Y[50:]], {"sample_weight": np.arange(200) >= 50}),
    ],
    ids=["huge", "integers", "labels", "outputs", "survival", "weights"],
)
def test_default_forest_follows_the_response(y, arguments):
    assert select_columns(X, y, **arguments) == [0, 1]


def test_treatment_selects_the_effect_modifier_and_not_the_prognostic_column():
    y = X[:, 1] + 3 * X[:, 0] * (TREATMENT - 0.5) + NOISE
    assert select_columns(X, y, treatment=TREATMENT) == [0]


@pytest.mark.parametrize(
    "estimator",
    [
        weald.ExtraTreesRegressor(30),
        weald.LocalLinearForest(30, linear_features=[3]),
        weald.RandomForestRegressor(30, monotonic_cst=[1, 1, 0, 0], warm_start=True),
        weald.TunedForest(weald.RegressionForest(40), tune=["honesty"]),
    ],
)
def test_given_estimator_is_used_and_not_modified(estimator):
    before = repr(estimator)
    assert select_columns(X, Y, estimator) == [0, 1]
    assert repr(estimator) == before
    assert not estimator.__sklearn_is_fitted__()


def test_distributional_forest_selects_a_column_of_the_spread():
    y = NOISE * np.where(X[:, 2] > 0, 6, 1)
    assert select_columns(X, y, weald.DistributionalForest(50)) == [2]


def test_columns_of_clusters_are_not_selected_by_chance():
    generator = np.random.default_rng(1)
    clusters = generator.integers(25, size=200)
    table = np.c_[X[:, 0], generator.normal(size=(25, 5))[clusters]]
    y = X[:, 0] + generator.normal(size=25)[clusters] + NOISE
    assert select_columns(table, y, clusters=clusters) == [0]
    assert len(select_columns(table, y)) > 2


def test_each_cluster_copies_the_kept_rows_of_one_other_cluster():
    clusters, weights = rng.integers(50, size=200), np.arange(200) % 4
    donors = draw_donor_rows(TrainingData.read(X, weights, clusters), rng)[weights > 0]
    pairs = set(zip(clusters[weights > 0], clusters[donors], strict=True))
    assert weights[donors].all()
    assert len(dict(pairs)) == len(set(clusters[donors])) == len(pairs)
    assert all(cluster != donor for cluster, donor in pairs)


def test_raw_tables_keep_their_type_and_dtypes():
    table = pd.DataFrame(
        {
            "id": [f"row {index}" for index in range(200)],
            "kind": pd.Categorical(np.where(X[:, 0] > 0, "a", "b")),
            "noise": X[:, 2],
            "^count.*$": pd.array([None if value > 0 else 1 for value in X[:, 1]], "Int8"),
        },
        index=np.arange(200)[::-1] // 2,
    )
    selector = fit_selector(table, Y)
    expected = ["kind", "^count.*$"]
    assert selector.get_feature_names_out().tolist() == expected
    pd.testing.assert_frame_equal(selector.transform(table), table[expected])
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    assert selector.transform(arrow).equals(arrow.select(expected))
    assert selector.transform(pl.from_arrow(arrow)).equals(pl.from_arrow(arrow.select(expected)))
    assert b"weald.selection" not in pickle.dumps(selector)
    with pytest.raises(ValueError, match="same order"):
        selector.transform(table.iloc[:, ::-1])
    pipeline = make_pipeline(selector, weald.RandomForestRegressor(10, random_state=0))
    assert pipeline.set_output(transform="pandas").fit(table, Y).score(table, Y) > 0.5


def test_sparse_input_and_threads_do_not_change_the_result():
    table = np.where(X > 0, X, 0)
    expected = fit_selector(table, Y)
    actual = clone(expected).set_params(n_jobs=2).fit(sparse.csr_array(table), Y)
    assert_array_equal(actual.importance_.values, expected.importance_.values)
    assert_array_equal(actual.transform(sparse.csr_array(table)).toarray(), table[:, :2])


def test_too_few_rounds_leave_columns_tentative():
    selector = weald.BorutaSelector(max_iter=3).fit(X, Y)
    assert selector.tentative_.all()
    assert not selector.support_.any()


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (RandomForestRegressor(), {}, "estimator of BorutaSelector must be a forest of weald"),
        (weald.HedgedForestRegressor(5), {}, "BorutaSelector is not available for this Hedged"),
        (weald.RegressionForest(), {"event": TREATMENT}, "RegressionForest.fit: .* 'event'"),
        (None, {"event": TREATMENT, "treatment": TREATMENT}, "needs a horizon"),
    ],
)
def test_invalid_arguments(estimator, arguments, message):
    with pytest.raises(TypeError, match=message):
        fit_selector(X, Y, estimator, **arguments)


@pytest.mark.filterwarnings("ignore::UserWarning")
@estimator_checks.parametrize_with_checks([SMALL_SELECTOR])
def test_selector_passes_check(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_selector_passes_check_of_frames(check):
    check("BorutaSelector", SMALL_SELECTOR)
