"""Conditional inference forests, against the test statistic by its definition."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from weald import ConditionalInferenceForestClassifier as Classifier
from weald import ConditionalInferenceForestRegressor as Regressor
from weald import RandomForestRegressor, _core

STUMP = {
    "n_estimators": 1,
    "max_depth": 1,
    "max_features": None,
    "max_samples": None,
    "min_samples_leaf": 1,
    "random_state": 0,
    "n_jobs": 1,
}


def get_root_column(forest, index=0):
    """Return a negative value if the root is a leaf."""
    return forest.tree(index).feature[0]


def transform_column(column):
    if column.dtype == "category" and not column.cat.ordered:
        return pd.get_dummies(column, dummy_na=True).to_numpy(float)
    ranks = column.rank(method="dense")
    return np.c_[ranks.fillna(ranks.mean()), ranks.isna()]


def compute_p_value(g, h, weights):
    """Strasser and Weber's quadratic form, and Pillai's F approximation of its distribution."""
    n = len(g)
    h = weights[:, None] * (h - np.average(h, axis=0, weights=weights))
    centered = g - g.mean(axis=0)
    statistic = (g.T @ h).ravel()
    covariance = np.kron(centered.T @ centered, h.T @ h / (n - 1))
    quadratic = statistic @ np.linalg.pinv(covariance, 1e-12, hermitian=True) @ statistic
    low, high = sorted(np.linalg.matrix_rank(values, 1e-8) for values in (centered, h))
    degrees, trace = (low * high, low * (n - 1 - high)), quadratic / (n - 1)
    return stats.f.sf(trace / (low - trace) * degrees[1] / degrees[0], *degrees)


def make_table(rng, n):
    is_observed = rng.random((2, n)) > 0.2
    return pd.DataFrame(
        {
            "number": rng.normal(size=n),
            "binary": rng.integers(2, size=n),
            "incomplete": np.where(is_observed[0], rng.poisson(3, n), np.nan),
            "level": pd.Categorical(np.where(is_observed[1], rng.choice([*"abcde"], n), None)),
            "ordered": pd.Categorical(rng.choice([*"cab"], n), [*"cab"], ordered=True),
        }
    )


def make_response(kind, rng, n):
    """Return the estimator class, y, and its influence function."""
    numbers, codes = rng.normal(size=(n, 3)), rng.integers(9, size=n)
    levels = np.array(["low", "medium", "high"])
    ordinal = pd.Series(pd.Categorical(levels[codes % 3], levels, ordered=True))
    return {
        "number": (Regressor, numbers[:, 0], numbers[:, :1]),
        "numbers": (Regressor, numbers * [1, 1e9, 1e-9], numbers),
        "collinear": (Regressor, numbers[:, [0, 1, 0]] * [1, 2, 3], numbers[:, :2]),
        "binary": (Classifier, codes % 2, np.eye(2)[codes % 2]),
        "3 classes": (Classifier, codes % 3, np.eye(3)[codes % 3]),
        "9 classes": (Classifier, codes, np.eye(9)[codes]),
        "ordinal": (Classifier, ordinal, codes[:, None] % 3),
        "mixed": (
            Classifier,
            pd.DataFrame({"nominal": codes // 3, "ordinal": ordinal}),
            np.c_[np.eye(3)[codes // 3], codes % 3],
        ),
    }[kind]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "kind",
    ["number", "numbers", "collinear", "binary", "3 classes", "9 classes", "ordinal", "mixed"],
)
def test_p_values_match_the_definition(kind, is_weighted):
    rng = np.random.default_rng(list(kind.encode()))
    X, weights = make_table(rng, 70), rng.uniform(0.2, 3, 70) if is_weighted else np.ones(70)
    cls, y, h = make_response(kind, rng, 70)
    expected = np.array([compute_p_value(transform_column(X[name]), h, weights) for name in X])
    assert get_root_column(cls(**STUMP).fit(X, y, weights)) == expected.argmin()
    for name, p_value in zip(X, expected, strict=True):
        for level in p_value * (1 - 1e-4), p_value + 1e-4 * min(p_value, 1 - p_value):
            forest = cls(significance_level=level, **STUMP).fit(X[[name]], y, weights)
            assert (get_root_column(forest) == 0) == (level > p_value)


def test_sparse_storage_gives_the_same_test():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((700, 100)) < 0.04, rng.integers(-3, 9, (700, 100)), 0.0)
    X[rng.random(X.shape) < 0.005] = np.nan
    columns = [transform_column(pd.Series(column)) for column in X.T]
    for y in rng.normal(size=(3, 700)):
        expected = [compute_p_value(g, y[:, None], np.ones(700)) for g in columns]
        assert get_root_column(Regressor(**STUMP).fit(X, y)) == np.argmin(expected)


@pytest.mark.parametrize("cls", [Regressor, Classifier])
def test_noise_selects_each_type_of_column_equally_often(cls):
    rng = np.random.default_rng(0)
    # A tree draws so few of the rows that the trees are nearly independent.
    n = 20_000
    X = np.c_[rng.integers(2, size=n), rng.normal(size=n), rng.integers(20, size=n)]
    y = rng.integers(2, size=n) if cls is Classifier else rng.normal(size=n)

    def compute_uniformity(estimator, tree_count):
        settings = STUMP | {"n_estimators": tree_count, "max_samples": 60}
        fitted = estimator(categorical_features=[2], **settings).fit(X, y).get_fitted_forest()
        return stats.chisquare(_core.count_splits(fitted.model, 1)[0]).pvalue

    assert compute_uniformity(cls, 2000) > 0.001
    assert compute_uniformity(partial(RandomForestRegressor, bootstrap=False), 200) < 1e-10


def test_p_values_below_the_smallest_float_are_ordered():
    rng = np.random.default_rng(0)
    y = rng.uniform(size=5000)
    levels = np.floor(20 * y)
    for noise, expected in (0.001, 0), (0.1, 1):
        X = np.c_[y + rng.normal(0, noise, 5000), levels]
        forest = Regressor(categorical_features=[1], **STUMP | {"n_estimators": 8}).fit(X, y)
        assert {get_root_column(forest, index) for index in range(8)} == {expected}


def test_significance_level_bounds_the_rate_of_splits_on_noise():
    rng = np.random.default_rng(0)
    settings = STUMP | {"n_estimators": 1000, "max_samples": 50, "significance_level": 0.1}
    forest = Regressor(**settings).fit(rng.normal(size=(20_000, 4)), rng.normal(size=20_000))
    assert 0.07 < np.mean(forest.get_fitted_forest().model.leaf_counts > 1) < 0.125


def test_a_column_without_an_admissible_threshold_yields_to_the_next():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(60) < 2, rng.normal(size=(60, 2))]
    y = 100 * X[:, 0] + 30 * X[:, 2]
    y[:2] = 1000
    assert get_root_column(Regressor(**STUMP).fit(X, y)) == 0
    assert get_root_column(Regressor(**STUMP | {"min_samples_leaf": 5}).fit(X, y)) > 0


def test_the_units_of_several_responses_do_not_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y, units = X[:, :2] + rng.normal(size=(200, 2)), [2.0**-40, 2.0**300]
    forest = Regressor(10, random_state=0)
    assert_allclose(forest.fit(X, y * units).predict(X) / units, forest.fit(X, y).predict(X))


def test_more_responses_than_rows_are_learned():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4))
    y = np.outer(X[:, 2], rng.normal(size=150)) + rng.normal(size=(120, 150))
    forest = Regressor(10, random_state=0).fit(X, y)
    assert {get_root_column(forest, index) for index in range(10)} == {2}


def test_all_forms_of_an_ordinal_response_agree():
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(150, 3)), ["low", "medium", "high"]
    y = np.array(levels)[np.digitize(X[:, 0] + rng.normal(size=150), [-0.5, 0.5])]
    scores = {"low": 0, "medium": 1, "high": 2}

    def predict(labels, **parameters):
        return Classifier(5, random_state=0, **parameters).fit(X, labels).predict_proba(X)

    expected = predict(y, class_scores=scores)
    assert not np.array_equal(predict(y), expected)
    assert_array_equal(predict(pd.Categorical(y, levels)), predict(y))
    assert_array_equal(predict(pd.Categorical(y, levels, ordered=True)), expected)
    assert_array_equal(predict(pl.Series(y, dtype=pl.Enum(levels))), expected)
    with pytest.raises(ValueError, match="no score for the label 'high'"):
        predict(y, class_scores={"low": 0})
    with pytest.raises(ValueError, match="class_scores of 'low'"):
        predict(y, class_scores=scores | {"low": np.nan})
    with pytest.raises(ValueError, match="criterion must be 'gini', got 'entropy'"):
        predict(y, class_scores=scores, criterion="entropy")
