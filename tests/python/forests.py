"""One way to fit and query every estimator, for the tests that apply to all of them."""

import inspect
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import weald
from weald._model.capabilities import Capability
from weald._utils.parameters import ESTIMATOR_CLASSES

#: The registry also holds the abstract base classes, which are not exported.
ALL = sorted(ESTIMATOR_CLASSES.keys() & weald.__all__)


def parametrize_forests(names):
    return pytest.mark.parametrize("name", names)


def make_treatment(row_count):
    return np.arange(row_count) % 2


def make_response(signal, seed=0):
    """Return positive values whose mean and whose treatment effect both increase with `signal`."""
    noise = np.random.default_rng(seed).uniform(size=len(signal))
    return 1 + 2 * signal * (1 + make_treatment(len(signal))) + noise


def make_forest(name, n_estimators=20, **parameters):
    parameters = {"n_estimators": n_estimators, "random_state": 0, "n_jobs": 1} | parameters
    if name == "TunedForest":
        return weald.TunedForest(weald.DistributionalForest(**parameters), tune=["honesty"])
    return getattr(weald, name)(**parameters)


def get_fit_arguments(name):
    """Return the names of the arguments that the forest's `fit` uses."""
    cls = weald.DistributionalForest if name == "TunedForest" else ESTIMATOR_CLASSES[name]
    return inspect.signature(cls.fit).parameters.keys()


def fit_forest(name, X, y, sample_weight=None, *, columns=None, **parameters):
    """Fit any forest. Classes are y > 2.5, and the treatment alternates."""
    defaults = {"treatment": make_treatment(len(y)), "event": np.arange(len(y)) % 7 != 3}
    arguments = defaults | (columns or {})
    arguments.setdefault("instrument", arguments["treatment"])
    for unused in {"treatment", "instrument", "event"} - get_fit_arguments(name):
        del arguments[unused]
    if hasattr(ESTIMATOR_CLASSES[name], "horizon"):
        parameters.setdefault("horizon", 4.5)
    forest = make_forest(name, **parameters)
    if is_classifier(forest) and isinstance(y, np.ndarray) and y.dtype.kind == "f":
        y = np.where(np.isfinite(y), y > 2.5, y)
    return forest.fit(X, y, sample_weight, **arguments)


def predict_matrix(forest, X):
    """Return a forest's numeric estimate, with one row for each row of X."""
    values = forest.predict_proba(X) if is_classifier(forest) else forest.predict(X)
    return values if values.ndim > 1 else values[:, None]


def compute_forest_weights(forest, X):
    """Return rows of X by training rows, also for a forest that predicts no distribution."""
    fitted = forest.get_fitted_forest()
    parts = weald._core.compute_weights(fitted.model, fitted.make_query(X), fitted.context)
    return sparse.csr_array(parts, shape=(len(X), fitted.model.row_count)).toarray()


def load_as_native(forest, directory):
    """Return the forest as it loads from a file that C or C++ wrote."""
    fitted = forest.get_fitted_forest()
    fitted.model.save(directory / "model", {}, fitted.context)
    return weald.load(directory / "model")


def iter_trees(forest):
    return map(forest.tree, range(forest.get_fitted_forest().model.tree_count))


def _find_capabilities():
    X = np.random.default_rng(0).uniform(size=(80, 2))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        forests = {name: fit_forest(name, X, make_response(X[:, 0])) for name in ALL}
    return {name: forest.get_fitted_forest().capabilities for name, forest in forests.items()}


_CAPABILITIES = _find_capabilities()


def find_forests(capability, without=None):
    """Return the names of the forests whose default fit has one capability, and lacks another."""
    return [
        name
        for name, found in _CAPABILITIES.items()
        if capability in found and not (without and without in found)
    ]


EFFECTS = find_forests(Capability.EFFECTS)
CLASSIFIERS = find_forests(Capability.CLASSES)
SURVIVAL = find_forests(Capability.SURVIVAL_CURVES)
REGRESSORS = [name for name in ALL if name not in EFFECTS + CLASSIFIERS + SURVIVAL]
WITH_COLUMN_SPLITS = find_forests(Capability.COLUMN_SPLITS)
WITH_ERRORS = find_forests(Capability.STANDARD_ERRORS)
WITH_DISTRIBUTION = [name for name in ALL if hasattr(make_forest(name), "oob_distribution")]
