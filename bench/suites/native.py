"""Each forest of the C interface through C, C++ and Python. The first run compiles the first two.

Equal accuracy shows that all three grew the same forest. Python's forests of effects are given
their nuisances, but still compute out-of-bag scores.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bench import data, native, storage
from bench.calls import Call
from bench.case import Case, Source
from bench.implementations import PythonImplementation, define_weald, predict_proba
from bench.metrics import score_auc, score_rmse
from bench.suites import classic
from bench.task import Task

TREES = {200: 200, 10_000: 20, 500_000: 2}
HORIZON = 3


def make_regression(rows: int, source: Source) -> Task:
    return data.make_regression(rows, 5, source, data.TEST_ROWS)


def make_classification(rows: int, source: Source) -> Task:
    return data.discretize_response(make_regression(rows, source))


def make_experiment(extra: str | None, rows: int, source: Source) -> Task:
    """Randomize a treatment, and add an instrument or an event flag if `extra` names one."""
    rng = np.random.default_rng(source.seed)
    size = rows + data.TEST_ROWS
    X, treatment = rng.random((size, 5)), rng.integers(2, size=size)
    y = np.minimum(X[:, 0] * treatment + rng.exponential(size=size), HORIZON)
    half, ones = np.full(size, 0.5), np.ones(size)
    extras = {
        "instrument": {"instrument": treatment, "instrument_hat": half, "compliance": ones},
        "event": {"event": ones, "y_uncensored": y},
    }
    nuisances = {"y_hat": 1 + X[:, 0] / 2, "treatment_hat": half} | extras.get(extra, {})
    return data.split_task(X, y, rows, X[:, 0], treatment=treatment, **nuisances)


def make_survival(rows: int, source: Source) -> Task:
    task = make_regression(rows, source)
    event = np.random.default_rng(source.seed).random(rows) < 0.7
    return replace(task, y=np.exp(-task.y / 10), fit_params={"event": event})


def score_correlation(target: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    """Leave out the rows for which a forest of few trees has no estimate."""
    mask = np.isfinite(estimate.ravel())
    return {"correlation": np.corrcoef(target[mask], estimate.ravel()[mask])[0, 1]}


# Each is a task and its metric.
MEANS = make_regression, score_rmse
CLASSES = make_classification, score_auc
SURVIVAL = make_survival, score_correlation
EFFECTS, INSTRUMENTED, CENSORED = (
    (partial(make_experiment, extra), score_correlation) for extra in (None, "instrument", "event")
)
FORESTS = {
    "distribution": (*MEANS, define_weald("DistributionalForest")),
    "regression": (*MEANS, define_weald("RegressionForest")),
    "classification": (*CLASSES, define_weald("ProbabilityForest", predict_proba)),
    "classic_regression": (*MEANS, define_weald("RandomForestRegressor")),
    "classic_classification": (*CLASSES, define_weald("RandomForestClassifier", predict_proba)),
    "quantiles": (*MEANS, define_weald("QuantileForest")),
    "local_linear": (*MEANS, define_weald("LocalLinearForest", ridge=0.1)),
    "effects": (*EFFECTS, define_weald("CausalForest")),
    "instrumental": (*INSTRUMENTED, define_weald("InstrumentalForest")),
    "causal_distribution": (*EFFECTS, define_weald("CausalDistributionalForest")),
    "survival": (*SURVIVAL, define_weald("SurvivalForest", min_samples_split=6)),
    "causal_survival": (*CENSORED, define_weald("CausalSurvivalForest", horizon=HORIZON)),
}


def define_interfaces(forest: str, in_python: PythonImplementation) -> list[PythonImplementation]:
    compiled = [
        PythonImplementation(
            name,
            "weald",
            "bench.native.NativeForest",
            {"library": library, "forest": forest},
            features={
                "save": storage.save_model,
                "load": native.NativeForest.load,
                "SHAP": native.NativeForest.explain,
            },
        )
        for name, library in {"C": "c_shim", "C++": "cpp_shim"}.items()
    ]
    shap = Call(f"weald.compute_shap_values(model, X_test[:{native.SHAP_ROWS}])", ("weald",))
    features = storage.MODEL_FILE | {"SHAP": shap}
    return [*compiled, replace(in_python, name="Python", features=features)]


HIGGS = classic.make_case("higgs", "RandomForestClassifier", 500)

CASES = [
    replace(
        HIGGS,
        implementations=[
            *define_interfaces("classic_classification", HIGGS.implementations[0]),
            HIGGS.implementations[1],
        ],
        slow_peers=(),
    ),
    *(
        Case(
            f"{forest} {rows}",
            partial(task, rows),
            trees,
            metric,
            define_interfaces(forest, in_python),
            one_row=True,
            repeat=rows < 500_000,
        )
        for forest, (task, metric, in_python) in FORESTS.items()
        for rows, trees in TREES.items()
    ),
]
