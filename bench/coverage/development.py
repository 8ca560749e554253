"""The designs on which the formula of the standard error and its constants were chosen."""

import numpy as np
from scipy import special, stats

from bench.coverage.design import (
    Design,
    Quantity,
    Sample,
    compute_correlation,
    define_dataset_effect,
    define_effect,
    define_mean,
    define_probability,
    make_normal_sampler,
    make_uniform_sampler,
    wrap_dataset,
)
from weald import datasets

TIMES = (0.3, 0.8, 1.5)
SHIFT = datasets.make_mean_scale_shift(1).law
SURVIVAL = datasets.make_survival(1).law


def compute_zeros(X: np.ndarray) -> np.ndarray:
    return np.zeros(len(X))


def compute_friedman1(X: np.ndarray) -> np.ndarray:
    x0, x1, x2, x3, x4 = X.T[:5]
    return 10 * np.sin(np.pi * x0 * x1) + 20 * (x2 - 0.5) ** 2 + 10 * x3 + 5 * x4


def compute_steep_sum(X: np.ndarray) -> np.ndarray:
    return 2 * X[:, :5].sum(axis=1)


def compute_wave(X: np.ndarray) -> np.ndarray:
    return np.sin(6 * X[:, 0]) * X[:, 1]


def draw_three_arms(row_count: int, rng: np.random.Generator) -> Sample:
    X, arm = rng.standard_normal((row_count, 10)), rng.integers(3, size=row_count)
    effects = (np.eye(3)[arm, 1:] * np.maximum(X[:, :2], 0)).sum(axis=1)
    return Sample(X, X[:, 2] + effects + rng.standard_normal(row_count), {"treatment": arm})


def draw_constant_hazard(row_count: int, rng: np.random.Generator) -> Sample:
    time, censoring = rng.exponential([[1], [3]], (2, row_count))
    X = rng.random((row_count, 10))
    return Sample(X, np.minimum(time, censoring), {"event": time <= censoring})


def compute_class_probabilities(X: np.ndarray) -> np.ndarray:
    return special.softmax(np.c_[np.zeros(len(X)), 3 * X[:, :2] - 1.5], axis=1)


