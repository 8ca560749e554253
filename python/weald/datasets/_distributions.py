"""Simulations of a response with a known conditional distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import special, stats

from weald._utils.constraints import Choice
from weald.datasets._arguments import Array, Seed, validate_shape


@dataclass(frozen=True)
class Simulation:
    """A sample and the conditional distribution that it was drawn from.

    Attributes
    ----------
    X, y : ndarray
        Covariates and responses.
    law : callable
        Takes complete rows as a 2-D array and returns a frozen SciPy distribution shaped like
        their y, with ``mean()``, ``std()``, ``ppf(q)``, ``pdf(t)``, ``sf(t)`` and so on.
        With several responses it holds the marginal distributions.
    relevant : tuple of int
        The columns on which the distribution depends.
    event : ndarray of bool or None
        For survival times: true where y is the event, false where it is censored.
    correlation : callable or None
        Takes rows and returns the correlation of the two responses.
    sobol_indices : ndarray or None
        The total Sobol index of each column.
    """

    X: Array
    y: Array
    law: Callable[[Array], Any]
    relevant: tuple[int, ...]
    event: Array | None = None
    correlation: Callable[[Array], Array] | None = None
    sobol_indices: Array | None = None


def make_mean_scale_shift(
    n_samples: int = 1000, n_features: int = 10, *, missing: bool = False, random_state: Seed = 0
) -> Simulation:
    """Simulate a response whose mean jumps with one column and whose scale jumps with another.

    ``y = 0.8 (x0 > 0) + (1 + (x1 > 0)) e``. Columns are uniform on (-1, 1), except that x2 is
    x0 plus such a variable: a proxy with no effect of its own. From Näf (2023).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 3 columns.
    missing : bool
        Make values missing at random: each row picks one column, which is NaN with a probability
        that increases with the sum of its other values. The rest of the sample is unchanged.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, validate_shape(n_samples, n_features, min_features=3))
    X[:, 2] += X[:, 0]
    data = _draw_sample(
        X, lambda X: stats.norm(0.8 * (X[:, 0] > 0), 1.0 + (X[:, 1] > 0)), (0, 1), rng
    )
    return replace(data, X=_mask_at_random(X, rng)) if missing else data


def make_distribution_shift(
    n_samples: int = 2000,
    n_features: int = 40,
    *,
    shift: Literal["mean", "scale", "shape"] = "scale",
    random_state: Seed = 0,
) -> Simulation:
    """Simulate a response whose distribution changes where x0 passes 0, among many noise columns.

    Columns are uniform on (-1, 1). Splitting on the mean finds only the first kind of shift.
    From Athey, Tibshirani and Wager (2019), and Ćevid et al. (2022).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X.
    shift : {"mean", "scale", "shape"}
        A standard normal's mean becomes 0.8, or its standard deviation becomes 2, or N(1, 1)
        becomes the exponential distribution with the same mean and variance.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    distributions = {
        "mean": lambda X: stats.norm(0.8 * (X[:, 0] > 0)),
        "scale": lambda X: stats.norm(0.0, 1.0 + (X[:, 0] > 0)),
        # Pearson's type III is normal at skewness 0 and exponential at skewness 2.
        "shape": lambda X: stats.pearson3(2.0 * (X[:, 0] > 0), loc=1.0),
    }
    Choice(*distributions).check("shift", shift)
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, validate_shape(n_samples, n_features, min_features=1))
    return _draw_sample(X, distributions[shift], (0,), rng)


def make_varying_correlation(
    n_samples: int = 2000, n_features: int = 5, *, random_state: Seed = 0
) -> Simulation:
    """Simulate two standard normal responses whose correlation is x0.

    Columns are uniform on (-1, 1). From Näf, Emmenegger, Bühlmann and Meinshausen (2023).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
        With ``correlation``.
    """
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, validate_shape(n_samples, n_features, min_features=1))
    y = rng.standard_normal((n_samples, 2))
    y[:, 1] = X[:, 0] * y[:, 0] + np.sqrt(1 - X[:, 0] ** 2) * y[:, 1]
    return Simulation(
        X, y, lambda X: stats.norm(np.zeros((len(X), 2))), (0,), correlation=lambda X: X[:, 0]
    )


def make_correlated_mean_scale(
    n_samples: int = 2000, n_features: int = 10, *, random_state: Seed = 0
) -> Simulation:
    """Simulate correlated columns, of which two set the mean and three the scale.

    ``y = 2 x0 + x1 + 2 (|x2| + |x3| + |x4|) e``. Columns are standard normal with correlations
    of 0.5, but the last is a proxy for x0, with 0.9. From Bénard, Näf and Josse (2024).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 6 columns.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    rng = np.random.default_rng(random_state)
    noise = rng.standard_normal(validate_shape(n_samples, n_features, min_features=6))
    correlation = (1 + np.eye(n_features)) / 2
    correlation[0, -1] = correlation[-1, 0] = 0.9
    X = noise @ np.linalg.cholesky(correlation).T

    def get_distribution(X: Array) -> Any:
        return stats.norm(2 * X[:, 0] + X[:, 1], 2 * np.abs(X[:, 2:5]).sum(axis=1))

    return _draw_sample(X, get_distribution, (0, 1, 2, 3, 4), rng)


