"""describe, tree, merge and proximities, for every forest."""

import html
import re
import weakref

import numpy as np
import pandas as pd
import pytest
from forests import ALL, EFFECTS, find_forests, get_fit_arguments, parametrize_forests
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import weald
from weald._model.capabilities import Capability

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["signal", "b", "c"])
W = rng.integers(0, 2, 300)
Y = X.signal.to_numpy() + rng.normal(size=300) / 2
EVENT = rng.random(300) < 0.8
# `merge` also rejects the forests of effects and tuned forests, whose state is per fit.
MERGEABLE = set(find_forests(Capability.MERGING, without=Capability.EFFECTS)) - {"TunedForest"}
PARAMETERS = {
    "CausalSurvivalForest": {"horizon": 2.0},
    "ExtraTreesClassifier": {"bootstrap": True},
    "ExtraTreesRegressor": {"bootstrap": True},
    "LocalLinearForest": {"ridge": 0.1},
    "RandomSurvivalForest": {"max_features": None},
}


def fit_forest(name, seed=0, row_count=300):
    if name == "TunedForest":
        return weald.TunedForest(weald.RegressionForest(40, random_state=seed)).fit(X, Y)
    forest = getattr(weald, name)(40, random_state=seed, **PARAMETERS.get(name, {}))
    columns = {"treatment": W, "instrument": W, "event": EVENT}
    arguments = {key: columns[key][:row_count] for key in columns.keys() & get_fit_arguments(name)}
    y = Y * W if name in EFFECTS else Y
    y = np.exp(y) if "event" in arguments else y
    y = y > 0 if is_classifier(forest) else y
    return forest.fit(X[:row_count], y[:row_count], **arguments)


@parametrize_forests(ALL)
def test_describe_and_tree(name, tmp_path):
    forest = fit_forest(name)
    description = forest.describe(X)
    assert description.facts["rows"] == "300"
    assert description.importance.values.argmax() == 0
    assert description.title == name
    assert name in repr(description)
    has_oob = name in find_forests(Capability.OUT_OF_BAG)
    assert description.oob_score > 0 if has_oob else np.isnan(description.oob_score)
    # Only a forest of effects stores what its score needs.
    assert_array_equal(
        forest.describe().oob_score, description.oob_score if name in EFFECTS else np.nan
    )
    forest.save(tmp_path / "model")
    assert_allclose(weald.load(tmp_path / "model").describe(X).oob_score, description.oob_score)
    tree = forest.tree(0)
    assert tree.n_node_samples[tree.leaves].sum() == tree.n_node_samples[0]
    assert len(tree.to_text(100).splitlines()) == tree.node_count


@pytest.mark.parametrize(
    ("name", "score_name"),
    [
        ("CausalForest", "R-score"),
        ("ProbabilityForest", "accuracy"),
        ("QuantileForest", "R² of the median"),
        ("RegressionForest", "R²"),
        ("SurvivalForest", "concordance"),
    ],
)
def test_describe_names_the_score(name, score_name):
    assert fit_forest(name).describe(X).facts["out of bag"].startswith(f"{score_name} 0.")


def test_describe_does_not_depend_on_the_lifetime_of_the_table():
    table = X.to_numpy().copy()
    forest = weald.RandomForestRegressor(40, oob_score=True, random_state=0).fit(table, Y)
    expected = forest.oob_score_
    assert forest.describe().oob_score == expected
    text = repr(forest.set_params(oob_score=False).fit(table, Y).describe())
    assert "describe(X)" in text
    reference = weakref.ref(table)
    del table
    assert reference() is None
    assert repr(forest.describe()) == text
    assert forest.describe(X.to_numpy()).oob_score == expected
    with pytest.raises(ValueError, match="X is not the table"):
        forest.describe(X.to_numpy()[::-1])
    assert "Every tree drew" in repr(weald.ExtraTreesRegressor(2).fit(X, Y).describe())
    with pytest.raises(NotFittedError):
        weald.RandomForestRegressor().describe()


