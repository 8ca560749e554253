"""scikit-learn's ensemble interface and metadata routing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from forests import ALL, parametrize_forests
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.metadata_routing import get_routing_for_object

import weald

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = np.exp(X[:, 0] + RNG.normal(size=200))
FLAGS = RNG.integers(2, size=200)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture
def metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_forest_is_a_sequence_of_trees():
    forest = weald.RandomForestRegressor(5, random_state=0)
    assert forest
    with pytest.raises(NotFittedError):
        len(forest)
    forest.fit(X, Y)
    assert len(forest) == 5
    assert len(forest[1:3]) == 2
    assert_array_equal(forest[-1].predict(X), forest.estimators_[4].predict(X))
    assert_allclose(np.mean([tree.predict(X) for tree in forest], axis=0), forest.predict(X))
    with pytest.raises(TypeError, match="list of forests"):
        weald.merge(forest)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_trees_pickle_without_private_names(name):
    trees = getattr(weald, name)(3, max_depth=4, random_state=0).fit(X, FLAGS).estimators_
    data = pickle.dumps((trees, trees[1]))
    assert b"weald.forests" not in data
    sequence, tree = pickle.loads(data)
    assert (len(sequence), tree.max_depth) == (3, 4)
    assert_array_equal(tree.apply(X), trees[1].apply(X))


@pytest.mark.filterwarnings("error")
def test_tree_takes_an_array_after_a_fit_on_a_frame():
    tree = weald.RandomForestClassifier(2, random_state=0).fit(TABLE, FLAGS)[0]
    assert_array_equal(tree.predict(X), tree.predict(TABLE))
    with pytest.raises(ValueError, match="same order"):
        tree.predict(TABLE[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("interface", "expected"), [("spmatrix", sparse.csr_matrix), ("sparray", sparse.csr_array)]
)
def test_decision_path_follows_sparse_interface(interface, expected):
    forest = weald.ExtraTreesRegressor(2).fit(X, Y)
    with sklearn.config_context(sparse_interface=interface):
        assert type(forest.decision_path(X)[0]) is expected
        assert type(forest[0].decision_path(X)) is expected


@parametrize_forests(ALL)
def test_sample_weight_is_requested_automatically(name):
    requests = get_routing_for_object(getattr(weald, name)())
    assert requests.consumes("fit", ["sample_weight"])
    assert requests.consumes("score", ["sample_weight"])


@pytest.mark.usefixtures("metadata_routing")
@pytest.mark.parametrize(
    ("forest", "metadata"),
    [
        (weald.RandomForestRegressor(10, random_state=0), {"sample_weight": 1.0 + FLAGS}),
        (weald.CausalForest(20, random_state=0), {"treatment": FLAGS}),
    ],
)
def test_tuned_forest_receives_the_metadata_of_its_forest(forest, metadata):
    tuned = weald.TunedForest(forest, tune=["max_features"])
    train, test = next(KFold(2).split(X))
    scores = cross_val_score(tuned, X, Y, cv=[(train, test)], params=metadata, error_score="raise")
    tuned.fit(X[train], Y[train], **{name: value[train] for name, value in metadata.items()})
    held_out = {name: value[test] for name, value in metadata.items()}
    assert scores[0] == tuned.score(X[test], Y[test], **held_out)


@pytest.mark.usefixtures("metadata_routing")
def test_own_requests_of_a_tuned_forest_take_precedence():
    forest = weald.InstrumentalForest().set_fit_request(sample_weight=False)
    tuned = weald.TunedForest(forest).set_fit_request(clusters=True)
    requests = get_routing_for_object(tuned.set_score_request(treatment="dose"))
    names = ["sample_weight", "clusters", "treatment", "dose", "instrument", "event"]
    assert requests.consumes("fit", names) == {"clusters", "treatment", "instrument"}
    assert requests.consumes("score", names) == {"sample_weight", "dose", "instrument"}


@pytest.mark.usefixtures("metadata_routing")
def test_automatic_requests_can_be_disabled():
    with (
        sklearn.config_context(enable_metadata_auto_requests=False),
        pytest.raises(UnsetMetadataPassedError),
    ):
        cross_val_score(weald.TunedForest(), X, Y, params={"sample_weight": Y})
