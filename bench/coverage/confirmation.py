"""Designs that played no part in choosing the formula of the standard error or its constants."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from bench.coverage.design import (
    Design,
    Quantity,
    Sample,
    compute_correlation,
    define_effect,
    define_mean,
    define_probability,
    make_normal_sampler,
    make_uniform_sampler,
)

TIMES = (0.2, 0.6, 1.2)


def compute_peak(X: np.ndarray) -> np.ndarray:
    return 3 * np.exp(-6 * ((X[:, :3] - 0.5) ** 2).sum(axis=1))


def compute_valley(X: np.ndarray) -> np.ndarray:
    return np.abs(X[:, 0]) + np.tanh(2 * X[:, 1])


def draw_binary(row_count: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((row_count, 12)) < 0.4).astype(float)


def draw_clustered(row_count: int, rng: np.random.Generator) -> Sample:
    """Draw clusters of 10 rows with a random intercept, and noise of 4 degrees of freedom."""
    X, clusters = rng.standard_normal((row_count, 6)), np.arange(row_count) // 10
    noise = 0.5 * rng.standard_normal(row_count)[clusters] + rng.standard_t(4, row_count)
    return Sample(X, compute_valley(X) + noise, {"clusters": clusters})


def draw_skewed_noise(row_count: int, rng: np.random.Generator) -> Sample:
    return Sample(rng.standard_normal((row_count, 6)), rng.gamma(2, size=row_count))


def compute_slope(X: np.ndarray) -> np.ndarray:
    return 1 + X[:, 0] * X[:, 1] - X[:, 2] / 2


def draw_dose(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.random((row_count, 8))
    dose = X[:, 3] + rng.standard_normal(row_count)
    y = 2 * X[:, 3] + compute_slope(X) * dose + rng.standard_normal(row_count)
    return Sample(X, y, {"treatment": dose})


def draw_instrumented(row_count: int, rng: np.random.Generator) -> Sample:
    X, confounder = rng.random((row_count, 5)), rng.standard_normal(row_count)
    instrument = rng.integers(2, size=row_count)
    treatment = (2 * instrument - 1 + confounder > 0).astype(float)
    y = 3 * X[:, 0] ** 2 * treatment + (confounder + rng.standard_normal(row_count)) / 2
    return Sample(X, y, {"treatment": treatment, "instrument": instrument})


def get_log_logistic(X: np.ndarray) -> stats.rv_continuous:
    return stats.fisk(2.5, scale=np.exp(X[:, :4].sum(axis=1) - 2.4))


def draw_log_logistic(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.random((row_count, 9))
    time, censoring = get_log_logistic(X).rvs(random_state=rng), rng.exponential(2.5, row_count)
    return Sample(X, np.minimum(time, censoring), {"event": time <= censoring})


def get_gamma(X: np.ndarray) -> stats.rv_continuous:
    return stats.gamma(2 + 4 * X[:, 0] + 3 * X[:, 1] * X[:, 2], scale=0.5 + X[:, 3] / 2)


def draw_gamma(row_count: int, rng: np.random.Generator) -> Sample:
    X = rng.random((row_count, 8))
    return Sample(X, get_gamma(X).rvs(random_state=rng))


def draw_common_factor(row_count: int, rng: np.random.Generator) -> Sample:
    X, noise = rng.random((row_count, 6)), rng.standard_normal((row_count, 3))
    return Sample(X, X[:, :1] * noise[:, :1] + noise[:, 1:] / 2)


def compute_ridge(X: np.ndarray) -> np.ndarray:
    return 3 * np.tanh(X[:, 0] + X[:, 1] / 2) + np.abs(X[:, 2]) + X[:, 3]


def draw_common_mean(row_count: int, rng: np.random.Generator) -> Sample:
    X, noise = rng.standard_normal((row_count, 7)), rng.standard_normal((row_count, 3))
    return Sample(X, compute_ridge(X)[:, None] + 0.5 * noise[:, :1] + np.sqrt(0.75) * noise[:, 1:])


COMMON_MEAN_QUANTITIES = [
    Quantity(
        "10% quantile",
        lambda X: compute_ridge(X) + special.ndtri(0.1),
        lambda d: d.quantile(0.1)[:, 0],
    ),
    Quantity("correlation", lambda X: np.full(len(X), 0.25), compute_correlation),
]
PEAK = define_mean("peak in 3 of 8 columns", compute_peak, 1500, make_uniform_sampler(8), 0.7)
GAMMA_QUANTITIES = [
    Quantity("mean", lambda X: get_gamma(X).mean()),
    Quantity("75% quantile", lambda X: get_gamma(X).ppf(0.75), lambda d: d.quantile(0.75)),
    Quantity("P(y > 7)", lambda X: get_gamma(X).sf(7), lambda d: 1 - d.cdf(7)),
]

DESIGNS = [
    PEAK,
    define_mean(
        "x0 + x1 x2 / 2, 20 correlated columns",
        lambda X: X[:, 0] + X[:, 1] * X[:, 2] / 2,
        1500,
        make_normal_sampler(20, 0.5),
    ),
    define_mean(
        "sum of 6 binary columns", lambda X: X[:, :6] @ np.linspace(0.2, 1, 6), 1500, draw_binary
    ),
    Design(
        "clusters, heavy tails",
        "RegressionForest",
        2000,
        draw_clustered,
        [Quantity("mean", compute_valley)],
    ),
    Design(
        "constant, skewed noise",
        "RegressionForest",
        1200,
        draw_skewed_noise,
        [Quantity("mean", lambda X: np.full(len(X), 2))],
    ),
    replace(PEAK, name="peak, local linear", estimator="LocalLinearForest"),
    define_effect(
        "confounded wave",
        lambda X: np.sin(2 * X[:, 0]) + X[:, 1] / 2,
        2500,
        make_normal_sampler(6),
        lambda X: special.expit(X[:, 2] / 2),
        lambda X: X[:, 2],
    ),
    define_effect(
        "constant, confounded",
        lambda X: np.ones(len(X)),
        1500,
        make_uniform_sampler(6),
        lambda X: 0.3 + 0.4 * X[:, 0],
        lambda X: 2 * X[:, 0] + X[:, 1],
    ),
    Design("dose", "CausalForest", 1500, draw_dose, [Quantity("effect", compute_slope)]),
    Design(
        "instrument",
        "InstrumentalForest",
        2000,
        draw_instrumented,
        [Quantity("effect", lambda X: 3 * X[:, 0] ** 2)],
    ),
    define_probability(
        "class of 3%, one column",
        lambda X: special.ndtr(0.8 * X[:, 0] - 2.4),
        2500,
        make_normal_sampler(8, 0.3),
    ),
    define_probability(
        "ring",
        lambda X: special.expit(3 - 2 * (X[:, :2] ** 2).sum(axis=1)),
        1500,
        make_normal_sampler(7),
    ),
    Design(
        "log-logistic times",
        "SurvivalForest",
        1200,
        draw_log_logistic,
        [
            Quantity(
                "survival",
                lambda X: get_log_logistic(X).sf(np.array(TIMES)[:, None]).T,
                times=TIMES,
            )
        ],
    ),
    define_mean(
        "product and root, centred",
        lambda X: 8 * X[:, 0] * X[:, 1] + 5 * np.sqrt(X[:, 2]) + 3 * X[:, 3:6].sum(axis=1),
        1200,
        make_uniform_sampler(9),
        estimator="DistributionalForest",
    ),
    Design(
        "common mean, centred",
        "DistributionalForest",
        1500,
        draw_common_mean,
        COMMON_MEAN_QUANTITIES,
    ),
    Design("gamma", "DistributionalForest", 1500, draw_gamma, GAMMA_QUANTITIES),
    Design(
        "gamma, quantile forest",
        "QuantileForest",
        1500,
        draw_gamma,
        [Quantity("median", lambda X: get_gamma(X).median())],
    ),
    Design(
        "common factor",
        "DistributionalForest",
        1500,
        draw_common_factor,
        [
            Quantity(
                "correlation", lambda X: X[:, 0] ** 2 / (X[:, 0] ** 2 + 0.25), compute_correlation
            )
        ],
    ),
]
