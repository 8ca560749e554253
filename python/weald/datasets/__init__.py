"""Seeded simulations with a known ground truth, for examples, tests and benchmarks.

Each function returns the sample and functions that evaluate the ground truth at any rows::

    data = make_mean_scale_shift(1000, random_state=0)
    data.X, data.y
    data.law(X_new).ppf(0.95)  # the true 95% quantile of each row

In the formulas columns count from 0, and the noise ``e`` is standard normal.
"""

from weald._utils.public_modules import assign_public_module
from weald.datasets._distributions import (
    Simulation,
    make_correlated_interactions,
    make_correlated_mean_scale,
    make_distribution_shift,
    make_mean_scale_shift,
    make_survival,
    make_uniform_responses,
    make_varying_correlation,
)
from weald.datasets._effects import (
    EffectSimulation,
    make_causal_survival,
    make_instrumented_effect,
    make_separately_confounded_effect,
    make_treatment_effect,
)

__all__ = [
    "EffectSimulation",
    "Simulation",
    "make_causal_survival",
    "make_correlated_interactions",
    "make_correlated_mean_scale",
    "make_distribution_shift",
    "make_instrumented_effect",
    "make_mean_scale_shift",
    "make_separately_confounded_effect",
    "make_survival",
    "make_treatment_effect",
    "make_uniform_responses",
    "make_varying_correlation",
]

assign_public_module(__name__)