def draw_classes(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.random((row_count, 8))
    return Sample(X, rng.multinomial(1, compute_class_probabilities(X)).argmax(axis=1))


def compute_hazard(X: np.ndarray) -> np.ndarray:
    return np.exp(0.6 * X[:, 0] - 0.4 * X[:, 1] + 0.3 * X[:, 2])


def draw_proportional_hazards(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.standard_normal((row_count, 6))
    time, censoring = rng.exponential(1 / compute_hazard(X)), rng.uniform(0, 4, row_count)
    return Sample(X, np.minimum(time, censoring), {"event": time <= censoring})


def get_lognormal(X: np.ndarray) -> stats.rv_continuous:
    return stats.lognorm(0.3 + 0.3 * X[:, 2], scale=np.exp(X[:, 0] + X[:, 1] ** 2))


def draw_lognormal(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.random((row_count, 6))
    return Sample(X, get_lognormal(X).rvs(random_state=rng))


def compute_true_correlation(X: np.ndarray) -> np.ndarray:
    return np.tanh(0.7 * X[:, 0] + 0.3 * X[:, 1])


def draw_correlated_pair(row_count: int, rng: np.random.Generator) -> Sample:
    X, y = rng.standard_normal((row_count, 4)), rng.standard_normal((row_count, 2))
    correlation = compute_true_correlation(X)
    y[:, 1] = correlation * y[:, 0] + np.sqrt(1 - correlation**2) * y[:, 1]
    return Sample(X, y)


LOGNORMAL_QUANTITIES = [
    Quantity("mean", lambda X: get_lognormal(X).mean()),
    Quantity("20% quantile", lambda X: get_lognormal(X).ppf(0.2), lambda d: d.quantile(0.2)),
    Quantity("P(y ≤ 2)", lambda X: get_lognormal(X).cdf(2), lambda d: d.cdf(2)),
]

MEANS = [
    define_mean("constant", compute_zeros),
    define_mean("0.8 (x0 > 0.5)", lambda X: 0.8 * (X[:, 0] > 0.5)),
    define_mean("2 (x0 + ... + x4)", compute_steep_sum),
    define_mean("Friedman 1, noise 3", compute_friedman1, noise=3),
    define_mean("sin(6 x0) x1", compute_wave),
    define_mean("0.4 (x0 + ... + x3)", lambda X: 0.4 * X[:, :4].sum(axis=1)),
    define_mean("constant, 3 columns", compute_zeros, 500, make_uniform_sampler(3)),
    define_mean("Friedman 1, noise 1", compute_friedman1, 500),
    define_mean(
        "x0 + x1, 30 columns", lambda X: X[:, :2].sum(axis=1), 1000, make_uniform_sampler(30)
    ),
    define_mean(
        "x0 + ... + x7, normal", lambda X: X[:, :8].sum(axis=1), 1000, make_normal_sampler(10)
    ),
    define_mean("sin(6 x0) x1, 2 columns", compute_wave, 5000, make_uniform_sampler(2), 0.3),
    define_mean("constant, 30 columns", compute_zeros, 500, make_uniform_sampler(30)),
    define_mean("x0 + x1, 300 rows", lambda X: X[:, :2].sum(axis=1), 300, make_uniform_sampler(5)),
    define_mean(
        "2 (x0 + ... + x4), noise 0.2", compute_steep_sum, 1000, make_uniform_sampler(5), 0.2
    ),
    define_mean(
        "Friedman 1, local linear", compute_friedman1, noise=3, estimator="LocalLinearForest"
    ),
    define_mean("sin(6 x0) x1, local linear", compute_wave, 1000, estimator="LocalLinearForest"),
    define_mean("constant, local linear", compute_zeros, 1000, estimator="LocalLinearForest"),
]

PROBABILITIES = [
    define_probability(
        "rare class",
        lambda X: special.expit(X[:, 0] + X[:, 1] / 2 - 4),
        2000,
        make_normal_sampler(10),
    ),
    define_probability("rare class, uniform", lambda X: 0.06 * X[:, 0] * X[:, 1] + 0.005),
    define_probability("rare class, constant", lambda X: np.full(len(X), 0.02)),
    define_probability(
        "logistic", lambda X: special.expit(X[:, :3].sum(axis=1)), 2000, make_normal_sampler(10)
    ),
    define_probability(
        "class of 4%",
        lambda X: special.expit(3 * X[:, 0] + 1.5 * X[:, 1] - 5.8),
        3000,
        make_uniform_sampler(6),
    ),
    Design(
        "three classes",
        "ProbabilityForest",
        1500,
        draw_classes,
        [Quantity("probability", compute_class_probabilities)],
    ),
]

EFFECTS = [
    define_effect("no effect", compute_zeros),
    define_effect("x1 + x2", lambda X: X[:, 1] + X[:, 2]),
    define_effect("two hinges", lambda X: 3 * np.maximum(X[:, 1:3] - 0.5, 0).sum(axis=1)),
    define_dataset_effect(
        "confounding", "CausalForest", 800, datasets.make_treatment_effect, effect=False
    ),
    define_dataset_effect(
        "heterogeneity", "CausalForest", 800, datasets.make_treatment_effect, confounded=False
    ),
    define_dataset_effect("both", "CausalForest", 1600, datasets.make_treatment_effect),
    define_dataset_effect(
        "instrumented", "InstrumentalForest", 2000, datasets.make_instrumented_effect
    ),
    define_dataset_effect("censored", "CausalSurvivalForest", 1600, datasets.make_causal_survival),
    define_dataset_effect(
        "both, distributional", "CausalDistributionalForest", 1600, datasets.make_treatment_effect
    ),
    Design(
        "three arms",
        "MultiArmCausalForest",
        2000,
        draw_three_arms,
        [Quantity("effects", lambda X: np.maximum(X[:, :2], 0))],
    ),
]

FUNCTIONALS = [
    Design(
        "mean and scale shift",
        "DistributionalForest",
        2000,
        wrap_dataset(datasets.make_mean_scale_shift),
        [
            Quantity("mean", lambda X: SHIFT(X).mean()),
            Quantity("standard deviation", lambda X: SHIFT(X).std(), lambda d: d.std()),
            Quantity("90% quantile", lambda X: SHIFT(X).ppf(0.9), lambda d: d.quantile(0.9)),
            Quantity("P(y > 2)", lambda X: SHIFT(X).sf(2), lambda d: 1 - d.cdf(2)),
            Quantity(
                "quartiles, ellipsoid",
                lambda X: SHIFT(X).ppf([[0.25], [0.75]]).T,
                lambda d: d.quantile([0.25, 0.75]),
                is_joint=True,
            ),
        ],
    ),
    Design(
        "varying correlation",
        "DistributionalForest",
        2000,
        wrap_dataset(datasets.make_varying_correlation),
        [
            Quantity("median", compute_zeros, lambda d: d.quantile(0.5)[:, 0]),
            Quantity(
                "95% quantile",
                lambda X: np.full(len(X), special.ndtri(0.95)),
                lambda d: d.quantile(0.95)[:, 0],
            ),
            Quantity("correlation", lambda X: X[:, 0], compute_correlation),
            Quantity(
                "correlation beyond ±0.75",
                lambda X: X[:, 0],
                compute_correlation,
                select_rows=lambda X: np.abs(X[:, 0]) > 0.75,
            ),
        ],
    ),
    Design(
        "2 (x0 + ... + x4), distributional",
        "DistributionalForest",
        2000,
        MEANS[2].draw_sample,
        [
            Quantity("mean", compute_steep_sum),
            Quantity(
                "90% quantile",
                lambda X: compute_steep_sum(X) + special.ndtri(0.9),
                lambda d: d.quantile(0.9),
            ),
        ],
    ),
    Design(
        "sin(6 x0) x1, quantile forest",
        "QuantileForest",
        2000,
        MEANS[4].draw_sample,
        [Quantity("median", compute_wave)],
    ),
    Design(
        "Weibull",
        "SurvivalForest",
        2000,
        wrap_dataset(datasets.make_survival),
        [Quantity("survival", lambda X: SURVIVAL(X).sf(np.array(TIMES)[:, None]).T, times=TIMES)],
    ),
    Design(
        "constant hazard",
        "SurvivalForest",
        1000,
        draw_constant_hazard,
        [
            Quantity(
                "survival", lambda X: np.tile(np.exp(np.negative(TIMES)), (len(X), 1)), times=TIMES
            )
        ],
    ),
    Design(
        "proportional hazards",
        "SurvivalForest",
        1500,
        draw_proportional_hazards,
        [Quantity("survival", lambda X: np.exp(-np.outer(compute_hazard(X), TIMES)), times=TIMES)],
    ),
    Design("lognormal", "DistributionalForest", 1500, draw_lognormal, LOGNORMAL_QUANTITIES),
    Design(
        "lognormal, quantile forest",
        "QuantileForest",
        1500,
        draw_lognormal,
        [Quantity("median", lambda X: get_lognormal(X).median())],
    ),
    Design(
        "correlated pair",
        "DistributionalForest",
        1500,
        draw_correlated_pair,
        [Quantity("correlation", compute_true_correlation, compute_correlation)],
    ),
]

DESIGNS = MEANS + PROBABILITIES + EFFECTS + FUNCTIONALS
