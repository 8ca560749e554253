"""`extract_rules`: samples the rows, selects the rules, and estimates their predictions."""

from typing import Any

import numpy as np

from weald._data.table import Columns, find_boolean_columns
from weald._model.capabilities import Capability
from weald._model.classes import select_labels
from weald._model.estimator import ForestEstimator, get_fitted_forest
from weald._utils.constraints import IntRange, draw_seed
from weald._utils.formatting import MAX_PRINTED_ROWS
from weald.forests.classifier_mixin import unwrap_single
from weald.rule_lists.candidates import collect_candidates
from weald.rule_lists.conditions import Condition, assign_rows
from weald.rule_lists.observations import read_observations
from weald.rule_lists.rule_list import RuleList
from weald.rule_lists.sampling import sample_rows
from weald.rule_lists.selection import RuleSelector
from weald.rule_lists.targets import ClassTarget, InfluenceTarget, LossTarget

_MAX_CONDITIONS = 6
_MIN_ESTIMATION_UNITS = 5


def extract_rules(
    forest: ForestEstimator,
    X: Any,
    y: Any,
    *,
    max_rules: int = 10,
    max_conditions: int = 3,
    sample_weight: Any = None,
    event: Any = None,
    time: float | None = None,
    random_state: Any = 0,
) -> RuleList:
    """Condense a forest into a short, ordered list of rules.

    The conditions are the trees' frequent splits, with rounded thresholds. Cross-validation selects
    the number of rules. They predict means, quantiles, classes or effects as the forest does. Those
    of a survival forest predict the probability of the event by `time`.

    Parameters
    ----------
    forest : estimator
        Any fitted forest whose splits each read one column.
    X : table of shape (n_samples, n_features)
        The training table, or other rows with known responses. Effects need the training table.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The response, as in `fit`.
    max_rules : int, default=10
        The maximum number of rules, including the last, which has no condition.
    max_conditions : int, default=3
        The maximum number of conditions in a rule.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight. For the training table of an honest forest, by default that of its fit.
    event : array-like of shape (n_samples,), default=None
        For a survival forest, as in `fit`. The training table needs none.
    time : float, default=None
        For a survival forest. By default a round time by which about 75% of the events occurred.
    random_state : int, NumPy random generator or None, default=0
        The seed of the folds.

    Returns
    -------
    RuleList

    Examples
    --------
    >>> X = np.random.default_rng(0).integers(0, 10, size=(500, 4))
    >>> y = np.where((X[:, 0] > 6) & (X[:, 2] <= 3), "rare", "common")
    >>> forest = weald.RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> weald.extract_rules(forest, X, y).rules
    ('x0 > 6 and x2 <= 3', 'otherwise')
    """
    fitted = get_fitted_forest(forest)
    fitted.require_capability(Capability.COLUMN_SPLITS, "extract_rules")
    IntRange(1, MAX_PRINTED_ROWS).check("max_rules", max_rules)
    IntRange(1, _MAX_CONDITIONS).check("max_conditions", max_conditions)
    random = np.random.default_rng(draw_seed(random_state))
    columns, target, units = read_observations(fitted, X, y, sample_weight, event, time)
    is_kept = target.weights > 0
    units[is_kept] = _shuffle_units(units[is_kept], random)
    # The best of many rules exaggerates its estimate, so other rows must give the estimates.
    is_honest = isinstance(target, InfluenceTarget)
    is_estimating = is_kept & (units % 2 == 0) if is_honest else is_kept
    is_searched = is_kept & ~is_estimating if is_honest else is_kept
    rows, weights = sample_rows(fitted, columns, target, is_searched)

    candidates = collect_candidates(fitted, columns, rows, max_conditions)
    selector = RuleSelector(candidates, target, rows, weights, units[rows], max_conditions)
    selected, optimism = selector.select_rules(max_rules - 1)
    rules = [_sort_conditions([candidates.conditions[k] for k in rule]) for rule in (*selected, ())]
    if is_honest:
        rules = _drop_small_rules(rules, columns, is_estimating, units)

    assigned = assign_rows(rules, columns)
    groups = [np.flatnonzero(is_estimating & (assigned == index)) for index in range(len(rules))]
    estimates = np.array([target.compute_estimate(group) for group in groups])
    support = np.bincount(assigned, target.weights) / target.weights.sum()
    if isinstance(target, LossTarget):
        optimism = optimism * len(rows) / np.count_nonzero(is_kept)
        errors, error = _compute_errors(target, groups, estimates, support, optimism)
    elif isinstance(target, InfluenceTarget):
        errors, error = np.array([target.compute_std_error(g, units[g]) for g in groups]), None
    if isinstance(target, ClassTarget):
        fields = {"classes": unwrap_single(target.classes), "probabilities": estimates}
        predictions = select_labels(target.classes, estimates)
    else:
        fields, predictions = {}, fitted.reshape_estimates(estimates)

    booleans = find_boolean_columns(X, {c.column for rule in rules for c in rule})
    incomplete = candidates.incomplete_columns
    texts = [
        " and ".join(
            c.format(fitted.schema, c.column in incomplete, c.column in booleans) for c in rule
        )
        for rule in rules[:-1]
    ]
    shape = predictions.shape if errors.size == predictions.size else (len(rules),)
    return RuleList(
        rules=(*texts, "otherwise"),
        row_counts=np.bincount(assigned[is_kept]),
        support=support,
        predictions=predictions,
        errors=errors.reshape(shape),
        error=None if error is None else error.reshape(shape[1:])[()],
        measure=target.measure,
        output_names=target.names,
        _conditions=tuple(rules),
        _schema=fitted.schema,
        **fields,
    )


def _shuffle_units(units: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the units renumbered from 0, in a random order."""
    distinct, indices = np.unique(units, return_inverse=True)
    return random.permutation(len(distinct))[indices]


def _sort_conditions(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Order by column, with a lower bound before an upper bound."""
    return tuple(sorted(conditions, key=lambda c: (c.column, not c.is_negated)))


def _drop_small_rules(
    rules: list[tuple[Condition, ...]], columns: Columns, mask: np.ndarray, units: np.ndarray
) -> list[tuple[Condition, ...]]:
    """Drop rules until each has enough of the units in `mask` for a standard error."""
    while len(rules) > 1:
        assigned = assign_rows(rules, columns)
        counts = [len(np.unique(units[mask & (assigned == k)])) for k in range(len(rules))]
        if min(counts) >= _MIN_ESTIMATION_UNITS:
            break
        index = min(int(np.argmin(counts)), len(rules) - 2)
        rules = rules[:index] + rules[index + 1 :]
    return rules


def _compute_errors(
    target: LossTarget,
    groups: list[np.ndarray],
    estimates: np.ndarray,
    support: np.ndarray,
    optimism: np.ndarray | float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors of each rule and of the list, with `optimism` added to their mean loss.

    Selecting a rule lowers the summed loss by an amount that follows the noise and not the support,
    so a small rule gets a large correction. Its own loss may be 0, so the list's counts too.
    """
    losses = np.array(
        [
            np.average(target.compute_losses(rows, estimate), 0, target.weights[rows])
            for rows, estimate in zip(groups, estimates, strict=True)
        ]
    )
    mean_loss = (support[:, None] * losses).sum(axis=0)
    noise = np.where(mean_loss > 0, losses + mean_loss, 1)
    corrections = optimism * noise / noise.sum(axis=0) / support[:, None]
    return target.convert_losses(losses + corrections), target.convert_losses(mean_loss + optimism)
