"""A simulation design: how to draw a sample, which forest to fit, and the true quantities."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

type ColumnSampler = Callable[[int, np.random.Generator], np.ndarray]
type RowFunction = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    y: np.ndarray
    fit_params: dict[str, np.ndarray] = field(default_factory=dict)


type Sampler = Callable[[int, np.random.Generator], Sample]


@dataclass(frozen=True)
class Quantity:
    """What `predict` estimates, unless a functional or survival times are given."""

    name: str
    compute_truth: RowFunction
    functional: Callable[[Any], Any] | None = None
    times: tuple[float, ...] | None = None
    #: Returns the mask of the query rows to evaluate.
    select_rows: RowFunction | None = None
    #: Whether the entries of a row are evaluated together, by their ellipsoid.
    is_joint: bool = False


@dataclass(frozen=True)
class Design:
    name: str
    estimator: str
    row_count: int
    draw_sample: Sampler
    quantities: list[Quantity]
    parameters: dict[str, Any] = field(default_factory=dict)


def make_uniform_sampler(column_count: int) -> ColumnSampler:
    return lambda row_count, rng: rng.random((row_count, column_count))


TEN_UNIFORM_COLUMNS = make_uniform_sampler(10)


def make_normal_sampler(column_count: int, correlation: float = 0) -> ColumnSampler:
    """Return a sampler of standard normal columns with one correlation for all pairs."""

    def draw_columns(row_count: int, rng: np.random.Generator) -> np.ndarray:
        common = np.sqrt(correlation) * rng.standard_normal((row_count, 1))
        return common + np.sqrt(1 - correlation) * rng.standard_normal((row_count, column_count))

    return draw_columns


def compute_correlation(distribution: Any) -> np.ndarray:
    return distribution.corr()[:, 0, 1]


def wrap_dataset(make_dataset: Callable[..., Any], **options: Any) -> Sampler:
    """Return the sampler of a function in `weald.datasets`."""

    def draw_sample(row_count: int, rng: np.random.Generator) -> Sample:
        data = make_dataset(row_count, random_state=rng, **options)
        columns = {name: getattr(data, name, None) for name in ("treatment", "instrument", "event")}
        return Sample(data.X, data.y, {k: v for k, v in columns.items() if v is not None})

    return draw_sample


def define_mean(
    name: str,
    mean: RowFunction,
    row_count: int = 2000,
    draw_columns: ColumnSampler = TEN_UNIFORM_COLUMNS,
    noise: float = 1,
    estimator: str = "RegressionForest",
) -> Design:
    """Return the design of a mean with normal noise of standard deviation `noise`."""

    def draw_sample(row_count: int, rng: np.random.Generator) -> Sample:
        X = draw_columns(row_count, rng)
        return Sample(X, mean(X) + noise * rng.standard_normal(row_count))

    return Design(name, estimator, row_count, draw_sample, [Quantity("mean", mean)])


def define_probability(
    name: str,
    probability: RowFunction,
    row_count: int = 2000,
    draw_columns: ColumnSampler = TEN_UNIFORM_COLUMNS,
) -> Design:
    """Return the design of a binary class."""

    def draw_sample(row_count: int, rng: np.random.Generator) -> Sample:
        X = draw_columns(row_count, rng)
        return Sample(X, rng.random(row_count) < probability(X))

    quantity = Quantity("probability", lambda X: np.c_[1 - probability(X), probability(X)])
    return Design(name, "ProbabilityForest", row_count, draw_sample, [quantity])


def define_effect(
    name: str,
    effect: RowFunction,
    row_count: int = 2000,
    draw_columns: ColumnSampler = TEN_UNIFORM_COLUMNS,
    propensity: RowFunction = lambda X: 0.5,
    baseline: RowFunction = lambda X: 0,
    estimator: str = "CausalForest",
) -> Design:
    """Return the design of a binary treatment with standard normal noise."""

    def draw_sample(row_count: int, rng: np.random.Generator) -> Sample:
        X = draw_columns(row_count, rng)
        treatment = (rng.random(row_count) < propensity(X)).astype(float)
        y = baseline(X) + (treatment - 0.5) * effect(X) + rng.standard_normal(row_count)
        return Sample(X, y, {"treatment": treatment})

    return Design(name, estimator, row_count, draw_sample, [Quantity("effect", effect)])


def define_dataset_effect(
    name: str, estimator: str, row_count: int, make_dataset: Callable[..., Any], **options: Any
) -> Design:
    """Return the design of an effect in `weald.datasets`."""
    data = make_dataset(1, **options)
    parameters = {} if data.horizon is None else {"horizon": data.horizon}
    sampler = wrap_dataset(make_dataset, **options)
    return Design(
        name, estimator, row_count, sampler, [Quantity("effect", data.effect)], parameters
    )
