"""Doubly robust pseudo-outcomes for censored times, with the outcome's conditional mean.

Time up to the horizon is divided into bins. With Q the expected outcome given survival of a bin,
the pseudo-outcome sums the changes in Q over the bins in which a row was observed, each divided by
the probability of being uncensored until then. Within a bin, events precede censoring.
"""

from dataclasses import dataclass, replace

import numpy as np

from weald import _core
from weald._data.table import append_column
from weald._data.training_data import TrainingData
from weald._model.queries import select_rows
from weald._utils.batching import iter_slices
from weald._utils.warnings import warn
from weald.forests.causal.assignment import Assignment
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.overlap import OverlapWarning

_MAX_BINS = 100
_BATCH_ROWS = 8192
_SURVIVAL_MIN_SAMPLES_SPLIT = 16
# An estimated probability of being uncensored may be 0, so it is clipped.
_MIN_PROBABILITY = 0.01
_WARNING_PROBABILITY = 0.05


@dataclass(frozen=True)
class FollowUp:
    """Each row's time as a bin. The last bin is for the rows that survive the horizon."""

    bins: np.ndarray
    #: Whether the row's outcome was observed, and the outcome if so.
    is_observed: np.ndarray
    outcomes: np.ndarray
    #: The mean outcome of the events in each bin.
    bin_outcomes: np.ndarray

    @classmethod
    def from_times(
        cls, time: np.ndarray, event: np.ndarray, is_kept: np.ndarray, horizon: float, is_mean: bool
    ) -> FollowUp:
        """Bin by quantiles of the kept rows' times, or by each distinct time if there are few."""
        survives = (time > horizon) | ((time == horizon) & ~event)
        if time.max() < horizon:
            raise ValueError(
                f"horizon is {horizon:g}, but no row was followed beyond {time.max():g}. Choose "
                "a time that many rows reach."
            )
        if not (event & ~survives).any():
            raise ValueError(
                f"No event was observed up to horizon={horizon:g}, so there is no effect to "
                "estimate. Check event, or choose a later horizon."
            )
        early_times = time[is_kept & ~survives]
        edges = np.unique(early_times)
        if len(edges) > _MAX_BINS:
            levels = np.linspace(0, 1, _MAX_BINS + 1)[1:]
            edges = np.unique(np.quantile(early_times, levels, method="inverted_cdf"))
        bins = np.where(survives, len(edges), np.searchsorted(edges, time))
        outcomes = np.minimum(time, horizon) if is_mean else survives.astype(np.float64)
        is_observed = event | survives
        counts = np.bincount(bins, is_kept & is_observed, len(edges) + 1)
        sums = np.bincount(bins, (is_kept & is_observed) * outcomes, len(edges) + 1)
        defaults = np.r_[edges, horizon] if is_mean else np.r_[np.zeros(len(edges)), 1]
        return cls(bins, is_observed, outcomes, np.divide(sums, counts, defaults, where=counts > 0))

    def compute_pseudo_outcomes(
        self, rows: slice, survival: np.ndarray, uncensored: np.ndarray
    ) -> np.ndarray:
        """Return the pseudo-outcomes of `rows`, from their curves at the start of each bin."""
        bins, values, is_observed = self.bins[rows], self.bin_outcomes, self.is_observed[rows]
        # The outcome increases by one step for each bin that is survived.
        tail_sums = np.cumsum((survival[:, 1:] * np.diff(values))[:, ::-1], axis=1)[:, ::-1]
        expected = np.zeros_like(survival)
        np.divide(tail_sums, survival[:, :-1], out=expected[:, :-1], where=survival[:, :-1] > 0)
        expected += values
        inverse = 1 / np.maximum(uncensored, _MIN_PROBABILITY)
        survived = np.arange(len(values) - 1) < (bins + ~is_observed)[:, None]
        changes = np.einsum("nc,nc,nc->n", np.diff(expected), inverse[:, :-1], survived)
        last = np.arange(len(bins)), bins
        residuals = is_observed * (self.outcomes[rows] - expected[last]) * inverse[last]
        return expected[:, 0] + changes + residuals


def estimate_pseudo_outcomes(
    fitter: NuisanceFitter, follow_up: FollowUp, assignment: Assignment
) -> np.ndarray:
    """Return the pseudo-outcomes, from out-of-bag curves given X and the treatment."""
    data, bins, arms = fitter.data, follow_up.bins, assignment.arms
    last_bin = len(follow_up.bin_outcomes) - 1
    doses = fitter.estimates["treatment_hat"] + assignment.residuals[:, 0] if arms is None else arms
    schema = replace(data.schema, column_count=data.schema.column_count + 1, names=None)
    tree_count, clusters = min(500, fitter.options["trees"]), data.clusters
    options = {"min_samples_split": _SURVIVAL_MIN_SAMPLES_SPLIT, "trees": tree_count}
    if fitter.strata is not None:
        # A curve has no intercept to shift, so these trees must include other rows of each cluster.
        clusters = None
        options |= {"equalize_clusters": False, "count": 0}
    augmented = TrainingData(schema, append_column(data.columns, doses), data.weights, clusters)
    if fitter.options["columns_per_node"]:
        options["columns_per_node"] = fitter.options["columns_per_node"] + 1
    is_censored = ~follow_up.is_observed
    # Half a bin later, so that a bin's events are not at risk of its censoring.
    times = bins + is_censored / 2
    models = [
        fitter.fit_model(name, "survival", options, augmented, y=times, event=event)
        for name, event in (("event", ~is_censored & (bins < last_bin)), ("censoring", is_censored))
    ]
    oob_query = augmented.make_query(out_of_bag=True)
    bin_starts = np.arange(last_bin + 1) - 0.25

    pseudo_outcomes, probabilities = np.zeros((2, len(bins)))
    for rows in iter_slices(len(bins), _BATCH_ROWS):
        query = select_rows(oob_query, np.arange(rows.start, rows.stop))
        survival, uncensored = (
            _core.predict_survival_curves(model, query, bin_starts, "kaplan_meier", fitter.context)
            for model in models
        )
        pseudo_outcomes[rows] = follow_up.compute_pseudo_outcomes(rows, survival, uncensored)
        probabilities[rows] = uncensored[np.arange(len(query)), bins[rows]]
    if count := np.count_nonzero(probabilities[data.kept_mask] < _WARNING_PROBABILITY):
        message = (
            f"Heavy censoring: {count:,} rows had a probability below {_WARNING_PROBABILITY} of "
            "staying uncensored until their time, so effects are weakly identified. Choose an "
            "earlier horizon."
        )
        warn(message, OverlapWarning)
    return pseudo_outcomes