def test_describe_counts_and_escapes():
    name, label = "<script>alert(1)</script>", "<b>&\x1b"
    table = pd.DataFrame({name: np.where(Y > 0, "p", "q")})
    forest = weald.RandomForestClassifier(20)
    forest.fit(
        table, np.where(Y > 0, label, "no"), np.arange(300) >= 10, clusters=np.arange(300) // 10
    )
    description = forest.describe(table)
    assert description.facts["rows"] == "300, of which 290 have weight, in 29 clusters"
    assert f"no ({np.sum(Y[10:] <= 0)})" in description.facts["classes"]
    page = description._repr_html_()
    assert html.escape(name) in page
    assert set(re.findall(r"<(\w+)", page)) == {"table", "tr", "th", "td"}
    assert "\x1b" not in page + repr(description)


@parametrize_forests(ALL)
def test_merge(name, tmp_path):
    first = fit_forest(name)
    if name not in MERGEABLE:
        with pytest.raises(weald.CapabilityError, match=f"not available for this {name}: "):
            weald.merge([first, first])
        return
    with pytest.raises(ValueError, match="same seed"):
        weald.merge([first, first])
    for second, has_oob in (fit_forest(name, 1), True), (fit_forest(name, 1, 150), False):
        merged = weald.merge([first, second])
        assert (merged.n_estimators, first.n_estimators) == (80, 40)
        assert_array_equal(merged.apply(X), np.hstack([first.apply(X), second.apply(X)]))
        assert np.isfinite(merged.describe(X).oob_score) == has_oob
        merged.save(tmp_path / "model")
        assert_array_equal(weald.load(tmp_path / "model").predict(X), merged.predict(X))
        if name in find_forests(Capability.SUM_OF_TREES):
            method = "predict_proba" if is_classifier(first) else "predict"
            both, one, other = (getattr(f, method)(X) for f in (merged, first, second))
            assert_allclose(both, (one + other) / 2, atol=1e-12)


def test_merge_drops_summaries_and_rejects_mismatches():
    def fit_classifier(y, table=X, **params):
        return weald.RandomForestClassifier(20, **params).fit(table, y)

    first = fit_classifier(Y > 0, oob_score=True, importance="sobol")
    merged = weald.merge([first, fit_classifier(Y > 0, max_depth=2)])
    assert not hasattr(merged, "oob_score_")
    assert merged.feature_importances_.sum() == pytest.approx(1)
    assert hasattr(first, "oob_score_")
    for other, message in [
        (fit_classifier(np.where(Y > 0, "a", "b")), "same classes_"),
        (fit_classifier(Y > 0, voting="hard"), "same voting"),
        (fit_classifier(Y > 0, X.iloc[:, ::-1]), "same column names"),
        (fit_forest("RandomForestRegressor"), "cannot be merged with"),
        (weald.RandomForestClassifier(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            weald.merge([first, other])


@pytest.mark.parametrize("name", ["RandomForestClassifier", "DistributionalForest"])
def test_proximities_against_all_pairs(name, monkeypatch):
    monkeypatch.setattr("weald.inspection.proximity._BLOCK_PAIRS", 20_000)
    forest = fit_forest(name)
    leaves = forest.apply(X)
    same_leaf = leaves[:, None] == leaves
    expected = same_leaf.mean(axis=2)
    assert_allclose(weald.proximities(forest, X).toarray(), expected)
    assert_allclose(weald.proximities(forest, X[:7], X[100:]).toarray(), expected[:7, 100:])
    assert weald.proximities(forest, X[:0], X).shape == (0, 300)
    nearest = weald.proximities(forest, X, n_neighbors=3).toarray()
    assert_allclose(np.sort(nearest)[:, -4:], np.sort(expected)[:, -4:] * [0, 1, 1, 1])
    model = forest.get_fitted_forest().model
    oob_mask = ~np.transpose([model.get_in_bag_mask(tree) for tree in range(40)])
    both = oob_mask[:, None] & oob_mask
    expected = (same_leaf & both).sum(axis=2) / np.maximum(both.sum(axis=2), 1)
    assert_allclose(weald.proximities(forest, X, oob=True).toarray(), expected)