def make_uniform_responses(
    n_samples: int = 2000, n_features: int = 10, *, random_state: Seed = 0
) -> Simulation:
    """Simulate two responses, uniform on (x0, x0 + 1) and on (0, x1).

    Columns are uniform on (0, 1). From Bénard, Näf and Josse (2024).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 2 columns.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    rng = np.random.default_rng(random_state)
    X = rng.random(validate_shape(n_samples, n_features, min_features=2))

    def get_distribution(X: Array) -> Any:
        return stats.uniform(np.c_[X[:, 0], np.zeros(len(X))], np.c_[np.ones(len(X)), X[:, 1]])

    return _draw_sample(X, get_distribution, (0, 1), rng)


def make_correlated_interactions(n_samples: int = 3000, *, random_state: Seed = 0) -> Simulation:
    """Simulate products of correlated columns, with known total Sobol indices.

    The mean is ``1.5 x0 x1`` where x2 is positive and ``x3 x4`` elsewhere, and noise makes a tenth
    of y's variance. The five columns are standard normal; x0 and x1 have correlation 0.9, and
    x3 and x4 have 0.6. After Bénard, Da Veiga and Scornet (2022).

    Parameters
    ----------
    n_samples : int
        The number of rows.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
        With ``sobol_indices``.
    """
    slope, strong, weak = 1.5, 0.9, 0.6
    rng = np.random.default_rng(random_state)
    X = rng.standard_normal(validate_shape(n_samples, 5, min_features=5))
    X[:, 1] = strong * X[:, 0] + np.sqrt(1 - strong**2) * X[:, 1]
    X[:, 4] = weak * X[:, 3] + np.sqrt(1 - weak**2) * X[:, 4]

    # The product of two standard normals with correlation r has mean r and mean square 1 + 2 r².
    squares = slope**2 * (1 + 2 * strong**2) + 1 + 2 * weak**2
    variance = (squares / 2 - (slope * strong + weak) ** 2 / 4) / 0.9
    first, second = slope**2 * (1 - strong**2) / 2, (1 - weak**2) / 2
    switch = (squares - 2 * slope * strong * weak) / 4

    def get_distribution(X: Array) -> Any:
        x0, x1, x2, x3, x4 = X.T[:5]
        mean = np.where(x2 > 0, slope * x0 * x1, x3 * x4)
        return stats.norm(mean, np.sqrt(0.1 * variance))

    indices = np.array([first, first, switch, second, second]) / variance
    return replace(_draw_sample(X, get_distribution, (0, 1, 2, 3, 4), rng), sobol_indices=indices)


def make_survival(
    n_samples: int = 2000, n_features: int = 10, *, random_state: Seed = 0
) -> Simulation:
    """Simulate Weibull survival times, about a third of them censored.

    The shape is 1.5 and the scale is ``exp(x0 - (x1 > 0.5))``. Censoring is exponential with
    mean ``1.5 + 2 x2``. Columns are uniform on (0, 1).

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X, with at least 3 columns.
    random_state : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
        With ``event``. ``law(X).sf(t)`` is the survival function of the uncensored time.
    """
    rng = np.random.default_rng(random_state)
    X = rng.random(validate_shape(n_samples, n_features, min_features=3))
    data = _draw_sample(
        X, lambda X: stats.weibull_min(1.5, scale=np.exp(X[:, 0] - (X[:, 1] > 0.5))), (0, 1), rng
    )
    censoring = rng.exponential(1.5 + 2 * X[:, 2])
    return replace(data, y=np.minimum(data.y, censoring), event=data.y <= censoring)


def _draw_sample(
    X: Array, law: Callable[[Array], Any], relevant: tuple[int, ...], rng: np.random.Generator
) -> Simulation:
    distribution = law(X)
    y = distribution.rvs(size=distribution.mean().shape, random_state=rng)
    return Simulation(X, y, law, relevant)


def _mask_at_random(X: Array, rng: np.random.Generator) -> Array:
    rows, columns = np.arange(len(X)), rng.integers(X.shape[1], size=len(X))
    other_sums = X.sum(axis=1) - X[rows, columns]
    is_missing = rng.random(len(X)) < special.expit(
        (other_sums - other_sums.mean()) / (other_sums.std() or 1.0)
    )
    X = X.copy()
    X[rows[is_missing], columns[is_missing]] = np.nan
    return X
