"""Simulations of a treatment with a known effect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats

from weald._utils.constraints import FloatRange
from weald.datasets._arguments import Array, Seed, validate_shape


@dataclass(frozen=True)
class EffectSimulation:
    """A sample with a binary treatment, and the treatment's true effect.

    Attributes
    ----------
    X, y, treatment : ndarray
        Covariates, outcomes and treatments (0 or 1).
    effect, propensity : callable
        Each takes rows as a 2-D array. They return the conditional average effect and the
        probability of treatment.
    instrument : ndarray or None
        A binary instrument.
    event : ndarray of bool or None
        For survival times: true where y is the event, false where it is censored.
    horizon : float or None
        For survival times: the effect is on the mean of ``min(time, horizon)``.
    """

    X: Array
    y: Array
    treatment: Array
    effect: Callable[[Array], Array]
    propensity: Callable[[Array], Array]
    instrument: Array | None = None
    event: Array | None = None
    horizon: float | None = None


def make_treatment_effect(
    n_samples: int = 1600,
    n_features: int = 10,
    *,
    effect: bool = True,
    confounded: bool = True,
    random_state: Seed = 0,
) -> EffectSimulation:
    """Simulate a treatment whose effect increases steeply as x0 and x1 pass 1/3.

    ``y = m + (treatment - 1/2) effect + e``, with columns uniform on (0, 1). From Wager and Athey
    (2018), and Athey, Tibshirani and Wager (2019).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 2 columns.
    effect : bool
        If true the effect ranges from 1 to 4. Otherwise it is 0.
    confounded : bool
        If true the propensity depends on x0 and ``m = 2 x0 - 1``. Otherwise they are 1/2 and 0.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    EffectSimulation
    """
    rng = np.random.default_rng(random_state)
    X = rng.random(validate_shape(n_samples, n_features, min_features=2))
    return _simulate_treatment(X, effect, 0 if confounded else None, rng)


def make_separately_confounded_effect(
    n_samples: int = 2000, n_features: int = 5, *, effect: bool = True, random_state: Seed = 0
) -> EffectSimulation:
    """Simulate :func:`make_treatment_effect` with x2 as the confounder in place of x0.

    From Näf, Emmenegger, Bühlmann and Meinshausen (2023).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 3 columns.
    effect : bool
        If false, the treated and the controls have the same conditional distribution.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    EffectSimulation
    """
    rng = np.random.default_rng(random_state)
    X = rng.random(validate_shape(n_samples, n_features, min_features=3))
    return _simulate_treatment(X, effect, 2, rng)


def make_instrumented_effect(
    n_samples: int = 2000, n_features: int = 10, *, nuisance: float = 1.0, random_state: Seed = 0
) -> EffectSimulation:
    """Simulate a randomized offer of treatment, which rows with high noise accept more often.

    ``y = m + (treatment - 1/2) effect + e``, where the effect is ``max(0, x0) + max(0, x1)``.
    Columns are standard normal. From Athey, Tibshirani and Wager (2019).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 4 columns.
    nuisance : float
        The size of the main effect: ``m = nuisance (max(0, x2) + max(0, x3))``.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    EffectSimulation
        With ``instrument``.
    """
    rng = np.random.default_rng(random_state)
    X = rng.standard_normal(validate_shape(n_samples, n_features, min_features=4))
    noise = rng.standard_normal(n_samples)
    instrument = rng.binomial(1, 2 / 3, n_samples)
    treatment = instrument * rng.binomial(1, special.expit(noise))

    def compute_effect(X: Array) -> Array:
        return np.maximum(X[:, :2], 0).sum(axis=1)

    baseline = nuisance * np.maximum(X[:, 2:4], 0).sum(axis=1)
    y = baseline + (treatment - 0.5) * compute_effect(X) + noise
    return EffectSimulation(
        X, y, treatment, compute_effect, lambda X: np.full(len(X), 1 / 3), instrument
    )


def make_causal_survival(
    n_samples: int = 2000, n_features: int = 10, *, horizon: float = 1.5, random_state: Seed = 0
) -> EffectSimulation:
    """Simulate a confounded treatment that prolongs censored, exponential survival times.

    The mean time is ``exp(x0 - 1/2 + 1.5 x1 treatment)`` and the propensity depends on x0.
    Censoring is exponential with mean ``3 + 2 x2``. Columns are uniform on (0, 1).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 3 columns.
    horizon : float
        The effect is on the mean of ``min(time, horizon)``.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    EffectSimulation
        With ``event`` and ``horizon``.
    """
    FloatRange(0, ends="()").check("horizon", horizon)
    rng = np.random.default_rng(random_state)
    X = rng.random(validate_shape(n_samples, n_features, min_features=3))

    def compute_mean_time(X: Array, treatment: Array | int) -> Array:
        return np.exp(X[:, 0] - 0.5 + 1.5 * X[:, 1] * treatment)

    def compute_effect(X: Array) -> Array:
        treated, control = compute_mean_time(X, 1), compute_mean_time(X, 0)
        return control * np.expm1(-horizon / control) - treated * np.expm1(-horizon / treated)

    propensity = partial(_compute_propensity, confounder=0)
    treatment = rng.binomial(1, propensity(X))
    time = rng.exponential(compute_mean_time(X, treatment))
    censoring = rng.exponential(3 + 2 * X[:, 2])
    y, event = np.minimum(time, censoring), time <= censoring
    return EffectSimulation(
        X, y, treatment, compute_effect, propensity, event=event, horizon=horizon
    )


def _compute_propensity(X: Array, confounder: int | None) -> Array:
    if confounder is None:
        return np.full(len(X), 0.5)
    return (1 + stats.beta.pdf(X[:, confounder], 2, 4)) / 4


def _simulate_treatment(
    X: Array, has_effect: bool, confounder: int | None, rng: np.random.Generator
) -> EffectSimulation:
    def compute_effect(X: Array) -> Array:
        return has_effect * (1 + special.expit(20 * (X[:, :2] - 1 / 3))).prod(axis=1)

    propensity = partial(_compute_propensity, confounder=confounder)
    treatment = rng.binomial(1, propensity(X))
    baseline = 0.0 if confounder is None else 2 * X[:, confounder] - 1
    y = baseline + (treatment - 0.5) * compute_effect(X) + rng.standard_normal(len(X))
    return EffectSimulation(X, y, treatment, compute_effect, propensity)
