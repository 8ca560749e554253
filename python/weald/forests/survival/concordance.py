"""Harrell's concordance of risk scores with censored times, in O(n log n)."""

from typing import Any

import numpy as np

from weald._data.sources import as_array
from weald._data.validation import check_sample_weight, check_survival


def concordance(risk: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> float:
    """Compute the fraction of comparable pairs in which the earlier event has the higher risk.

    This is Harrell's C. A pair is comparable if one row's event comes before the other's time, or
    at the time at which the other is censored. A tie in risk counts half.

    Parameters
    ----------
    risk : array-like of shape (n_rows,)
        Scores that increase with the hazard. Rows with NaN, as from `oob_predict`, are ignored.
    y : array-like of shape (n_rows,)
        The times, or a structured array of events and times.
    sample_weight : array-like of shape (n_rows,), default=None
        A pair's weight is the product of its rows' weights.
    event : array-like of shape (n_rows,), default=None
        True where the event was observed. Required unless y is structured.

    Returns
    -------
    float
        NaN if no pair is comparable.
    """
    risk = as_array(risk, "risk")
    if risk.ndim != 1 or risk.dtype.kind not in "biuf":
        raise ValueError(
            f"risk must be a 1-D numeric array, got dtype {risk.dtype} and shape {risk.shape}."
        )
    time, event = check_survival(y, event, len(risk))
    weights = check_sample_weight(sample_weight, len(risk))
    weights = np.ones(len(time)) if weights is None else weights / weights.max()
    # By descending time, so that the rows comparable with an event precede its run of ties.
    order = np.lexsort((event, -time))
    order = order[~np.isnan(risk[order])]
    time, event, risk, weights = time[order], event[order], risk[order], weights[order]
    is_run_start = np.ones(len(order), dtype=bool)
    is_run_start[1:] = (time[1:] != time[:-1]) | (event[1:] != event[:-1])
    ends = np.maximum.accumulate(np.where(is_run_start, np.arange(len(order)), 0))[event]
    pair_weight = weights[event] @ _compute_prefix_sums(weights)[ends]
    if not pair_weight:
        return np.nan
    ranks = np.unique(risk, return_inverse=True)[1]
    concordant = _sum_weights_below(ranks, weights, ends, ranks[event])
    return float(weights[event] @ concordant / pair_weight)


def _sum_weights_below(
    ranks: np.ndarray, weights: np.ndarray, ends: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Sum the weights before each end whose rank is below its bound, and half of those at it.

    Each pass partitions the rows stably by one bit of the rank, from the highest. The rows that
    agree with a bound in all bits so far then form one slice, and only its limits are tracked.
    """
    begins = np.zeros_like(ends)
    below = np.zeros(len(ends))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_low = (ranks >> bit) & 1 == 0
        bound_is_high = (bounds >> bit) & 1 == 1
        low_counts = _compute_prefix_sums(is_low)
        low_weight = _compute_prefix_sums(weights * is_low)
        below += bound_is_high * (low_weight[ends] - low_weight[begins])
        low_count, low_begins, low_ends = low_counts[-1], low_counts[begins], low_counts[ends]
        begins = np.where(bound_is_high, low_count + begins - low_begins, low_begins)
        ends = np.where(bound_is_high, low_count + ends - low_ends, low_ends)
        order = np.argsort(~is_low, kind="stable")
        ranks, weights = ranks[order], weights[order]
    weight = _compute_prefix_sums(weights)
    return below + (weight[ends] - weight[begins]) / 2


def _compute_prefix_sums(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])
