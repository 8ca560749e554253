"""Error and interval coverage of conditional effects, and an average effect, against grf.

Both libraries run with their defaults. Average over samples with ``--splits``.
"""

from functools import partial
from typing import Any

import numpy as np

from bench import data
from bench.case import Case, Source
from bench.implementations import (
    NO_OOB,
    RImplementation,
    define_weald,
    estimate_average_effect,
    format_r_fit,
)
from bench.metrics import score_rmse
from bench.suites.generalized import HORIZON, define_causal_survival, define_pair, make_effects
from bench.task import Task
from weald import datasets

TREES = 2000
TEST_ROWS = 500


def load_mindset(source: Source) -> Task:
    table = data.read_file("mindset", source).sample(frac=1, random_state=source.seed)
    y, treatment, clusters = (table.pop(name).to_numpy() for name in ("Y", "Z", "schoolid"))
    X = table.to_numpy(float)
    return Task(X, y, X[:1], y[:1], {"treatment": treatment, "clusters": clusters})


def report_estimate(_: np.ndarray, prediction: Any) -> dict[str, float]:
    return dict(zip(("average effect", "std_error"), np.ravel(prediction), strict=True))


CAUSAL = define_pair("CausalForest", "causal_forest", f"X, y, treatment, {NO_OOB}")
INSTRUMENTAL = define_pair(
    "InstrumentalForest", "instrumental_forest", f"X, y, treatment, instrument, {NO_OOB}"
)
SURVIVAL = define_causal_survival(f", {NO_OOB}")
DESIGNS = {
    "confounding": (partial(datasets.make_treatment_effect, effect=False), 800, CAUSAL),
    "heterogeneity": (partial(datasets.make_treatment_effect, confounded=False), 800, CAUSAL),
    "both": (datasets.make_treatment_effect, 1600, CAUSAL),
    "instrumented": (datasets.make_instrumented_effect, 2000, INSTRUMENTAL),
    "censored": (partial(datasets.make_causal_survival, horizon=HORIZON), 1600, SURVIVAL),
}
BY_SCHOOL = [
    define_weald("CausalForest", estimate_average_effect),
    RImplementation(
        "grf",
        "grf",
        format_r_fit("causal_forest", "X, y, treatment, clusters = clusters"),
        "average_treatment_effect(model)",
        ("p",),
    ),
]
make_task = partial(make_effects, test_rows=TEST_ROWS)

CASES = [
    Case(name, partial(make_task, make, rows), TREES, score_rmse, pair, repeat=False)
    for name, (make, rows, pair) in DESIGNS.items()
] + [Case("mindset", load_mindset, TREES, report_estimate, BY_SCHOOL, repeat=False)]
