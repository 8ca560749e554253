"""Parameters that are set after a fit change nothing until the next fit."""

import pickle

import numpy as np
import pytest
from forests import (
    ALL,
    EFFECTS,
    WITH_COLUMN_SPLITS,
    fit_forest,
    make_response,
    make_treatment,
    parametrize_forests,
    predict_matrix,
)
from numpy.testing import assert_equal

import weald

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = np.random.default_rng(0).uniform(size=(120, 3))
Y = make_response(X[:, 0])


def compute_results(name, forest):
    description = forest.describe(X)
    results = [predict_matrix(forest, X), forest.tree(0).impurity, repr(description)]
    if hasattr(forest, "estimators_") and name in WITH_COLUMN_SPLITS:
        results += [forest.estimators_samples_, forest.estimators_[0].get_params()]
    if hasattr(forest, "predict_survival"):
        results.append(forest.predict_survival(X, 3.0))
    if hasattr(forest, "predict_distribution"):
        results.append(weald.mmd_importance(forest, X, Y, method="refit").values)
    if name in EFFECTS:
        columns = {"treatment": make_treatment(len(X))}
        columns |= {"instrument": columns["treatment"]} if name == "InstrumentalForest" else {}
        columns |= {"event": np.ones(len(X))} if name == "CausalSurvivalForest" else {}
        results.append(forest.score(X, Y, **columns))
    return results


@parametrize_forests(ALL)
def test_results_do_not_read_the_current_parameters(name, tmp_path):
    options = {"bootstrap": True} if name.startswith("ExtraTrees") else {}
    forest = fit_forest(name, X, Y, **options)
    expected = compute_results(name, forest)
    names = forest.get_params(deep=False).keys() - {"n_jobs", "verbose", "forest"}
    forest.set_params(**dict.fromkeys(names, "invalid"))
    forest.save(tmp_path / "model")
    for changed in forest, weald.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        assert_equal(compute_results(name, changed), expected)


def test_the_next_fit_uses_the_new_parameters():
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X, Y)
    forest.set_params(bootstrap=False, max_samples=0.5).fit(X, Y)
    assert len(np.unique(forest.estimators_samples_[0])) == 60


def test_merge_compares_the_parameters_of_the_fits():
    event = np.ones(len(X))
    first = weald.SurvivalForest(4, random_state=0).fit(X, Y, event=event)
    second = weald.SurvivalForest(4, random_state=1, method="nelson_aalen").fit(X, Y, event=event)
    with pytest.raises(ValueError, match="method"):
        weald.merge([first, second.set_params(method=first.method)])


def test_subclass_may_omit_parameters_from_its_constructor():
    class SmallForest(weald.RandomForestRegressor):
        def __init__(self, random_state=0):
            super().__init__(20, random_state=random_state)

    forest = SmallForest().fit(X, Y)
    assert len(forest.estimators_samples_[0]) == len(X)
    assert weald.mmd_importance(forest, X, Y, method="refit").values.argmax() == 0
