"""Check the MMD test and MMD importance on simulations with known truth.

Forests have their default settings. Each repetition draws new training data, and the query rows
stay the same.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from tqdm import trange

import weald
from bench.report import format_table
from weald import datasets

Line = dict[str, str]

QUERY_ROWS = 100
QUERY_SEED = 10**6


def fit_forest(X: np.ndarray, y: np.ndarray, seed: int, options: argparse.Namespace) -> Any:
    return weald.DistributionalForest(options.trees, random_state=seed).fit(X, y)


def iter_seeds(options: argparse.Namespace) -> Iterator[int]:
    return iter(trange(options.repetitions, leave=False, disable=None))


def format_rate(outcomes: np.ndarray) -> str:
    """Average over repetitions and rows, with the standard error over repetitions."""
    means = outcomes.mean(axis=1)
    return f"{means.mean():.3f} ± {means.std(ddof=1) / np.sqrt(len(means)):.3f}"


def check_mmd_test(options: argparse.Namespace) -> Iterator[Line]:
    X = np.random.default_rng(QUERY_SEED).random((QUERY_ROWS, 5))
    for effect in False, True:
        rejected, covered = [], []
        for seed in iter_seeds(options):
            draw = datasets.make_separately_confounded_effect
            data = draw(options.rows, effect=effect, random_state=seed)
            treated, control = (
                fit_forest(data.X[rows], data.y[rows], seed, options).predict_distribution(X)
                for rows in (data.treatment == 1, data.treatment == 0)
            )
            result = weald.mmd_test(treated, control)
            rejected.append(result.p_value <= 0.05)
            if not effect:
                band = result.witness(np.linspace(-4, 4, 41))
                covered.append(((band.lower <= 0) & (band.upper >= 0)).all(axis=1))
        line = {
            "effect": "1 to 4" if effect else "none",
            "rejected at 5%": format_rate(np.array(rejected)),
        }
        yield line | {"95% band holds the truth": format_rate(np.array(covered)) if covered else ""}


def draw_jump(X: np.ndarray, shift: float, random: np.random.Generator) -> np.ndarray:
    mean = 4 * X[:, 0] * X[:, 1] + 3 * np.abs(X[:, 2] - 0.4) + 2 * (X[:, 3] > 0.5)
    return mean + 0.4 * (shift + random.standard_normal(len(X)))


def draw_pair(X: np.ndarray, shift: float, random: np.random.Generator) -> np.ndarray:
    mean = np.exp(X[:, 0] + X[:, 1] + X[:, 2] / 2)[:, None]
    return mean * (1 + 0.12 * (shift + random.standard_normal((len(X), 2))))


def compare_centered_forests(
    draw: Callable[..., np.ndarray], seed: int, options: argparse.Namespace
) -> dict[str, np.ndarray]:
    """Return the p-values of each comparison. All designs are symmetric in x0 and x1."""
    X = np.random.default_rng(QUERY_SEED).random((QUERY_ROWS, 8))

    def fit_arm(arm: int, row_count: int, shift: float = 0, centering: Any = "auto") -> Any:
        random = np.random.default_rng([seed, arm])
        table = random.random((row_count, 8))
        forest = weald.DistributionalForest(
            options.trees, centering=centering, random_state=4 * seed + arm
        )
        return forest.fit(table, draw(table, shift, random))

    row_count = options.rows // 2
    forest = fit_arm(0, row_count)
    others = {
        "two samples": (fit_arm(1, row_count), X),
        "one a third as large": (fit_arm(2, row_count // 3), X),
        "one not centred": (fit_arm(1, row_count, centering=False), X),
        "two rows of one forest": (forest, X[:, [1, 0, *range(2, 8)]]),
        "means one sd apart": (fit_arm(3, row_count, shift=1), X),
    }
    first = forest.predict_distribution(X)
    return {
        name: weald.mmd_test(first, other.predict_distribution(rows)).p_value
        for name, (other, rows) in others.items()
    }


def check_centered_test(options: argparse.Namespace) -> Iterator[Line]:
    for design, draw in ("product and jump", draw_jump), ("two outputs", draw_pair):
        results = [compare_centered_forests(draw, seed, options) for seed in iter_seeds(options)]
        yield {"rejected at 5%": design} | {
            name: format_rate(np.array([result[name] <= 0.05 for result in results]))
            for name in results[0]
        }


def make_pure_noise(rows: int, random_state: int) -> datasets.Simulation:
    sample = datasets.make_mean_scale_shift(rows, missing=True, random_state=random_state)
    y = np.random.default_rng([random_state, 1]).standard_normal(rows)
    return datasets.Simulation(sample.X, y, sample.law, ())


def check_importance(options: argparse.Namespace) -> Iterator[Line]:
    designs = {
        "mean and scale shift": (partial(datasets.make_mean_scale_shift, missing=True), 2000),
        "correlated mean and scale": (datasets.make_correlated_mean_scale, 2000),
        "uniform responses": (datasets.make_uniform_responses, 2000),
        "pure noise": (make_pure_noise, 2000),
    }
    warnings.filterwarnings("ignore", "Nothing to explain")
    for design, (draw, rows) in designs.items():
        results: dict[str, list] = {"projected": [], "refit": []}
        for seed in iter_seeds(options):
            data = draw(rows, random_state=seed)
            fitted = fit_forest(data.X, data.y, seed, options)
            for method, importances in results.items():
                importances.append(weald.mmd_importance(fitted, data.X, data.y, method=method))
        for method, importances in results.items():
            values = np.array([result.values for result in importances])
            true, others = values[:, list(data.relevant)], np.delete(values, data.relevant, axis=1)
            is_top = true.min(axis=1, initial=1) > others.max(axis=1)
            null_count = sum(not result.has_signal for result in importances)
            yield {
                "design": design,
                "method": method,
                "true columns, mean": ", ".join(f"{value:.2f}" for value in true.mean(axis=0)),
                "on top": f"{is_top.sum()} of {len(importances)}" if data.relevant else "",
                "any other, greatest": f"{others.max():.3f}",
                "nothing to explain": f"{null_count} of {len(importances)}",
            }


STUDIES = {
    "test": check_mmd_test,
    "centered-test": check_centered_test,
    "importance": check_importance,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.inference", description=__doc__)
    add = parser.add_argument
    add("studies", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    add("--repetitions", type=int, default=100, help="at least 2 (default: 100)")
    add("--rows", type=int, default=4000, help="for the tests (default: 4000)")
    add("--trees", type=int, default=2000, help="default: 2000")
    options = parser.parse_args()
    if options.repetitions < 2:
        parser.error("--repetitions must be at least 2")
    for study in options.studies:
        table = format_table(list(STUDIES[study](options)))
        print(f"## {study}", table, sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
