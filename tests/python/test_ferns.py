"""Random ferns, against a direct computation from their splits and their bags."""

import numpy as np
import pandas as pd
import pytest
from forests import iter_trees, load_as_native
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn.metrics import log_loss, recall_score

import weald

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
LABELS = np.digitize(X[:, 0] + X[:, 1] / 2 + RNG.normal(size=300) / 2, [0, 1.2])


def fit_ferns(x=X, y=LABELS, sample_weight=None, n_estimators=30, clusters=None, **parameters):
    ferns = weald.RandomFernsClassifier(n_estimators, random_state=0, **parameters)
    return ferns.fit(x, y, sample_weight, clusters=clusters)


def compute_leaf_scores(ferns, index, weights, balances_bag=False):
    """Return nodes × classes balanced log frequencies, and which nodes have drawn rows."""
    in_bag = ferns.get_fitted_forest().model.get_in_bag_mask(index)
    totals = np.bincount(LABELS, weights * in_bag if balances_bag else weights)
    balanced = weights / totals[LABELS] * totals.sum() / weights.mean() / 3
    counts = np.zeros((2**ferns.max_depth, 3))
    np.add.at(counts, (ferns.apply(X)[in_bag, index], LABELS[in_bag]), balanced[in_bag])
    return np.log(3 * (1 + counts) / (3 + counts.sum(axis=1, keepdims=True))), counts.any(axis=1)


def make_logistic_sample(row_count, intercept):
    x = RNG.normal(size=(row_count, 6))
    probabilities = special.expit(intercept + 1.5 * x[:, 0] - x[:, 1])
    return x, RNG.random(row_count) < probabilities, probabilities


def test_all_nodes_of_one_depth_have_the_same_split():
    for tree in iter_trees(fit_ferns()):
        splits = tree.children_left >= 0
        tests = zip(tree.depth[splits], tree.feature[splits], tree.threshold[splits], strict=True)
        assert sorted(depth for depth, _, _ in set(tests)) == [0, 1, 2, 3, 4]
        assert_array_equal(tree.n_node_samples, tree.weighted_n_node_samples)


@pytest.mark.parametrize(
    "weights", [np.ones(300), RNG.uniform(0.1, 3, 300)], ids=["equal", "unequal"]
)
def test_probabilities_are_a_softmax_of_the_balanced_log_frequencies(weights):
    ferns = fit_ferns(sample_weight=weights, bootstrap=False, max_samples=0.6)
    leaves, model = ferns.apply(X), ferns.get_fitted_forest().model
    pairs = [compute_leaf_scores(ferns, index, weights) for index in range(30)]
    scores = np.array([pair[0][column] for pair, column in zip(pairs, leaves.T, strict=True)])
    is_used = np.array([pair[1][column] for pair, column in zip(pairs, leaves.T, strict=True)])
    is_oob = ~np.array([model.get_in_bag_mask(index) for index in range(30)])
    for actual, mask in (
        (ferns.predict_proba(X), is_used),
        (ferns.oob_predict_proba(X), is_used & is_oob),
    ):
        means = (scores * mask[:, :, None]).sum(axis=0) / mask.sum(axis=0)[:, None]
        logits = model.parameters["score_scale"] * means + model.parameters["intercepts"]
        assert_allclose(actual, special.softmax(logits, axis=1), atol=1e-5)


def test_importance_is_the_mean_score_loss_over_all_donor_rows():
    weights = RNG.uniform(0.1, 3, 300)
    ferns = fit_ferns(sample_weight=weights, n_estimators=4, bootstrap=False, max_samples=0.8)
    losses = [[] for _ in range(4)]
    for index, tree in enumerate(iter_trees(ferns)):
        scores, _ = compute_leaf_scores(ferns, index, weights, balances_bag=True)
        rows = np.flatnonzero(~ferns.get_fitted_forest().model.get_in_bag_mask(index))
        own, donors = np.repeat(rows, len(rows)), np.tile(rows, len(rows))
        for column in set(tree.feature) - {-2}:
            permuted = np.where(np.arange(4) == column, X[donors], X[own])
            before, after = (
                scores[ferns.apply(x)[:, index], LABELS[own]] for x in (X[own], permuted)
            )
            losses[column].append(
                np.average(before - after, weights=weights[own] * weights[donors])
            )
    assert_allclose(ferns.oob_importance_.values, list(map(np.mean, losses)), atol=1e-5)
    assert_allclose(
        ferns.oob_importance_.std_error, [stats.sem(x, ddof=0) for x in losses], atol=1e-5
    )


def test_the_default_sample_has_poisson_counts_and_matching_bags():
    # Each row is a class, so the root's weights are the rows' counts.
    ferns = fit_ferns(X[:203], np.arange(203), n_estimators=200, max_depth=1)
    counts = np.array([t.value[0, 0] * t.weighted_n_node_samples[0] for t in iter_trees(ferns)])
    model = ferns.get_fitted_forest().model
    assert_array_equal(counts > 0, [model.get_in_bag_mask(index) for index in range(200)])
    frequencies = np.bincount(counts.round().astype(int).ravel()) / counts.size
    assert_allclose(frequencies[:5], stats.poisson.pmf(range(5), 1), atol=0.012)


