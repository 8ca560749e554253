"""Weighted subspaces of the classic forests."""

import numpy as np
import pytest
from scipy import sparse, stats

import weald


def compute_gain_ratio(column, y):
    """Of the best split, with the missing values on either side."""
    splits = [
        np.where(np.isnan(column), missing_left, column <= threshold)
        for threshold in np.unique(column[~np.isnan(column)])
        for missing_left in (False, True)
    ]
    gain, fraction = max(
        (left.sum() * (y[left].mean() - y.mean()) ** 2 / (1 - left.mean()), left.mean())
        for left in splits
        if not left.all()
    )
    return gain / stats.entropy([fraction, 1 - fraction])


@pytest.mark.parametrize("row_count", [40, 300])
@pytest.mark.parametrize("feature_weights", [None, np.arange(1.0, 11)])
def test_candidates_follow_the_roots_of_the_gain_ratios(row_count, feature_weights):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (row_count, 10)).astype(float)
    y = X[:, 0] + 20 * (X[:, 9] > 17) + rng.normal(0, 5, row_count)
    X[rng.random(X.shape) < 0.1] = np.nan
    forest = weald.RandomForestRegressor(
        2000,
        weighted_subspace=True,
        max_features=1,
        max_depth=1,
        bootstrap=False,
        feature_weights=feature_weights,
        random_state=0,
    )
    counts = weald._core.count_splits(forest.fit(X, y).get_fitted_forest().model, 1)[0]
    weights = np.sqrt([compute_gain_ratio(column, y) for column in X.T])
    weights *= 1 if feature_weights is None else feature_weights
    assert stats.chisquare(counts, 2000 * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("cls", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
@pytest.mark.parametrize("density", [0.05, 1])
def test_few_relevant_columns_among_many_are_found_more_often(cls, density):
    X = sparse.random_array((900, 150), density=density, rng=0).toarray()
    y = X[:, :2].sum(axis=1) > np.median(X[:, :2].sum(axis=1))

    def compute_error(**parameters):
        forest = cls(15, max_features=5, random_state=0, **parameters).fit(X[:500], y[:500])
        return np.mean((forest.predict_proba(X[500:])[:, 1] - y[500:]) ** 2)

    error = compute_error(weighted_subspace=True, n_jobs=1)
    assert error < 0.85 * compute_error()
    assert error == compute_error(weighted_subspace=True, n_jobs=3)


def test_projections_are_rejected():
    forest = weald.RandomForestClassifier(weighted_subspace=True, projections="sparse")
    with pytest.raises(ValueError, match="require weighted_subspace=false"):
        forest.fit(np.eye(4), [0, 1, 0, 1])
