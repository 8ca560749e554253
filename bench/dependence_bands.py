"""Measure how often the 95% bands of dependence curves contain the true curve.

These designs played no part in choosing the allowance for bias. In each, the first column has an
additive effect, so both true curves are known.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri

import weald
from bench.report import format_table

ROW_COUNT, TREE_COUNT = 2000, 500
CURVES = {
    "partial dependence": weald.compute_partial_dependence,
    "local effects": weald.compute_accumulated_local_effects,
}


def iter_designs(seed: int) -> Iterator[tuple[str, Any, np.ndarray, Any, float, dict[str, Any]]]:
    """Yield a name, a forest, X, the first column's effect, the others' mean, and arguments."""
    rng = np.random.default_rng(seed)
    X, noise = rng.uniform(-1, 1, (ROW_COUNT, 6)), rng.normal(size=ROW_COUNT)
    x, other = X[:, 0], X[:, 1]
    settings = {"n_estimators": TREE_COUNT, "random_state": seed}

    def compute_wave(x: np.ndarray) -> np.ndarray:
        return np.sin(3 * x)

    forest = weald.RegressionForest(**settings).fit(X, compute_wave(x) + 2 * other + noise)
    yield "mean, wave", forest, X, compute_wave, 2 * other.mean(), {}
    forest = weald.DistributionalForest(**settings).fit(X, np.exp(x) + 4 * other + noise / 2)
    yield "centred mean", forest, X, np.exp, 4 * other.mean(), {}
    forest = weald.DistributionalForest(**settings).fit(X, other + np.exp(x / 2) * noise)
    arguments: dict[str, Any] = {"functional": lambda d: d.quantile(0.2)}
    yield "20% quantile", forest, X, lambda x: np.exp(x / 2) * ndtri(0.2), other.mean(), arguments
    labels = rng.random(ROW_COUNT) < 0.4 + 0.3 * x**2 + 0.2 * other
    forest = weald.ProbabilityForest(**settings).fit(X, labels)
    yield "probability", forest, X, lambda x: 0.3 * x**2, 0.4 + 0.2 * other.mean(), {}
    treatment = rng.random(ROW_COUNT) < 0.5 + 0.3 * other
    forest = weald.CausalForest(**settings)
    forest.fit(X, other + treatment * np.abs(2 * x) + noise, treatment=treatment)
    yield "confounded effect", forest, X, lambda x: np.abs(2 * x), 0, {}
    death, censoring = rng.weibull(2, ROW_COUNT) * np.exp(x / 2), rng.uniform(0, 4, ROW_COUNT)
    forest = weald.SurvivalForest(**settings)
    forest.fit(X, np.minimum(death, censoring), event=death <= censoring)
    yield "survival", forest, X, lambda x: np.exp(-np.exp(-x)), 0, {"time": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=10)
    covered: dict[str, dict[str, list[np.ndarray]]] = {}
    for seed in range(100, 100 + parser.parse_args().repetitions):
        for name, forest, X, compute_effect, rest, arguments in iter_designs(seed):
            for kind, compute in CURVES.items():
                curve = compute(forest, X, 0, grid=12, **arguments)
                offset = -compute_effect(X[:, 0]).mean() if kind == "local effects" else rest
                errors = curve.values.reshape(12, -1)[:, -1] - compute_effect(curve.grid) - offset
                limits = ndtri(0.975) * curve.std_error.reshape(12, -1)[:, -1]
                covered.setdefault(name, {}).setdefault(kind, []).append(np.abs(errors) <= limits)
    rows = [
        {"design": name} | {kind: f"{np.mean(flags):.0%}" for kind, flags in kinds.items()}
        for name, kinds in covered.items()
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