@pytest.mark.parametrize("form", ["frame", "sparse"])
def test_leaves_count_the_rows_that_reach_them(form):
    table = pd.DataFrame(
        {
            "gaps": np.where(X[:, 0] > 1, np.nan, X[:, 1]),
            "flag": np.where(X[:, 2] > 0, np.nan, 1),
            "few": pd.Categorical(RNG.integers(5, size=300)),
            "partial": pd.Categorical(np.where(X[:, 3] > 0.5, np.nan, LABELS)),
            "many": pd.Categorical(range(300)),
        }
    )
    if form == "sparse":
        table = sparse.random_array((300, 40), density=0.04, rng=0, format="csr") * -1
    ferns = fit_ferns(table, bootstrap=False)
    for tree, leaves in zip(iter_trees(ferns), ferns.apply(table).T, strict=True):
        expected = np.zeros((tree.n_leaves, 3))
        np.add.at(expected, (leaves, LABELS), 1)
        actual = np.nan_to_num(tree.value[:, 0]) * tree.weighted_n_node_samples[:, None]
        assert_allclose(actual[tree.leaves], expected)
        assert tree.max_depth == 5


@pytest.mark.parametrize("intercept", [0, -4])
def test_probabilities_are_calibrated(intercept):
    x, y, _ = make_logistic_sample(3000, intercept)
    x_new, y_new, expected = make_logistic_sample(5000, intercept)
    actual = fit_ferns(x, y, n_estimators=300).predict_proba(x_new)[:, 1]
    assert log_loss(y_new, actual) < 1.06 * log_loss(y_new, expected)
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.15)


@pytest.mark.parametrize(("row_count", "class_count"), [(60, 6), (600, 70)])
def test_small_classes_are_not_given_too_little_confidence(row_count, class_count):
    rng = np.random.default_rng(0)
    y = np.arange(row_count + 1000) % class_count
    x = rng.normal(size=(class_count, 10))[y] + rng.normal(size=(len(y), 10))
    ferns = fit_ferns(x[:row_count], y[:row_count], n_estimators=500)
    probabilities = ferns.predict_proba(x[row_count:])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[row_count:])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


def test_noise_gives_the_class_frequencies():
    y = RNG.random(300) < 0.2
    probabilities = fit_ferns(y=y, n_estimators=300).predict_proba(RNG.normal(size=(200, 4)))
    assert np.abs(probabilities[:, 1] - y.mean()).mean() < 0.05


def test_balanced_class_weights_recall_a_rare_class():
    x, y, _ = make_logistic_sample(3000, -4)
    ferns = [fit_ferns(x, y, n_estimators=100, class_weight=w) for w in (None, "balanced")]
    plain, balanced = (recall_score(y, f.oob_predict(x)) for f in ferns)
    assert plain < 0.3 < 0.7 < balanced


def test_a_class_without_weight_has_no_probability():
    assert_array_equal(fit_ferns(sample_weight=LABELS != 1).predict_proba(X)[:, 1], 0)


def test_a_row_in_only_empty_leaves_has_probabilities_and_explanations():
    ferns = fit_ferns(X[:30], LABELS[:30], n_estimators=1, max_depth=8)
    tree = ferns.tree(0)
    assert (tree.n_node_samples[tree.leaves][ferns.apply(X)] == 0).any()
    probabilities, shap = ferns.predict_proba(X), weald.compute_shap_values(ferns, X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, probabilities, atol=1e-9)


def test_clusters_are_out_of_bag_together():
    clusters = np.arange(300) // 6
    ferns = fit_ferns(clusters=clusters, oob_score=True)
    in_bag = ferns.get_fitted_forest().model.get_in_bag_mask(0).reshape(50, 6)
    assert_array_equal(in_bag.any(axis=1), in_bag.all(axis=1))
    assert ferns.oob_score_ == np.mean(ferns.oob_predict(X) == LABELS) > 0.6


def test_a_fern_stores_one_bit_for_each_row(tmp_path):
    x, y, _ = make_logistic_sample(8000, 0)
    sizes = []
    for count in 10, 110:
        fit_ferns(x, y, n_estimators=count).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert (sizes[1] - sizes[0]) / 100 < 8000 / 8 + 900


@pytest.mark.parametrize("max_depth", [1, 6, 11])
def test_small_and_large_batches_give_the_same_bits(max_depth):
    table = pd.DataFrame({"gaps": np.where(X[:, 0] > 1, np.nan, X[:, 1])})
    for count in 2, 40, 100, 300:
        table[f"{count} levels"] = pd.Categorical(np.arange(300) % count)
    ferns = fit_ferns(table[:280], LABELS[:280], max_depth=max_depth)
    table.iloc[::7, 1:] = np.nan
    expected = [ferns.predict_proba(table[start : start + 30]) for start in range(0, 300, 30)]
    assert_array_equal(ferns.predict_proba(table), np.vstack(expected))


def test_a_native_model_keeps_its_importance(tmp_path):
    ferns = fit_ferns()
    assert_array_equal(
        load_as_native(ferns, tmp_path).feature_importances_, ferns.feature_importances_
    )


def test_errors_name_their_cause():
    with pytest.raises(weald.CapabilityError, match="every fern drew every row"):
        _ = fit_ferns(bootstrap=False).oob_importance_
    with pytest.raises(ValueError, match="oob_score=True needs rows that are out of bag"):
        fit_ferns(bootstrap=False, oob_score=True)
    with pytest.raises(ValueError, match="max_depth=16 and 300 classes"):
        fit_ferns(y=np.arange(300), max_depth=16)
    with pytest.raises(weald.CapabilityError, match="summed log scores"):
        weald.sobol_mda(fit_ferns(), X, LABELS)
