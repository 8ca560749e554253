"""Boruta: the selection of all columns that are more important than shuffled copies."""

from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from weald._data.schema import Schema
from weald._data.table import select_table_columns
from weald._data.training_data import TrainingData
from weald._model.estimator import ForestEstimator
from weald._utils.constraints import (
    N_JOBS,
    NONE,
    VERBOSE,
    FloatRange,
    InstanceOf,
    IntRange,
    draw_seed,
)
from weald._utils.runtime import ProgressBar
from weald._utils.warnings import warn
from weald.results.importance import Importance
from weald.selection._rounds import RoundScorer
from weald.selection._shadows import append_shadows

_CONSTRAINTS = {
    "estimator": InstanceOf(ForestEstimator, "a forest of weald") | NONE,
    "max_iter": IntRange(1),
    "alpha": FloatRange(0, 0.5, "(]"),
    "n_jobs": N_JOBS,
    "verbose": VERBOSE,
}


class BorutaSelector(AutoRequestMixin, SelectorMixin, BaseEstimator):
    """Select all the columns that are relevant to a response (Kursa and Rudnicki 2010).

    Each round adds a shuffled copy of every column, fits a forest, and counts a hit for each column
    whose out-of-bag permutation importance exceeds that of every copy. A binomial test on the hits
    confirms or rejects the column. Redundant columns are confirmed too.

    Parameters
    ----------
    estimator : forest of weald, default=None
        The forest of each round, which is not modified. None chooses a small one from the arguments
        of `fit`: causal with `treatment`, survival with `event`, a classifier if y holds labels or
        at most 10 distinct integers, and otherwise a regressor.
    random_state : int, NumPy random generator or None, default=None
        The seed of the shuffles and of the forests. It replaces that of `estimator`.
    max_iter : int, default=100
        The maximum number of rounds.
    alpha : float, default=0.01
        The level of each tail of the test, before its correction for the number of columns.
    n_jobs : int, default=None
        The thread count. None takes that of `estimator`, or what OpenMP allows.
    verbose : int, default=0
        Always show a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each column is confirmed. `transform` keeps these.
    tentative_ : ndarray of shape (n_features,)
        Whether each column is neither confirmed nor rejected.
    importance_ : Importance
        Each column's mean z-score over the rounds before its rejection.
    n_iter_ : int
        The number of rounds.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names seen in `fit`, if the table had any.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> selector = weald.BorutaSelector(random_state=0).fit(X, X[:, 1] + X[:, 4] ** 2)
    >>> selector.get_support(indices=True)
    array([1, 4])
    """

    __module__ = "weald"  # Pickles name the public path.
    __metadata_request__fit = {"treatment": True, "event": True, "instrument": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: ForestEstimator | None = None,
        random_state: Any = None,
        *,
        max_iter: int = 100,
        alpha: float = 0.01,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state
        self.max_iter = max_iter
        self.alpha = alpha
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        treatment: Any = None,
        event: Any = None,
        instrument: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Run rounds until no further column can be confirmed or rejected within `max_iter`.

        Parameters
        ----------
        X, y, sample_weight, clusters, treatment, event, instrument, **fit_params
            As in the forest's own `fit`. With `treatment`, the selected columns are those that
            modify the effect.

        Returns
        -------
        self
        """
        for name, constraint in _CONSTRAINTS.items():
            constraint.check(f"{name} of {type(self).__name__}", getattr(self, name))
        rng = np.random.default_rng(draw_seed(self.random_state))
        read_data = TrainingData.read if self.estimator is None else self.estimator.read_data
        data = read_data(X, sample_weight, clusters)
        if data.unit_count < 2:
            raise ValueError(
                "BorutaSelector needs out-of-bag rows, but X has only 1 "
                f"{'sample' if clusters is None else 'cluster'} of positive weight."
            )
        fit_params |= {"treatment": treatment, "event": event, "instrument": instrument}
        arguments = {name: value for name, value in fit_params.items() if value is not None}
        settings = {"random_state": int(rng.integers(2**63))}
        settings |= {"n_jobs": self.n_jobs} if self.n_jobs else {}
        scorer = RoundScorer.prepare(self.estimator, data, y, arguments, settings)
        self._run_rounds(scorer, data, rng)
        self.n_features_in_ = data.schema.column_count
        self.__dict__.pop("feature_names_in_", None)
        if data.schema.names is not None:
            self.feature_names_in_ = np.array(data.schema.names, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the confirmed columns.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            A table with the columns of `fit`.

        Returns
        -------
        table of shape (n_rows, n_confirmed)
            Of the same type as X, with its dtypes and its index.
        """
        indices = self.get_support(indices=True)
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        schema = Schema(self.n_features_in_, names)
        table = select_table_columns(X, schema, indices.tolist(), type(self).__name__)
        if not len(indices):
            warn("No features were selected: no column is more important than its shuffled copies.")
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _run_rounds(
        self, scorer: RoundScorer, data: TrainingData, rng: np.random.Generator
    ) -> None:
        column_count = data.schema.column_count
        is_confirmed, is_rejected = np.zeros((2, column_count), dtype=bool)
        hit_counts, round_counts = np.zeros((2, column_count), dtype=np.intp)
        score_sums = np.zeros(column_count)
        bar = ProgressBar(bool(self.verbose))
        try:
            for round_count in range(1, self.max_iter + 1):
                active = np.flatnonzero(~is_rejected)
                table = append_shadows(data, active, rng)
                z_scores = scorer.compute_z_scores(table, int(rng.integers(2**63)))
                scores, shadow_scores = np.split(z_scores, [len(active)])
                hit_counts[active] += scores > max(shadow_scores.max(), 0)
                score_sums[active] += scores
                round_counts[active] += 1
                counts = np.stack([hit_counts, round_count - hit_counts])
                is_tentative = ~is_confirmed & ~is_rejected
                # Holm's correction rejects in fewer rounds. Confirmation keeps Bonferroni's.
                levels = self.alpha / np.array([[is_tentative.sum()], [column_count]])
                is_low = scipy.special.bdtr(counts, round_count, 0.5) < levels
                is_rejected |= is_tentative & is_low[0]
                is_confirmed |= is_tentative & is_low[1]
                bar.update("selecting", round_count, self.max_iter)
                # The counts only grow, so these are the lowest p-values that remain possible.
                is_decidable = scipy.special.bdtr(counts, self.max_iter, 0.5) < levels
                if not (is_decidable & ~is_confirmed & ~is_rejected).any():
                    break
        finally:
            bar.close()
        self.support_, self.tentative_ = is_confirmed, ~is_confirmed & ~is_rejected
        names = data.schema.feature_names
        self.importance_ = Importance(score_sums / round_counts, names, "mean z-score")
        self.n_iter_ = round_count
