"""A simulated data set for each type of treatment, with the forest for it."""

import numpy as np

import weald

CASES = ["binary", "dose", "instrumental", "multi-arm", "linear", "distributional", "survival"]


def make_case(case, row_count=400, tree_count=60, **params):
    """Return a forest, X, y and the other columns. The effect is positive only where x0 > 0."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (row_count, 3))
    w = rng.integers(2, size=row_count).astype(float)
    cls, columns = weald.CausalForest, {"treatment": w}
    if case == "dose":
        w += rng.normal(size=row_count)
    elif case == "instrumental":
        cls, columns["instrument"] = weald.InstrumentalForest, w.copy()
        w *= rng.random(row_count) < 0.8
    elif case == "multi-arm":
        cls = weald.MultiArmCausalForest
        columns["treatment"] = np.where(rng.random(row_count) < 0.3, 2, w)
        w = columns["treatment"] == 1
    elif case == "linear":
        cls, columns["treatment"] = weald.LinearModelForest, np.c_[w, rng.normal(size=row_count)]
    elif case == "distributional":
        cls = weald.CausalDistributionalForest
    y = 2 * w * (X[:, 0] > 0) + X[:, 1] + 0.3 * rng.normal(size=row_count)
    if case == "survival":
        cls, params = weald.CausalSurvivalForest, {"horizon": 6} | params
        censoring = rng.exponential(30, row_count)
        y, columns["event"] = np.minimum(y + 3, censoring), y + 3 <= censoring
    return cls(tree_count, **{"random_state": 0} | params), X, y, columns


def get_first_column(values):
    return np.reshape(values, (len(values), -1))[:, 0]
