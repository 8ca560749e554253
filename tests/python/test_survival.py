"""Survival forests and concordance, against their definitions."""

import numpy as np
import pytest
from forests import compute_forest_weights, load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import weald
from weald import datasets

DATA = datasets.make_survival(400, 3)
X, EVENT = DATA.X, DATA.event
TIME = np.ceil(DATA.y * 10) / 10
GRID = np.array([1.0, -1, 0.3, 0.35, np.inf, 1.0, 2.05])
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 400)


def compute_hazards(weights):
    """Return the hazard at each distinct time, and whether that time is <= each of GRID."""
    times = np.unique(TIME[EVENT])[:, None]
    at_risk = (times <= TIME) @ weights
    return ((times == TIME) & EVENT) @ weights / np.where(at_risk, at_risk, 1), times <= GRID


@pytest.mark.parametrize("method", ["kaplan_meier", "nelson_aalen"])
def test_curves_against_their_definition(method):
    forest = weald.SurvivalForest(30, method=method, random_state=0)
    forest.fit(X, TIME, WEIGHTS, event=EVENT)
    for x, weights in zip(X[:10, None], compute_forest_weights(forest, X[:10]), strict=True):
        steps, is_elapsed = compute_hazards(weights)
        product = np.where(is_elapsed, 1 - steps[:, None], 1).prod(axis=0)
        expected = product if method == "kaplan_meier" else np.exp(-steps @ is_elapsed)
        assert_allclose(forest.predict_survival(x, GRID)[0], expected, atol=1e-12)
        assert_allclose(forest.predict_cumulative_hazard(x, GRID)[0], steps @ is_elapsed)
        assert_allclose(forest.predict(x), np.cumsum(steps).sum())
    assert forest.predict_survival(X, 1.0).shape == (400,)
    assert forest.predict_survival(X).shape == (400, len(np.unique(TIME[EVENT])))


def test_leaf_hazards_averages_the_hazards_of_the_leaves():
    forest = weald.RandomSurvivalForest(5, method="leaf_hazards", random_state=0)
    forest.fit(X, TIME, event=EVENT)
    expected = np.zeros((10, len(GRID)))
    for (row, tree_index), leaf in np.ndenumerate(forest.apply(X[:10])):
        tree = forest.get_fitted_forest().model.get_tree_arrays(tree_index)
        members = slice(*tree["leaf_starts"][leaf : leaf + 2])
        steps, is_elapsed = compute_hazards(
            np.bincount(tree["members"][members], tree["masses"][members], 400)
        )
        expected[row] += steps @ is_elapsed / 5
    assert_allclose(forest.predict_cumulative_hazard(X[:10], GRID), expected)
    assert_allclose(forest.predict_survival(X[:10], GRID), np.exp(-expected))


def test_a_native_leaf_hazards_model_loads_with_its_method(tmp_path):
    forest = weald.RandomSurvivalForest(5, method="leaf_hazards", random_state=0)
    native = load_as_native(forest.fit(X, TIME, event=EVENT), tmp_path)
    assert type(native) is weald.RandomSurvivalForest
    assert native.method == "leaf_hazards"
    assert_array_equal(native.predict_survival(X, GRID), forest.predict_survival(X, GRID))


@pytest.mark.parametrize("design", ["censored", "uncensored", "discrete"])
def test_classic_forest_is_calibrated_in_the_tail(design):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4))
    rate = np.exp(0.8 * x[:, 0])
    time = rng.exponential(1 / rate)
    censoring = np.inf if design == "uncensored" else rng.exponential(3, 2000)
    if design == "discrete":
        time, censoring = np.ceil(time), np.ceil(censoring)
    forest = weald.RandomSurvivalForest(60, random_state=0)
    forest.fit(x, np.minimum(time, censoring), event=time <= censoring)
    times = np.array([1.0, 2.0, 4.0])
    expected = np.exp(-rate[:, None] * times).mean(axis=0)
    assert_allclose(forest.oob_survival(x, times).mean(axis=0), expected, atol=0.03)


@pytest.mark.parametrize("forest_class", [weald.SurvivalForest, weald.RandomSurvivalForest])
@pytest.mark.parametrize("censoring_time", [1, 2])
def test_events_at_one_time_are_split_on(forest_class, censoring_time):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    event = rng.random(2000) < np.where(x[:, 0] > 0, 0.8, 0.1)
    forest = forest_class(60, random_state=0).fit(
        x, np.where(event, 1, censoring_time), event=event
    )
    survival = forest.oob_survival(x, 1)
    means = [survival[x[:, 0] < 0].mean(), survival[x[:, 0] > 0].mean()]
    assert_allclose(means, [0.9, 0.2], atol=0.04)


def test_no_split_if_every_row_at_risk_has_its_event_at_one_time():
    forest = weald.RandomSurvivalForest(3, random_state=0).fit(X, 1 + EVENT, event=EVENT)
    assert not forest.apply(X).any()


