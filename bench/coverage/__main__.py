"""Measure the coverage and the interval score of 95% confidence intervals.

Forests have their default settings. Each repetition draws new training rows and new query rows.
The baseline is the unclipped interval of `bias_aware=False` and `centering=False`. The interval
score is the width plus 40 times the distance by which the interval misses, and lower is better.
grf runs on the means and effects that it supports, if the Rscript on PATH has it.
"""

import argparse
import contextlib
import re
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats
from tqdm import trange

import weald
from bench.coverage import confirmation, development
from bench.coverage.design import Design, Quantity, Sample
from bench.r import RSession, list_r_packages
from bench.report import format_table
from weald.halfsample import confidence_ellipsoid

SETS = {"development": development.DESIGNS, "confirmation": confirmation.DESIGNS}
GRF_FUNCTIONS = {
    "RegressionForest": "regression_forest(X, y",
    "CausalForest": "causal_forest(X, y, treatment",
    "InstrumentalForest": "instrumental_forest(X, y, treatment, instrument",
}
QUERY_ROWS = 200
Z = special.ndtri(0.975)

#: The coverage and the mean interval score.
type Scores = tuple[float, float]


def score_limits(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> Scores:
    distances = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.mean(distances == 0), np.mean(upper - lower + 40 * distances)


def score_normal(estimate: np.ndarray, std_error: np.ndarray, truth: np.ndarray) -> Scores:
    return score_limits(estimate - Z * std_error, estimate + Z * std_error, truth)


def estimate_quantity(forest: Any, quantity: Quantity, X: np.ndarray) -> weald.Estimate:
    if quantity.times:
        return weald.Estimate(*forest.predict_survival(X, quantity.times, return_std_error=True))
    return weald.confidence_interval(forest, X, quantity.functional)


def score_quantity(forest: Any, baseline: Any, quantity: Quantity, X: np.ndarray) -> list[float]:
    """Return the scores of the default intervals, then those of the baseline."""
    X = X[quantity.select_rows(X)] if quantity.select_rows else X
    truth = quantity.compute_truth(X)
    if quantity.is_joint:
        region = confidence_ellipsoid(forest, X, quantity.functional)
        plain = confidence_ellipsoid(baseline, X, quantity.functional, bias_aware=False)
        return [region.contains(truth).mean(), np.nan, plain.contains(truth).mean(), np.nan]
    interval = estimate_quantity(forest, quantity, X)
    plain = interval if baseline is forest else estimate_quantity(baseline, quantity, X)
    truth = truth.reshape(interval.estimate.shape)
    return [
        *score_limits(interval.lower, interval.upper, truth),
        *score_normal(plain.estimate, plain.sampling_error, truth),
    ]


def measure_grf_coverage(
    session: RSession, design: Design, sample: Sample, X: np.ndarray, tree_count: int
) -> float:
    session.set(X=sample.X, y=sample.y, X_test=X, **sample.fit_params)
    clusters = ", clusters = clusters + 1" if "clusters" in sample.fit_params else ""
    options = f"num.trees = {tree_count}, compute.oob.predictions = FALSE, seed = 1"
    session.run(f"model <- {GRF_FUNCTIONS[design.estimator]}{clusters}, {options})")
    session.run("p <- predict(model, X_test, estimate.variance = TRUE)")
    estimate, std_error = session.get("cbind(p$predictions, sqrt(p$variance.estimates))").T
    return score_normal(estimate, std_error, design.quantities[0].compute_truth(X))[0]


def measure_design(
    design: Design, options: argparse.Namespace, session: RSession | None
) -> Iterator[tuple[dict[str, str], float]]:
    """Yield each quantity's line of the table, and its interval score over the baseline's."""
    scores, grf_coverages = [], []
    for seed in trange(options.repetitions, desc=design.name, leave=False, disable=None):
        rng = np.random.default_rng([seed, zlib.crc32(design.name.encode())])
        sample, X = design.draw_sample(design.row_count, rng), design.draw_sample(QUERY_ROWS, rng).X
        parameters = {"n_estimators": options.trees, "random_state": seed} | design.parameters
        forest = baseline = getattr(weald, design.estimator)(**parameters)
        forest.fit(sample.X, sample.y, **sample.fit_params)
        if np.any(getattr(forest, "is_centered_", False)):
            baseline = type(forest)(centering=False, **parameters).fit(sample.X, sample.y)
        scores.append([score_quantity(forest, baseline, q, X) for q in design.quantities])
        if session and seed < options.grf_repetitions and design.estimator in GRF_FUNCTIONS:
            grf_coverages.append(measure_grf_coverage(session, design, sample, X, options.trees))
    for quantity, values in zip(design.quantities, np.swapaxes(scores, 0, 1), strict=True):
        coverage, score, baseline_coverage, baseline_score = values.mean(axis=0)
        line = {
            "design": design.name,
            "quantity": quantity.name,
            "rows": f"{design.row_count:,}",
            "coverage": f"{coverage:.3f} ± {stats.sem(values[:, 0]):.3f}",
            "baseline": f"{baseline_coverage:.2f}",
            "grf": f"{np.mean(grf_coverages):.2f}" if grf_coverages else "",
            "score / baseline": "" if quantity.is_joint else f"{score / baseline_score:.2f}",
        }
        yield line, score / baseline_score


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.coverage", description=__doc__)
    add = parser.add_argument
    add("sets", nargs="*", choices=SETS, metavar="SET", help=f"{', '.join(SETS)} (default: both)")
    add("--only", default="", help="a regular expression for 'estimator: design'")
    add("--repetitions", type=int, default=10, help="at least 2 (default: 10)")
    add("--grf-repetitions", type=int, default=3, help="those that grf runs too (default: 3)")
    add("--trees", type=int, default=2000, help="default: 2000")
    options = parser.parse_args()
    if options.repetitions < 2:
        parser.error("--repetitions must be at least 2")
    warnings.simplefilter("ignore", weald.OverlapWarning)
    has_grf = options.grf_repetitions > 0 and "grf" in list_r_packages()
    with RSession("grf") if has_grf else contextlib.nullcontext() as session:
        for name in options.sets or SETS:
            designs = [d for d in SETS[name] if re.search(options.only, f"{d.estimator}: {d.name}")]
            results = [result for d in designs for result in measure_design(d, options, session)]
            if results:
                lines, ratios = zip(*results, strict=True)
                mean = stats.gmean(ratios, nan_policy="omit")
                summary = f"Geometric mean of score / baseline: {mean:.3f}"
                print(f"## {name}", format_table(list(lines)), summary, "", sep="\n\n", flush=True)


if __name__ == "__main__":
    main()