@pytest.mark.parametrize("forest_class", [weald.SurvivalForest, weald.RandomSurvivalForest])
def test_a_group_without_events_is_separated(forest_class):
    rng = np.random.default_rng(0)
    is_immune = rng.random(1000) < 0.4
    x = np.c_[is_immune, rng.normal(size=1000)]
    time = np.where(is_immune, np.inf, rng.exponential(size=1000))
    forest = forest_class(60, random_state=0).fit(x, np.minimum(time, 2), event=time < 2)
    survival = forest.oob_survival(x, 1)
    means = [survival[is_immune].mean(), survival[~is_immune].mean()]
    assert_allclose(means, [1, np.exp(-1)], atol=0.05)


def test_root_split_maximizes_the_log_rank_score():
    x, time, event = X[:60], TIME[:60], EVENT[:60]
    forest = weald.SurvivalForest(1, honesty=False, max_samples=None, max_depth=1, balance=0.1)
    at_risk = (time[:, None] <= time).sum(axis=1)
    expected = (time[:, None] >= time) @ (event / at_risk)

    def compute_log_rank(left):
        if min(event[left].sum(), event[~left].sum()) < 0.1 * event.sum():
            return 0
        sums = expected[left].sum(), expected[~left].sum()
        return (event[left].sum() - sums[0]) ** 2 * (1 / sums[0] + 1 / sums[1])

    best = max(compute_log_rank(column <= threshold) for column in x.T for threshold in column)
    assert compute_log_rank(forest.fit(x, time, event=event).apply(x)[:, 0] == 0) == pytest.approx(
        best
    )


def test_rare_events_are_split_on():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    time = rng.exponential(100 * np.exp(-1.5 * x[:, 0]))
    time, event = np.minimum(time, 1), time < 1
    forest = weald.SurvivalForest(100, random_state=0).fit(x, time, event=event)
    assert event.mean() < 0.04
    assert weald.concordance(forest.oob_predict(x), time, event=event) > 0.75


def test_sampling_errors_cover_the_true_curve_where_it_varies_little():
    points, times = np.random.default_rng(0).uniform(0.1, 0.4, (30, 3)), np.array([0.5, 1.0])
    runs = []
    for seed in range(10):
        data = datasets.make_survival(1000, 3, random_state=seed)
        forest = weald.SurvivalForest(1000, random_state=seed).fit(data.X, data.y, event=data.event)
        runs.append(forest.predict_survival(points, times, return_std_error=True, bias_aware=False))
    values, errors = np.swapaxes(runs, 0, 1)
    is_covered = np.abs(values - data.law(points).sf(times[:, None]).T) < 1.96 * errors
    # The coverage has a standard error of 0.016 over 10 samples.
    assert is_covered.mean() > 0.92
    assert 0.8 < errors.mean() / values.std(axis=0, ddof=1).mean() < 1.5


@pytest.mark.parametrize("forest_class", [weald.SurvivalForest, weald.RandomSurvivalForest])
def test_degenerate_outcomes(forest_class):
    censored = forest_class(40).fit(X, TIME, event=np.zeros(400))
    assert_array_equal(censored.predict_survival(X, GRID), 1)
    assert censored.predict_survival(X).shape == (400, 0)
    assert np.isnan(censored.score(X, TIME, event=np.zeros(400)))
    tied = (
        forest_class(100).fit(X, np.minimum(TIME, 0.2), event=EVENT).oob_survival(X, np.sort(GRID))
    )
    assert (tied[:, 0] == 1).all()
    assert (np.diff(tied) <= 0).all()
    assert (tied >= 0).all()


def test_structured_y_works_in_model_selection():
    y = np.rec.fromarrays([EVENT, TIME], names="status,days")
    forest = weald.SurvivalForest(30, random_state=0)
    expected = forest.fit(X, TIME, event=EVENT).predict(X)
    assert_array_equal(forest.fit(X, y).predict(X), expected)
    assert_array_equal(forest.fit(X, y[["days", "status"]]).predict(X), expected)
    assert cross_val_score(forest, X, y, cv=2).min() > 0.6


@pytest.mark.parametrize(
    ("y", "event", "message"),
    [
        (TIME, None, "event is required"),
        (TIME, EVENT + 1, "event must be 0 or 1"),
        (-TIME, EVENT, "not negative, but row 0"),
        (np.rec.fromarrays([EVENT, TIME]), EVENT, "leave event out"),
        (np.rec.fromarrays([EVENT * 1, TIME]), None, "one boolean field"),
    ],
)
def test_invalid_outcomes_raise(y, event, message):
    with pytest.raises(ValueError, match=message):
        weald.SurvivalForest().fit(X, y, event=event)


@pytest.mark.parametrize("seed", range(20))
def test_concordance_against_all_pairs(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(10, 80)
    time, event, weights = (
        rng.integers(8, size=row_count),
        rng.random(row_count) < 0.7,
        rng.random(row_count),
    )
    risk = rng.integers(1 + 3 * seed, size=row_count).astype(float)
    risk[0] = np.nan
    is_comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pairs = (is_comparable * weights * weights[:, None])[1:, 1:]
    agreement = (np.sign(risk[1:, None] - risk[1:]) + 1) / 2
    expected = np.average(agreement, weights=pairs)
    assert weald.concordance(risk, time, weights, event=event) == pytest.approx(expected)
