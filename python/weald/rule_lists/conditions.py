"""A test on one column, whose text and whose evaluation select the same rows."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np

from weald._data.schema import Schema
from weald._data.table import Columns, count_rows, iter_dense_columns
from weald._utils.formatting import escape_unprintable, format_number

_MAX_DIGITS = 17


class Condition(NamedTuple):
    """A value passes if it is at most `threshold` or is one of `codes`, unless `is_negated`.

    With neither, no value passes, which leaves a test for missing values.
    """

    column: int
    threshold: float | None = None
    codes: tuple[int, ...] = ()
    is_negated: bool = False
    accepts_missing: bool = False
    #: Whether the column holds float32 values, whose 0.1 exceeds that of float64.
    is_single_precision: bool = False

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        """Return whether each encoded value passes."""
        if self.threshold is None:
            passes = np.isin(values, self.codes)
        else:
            passes = values <= np.float64(compute_bound(self.threshold, self.is_single_precision))
        return np.where(np.isnan(values), self.accepts_missing, passes != self.is_negated)

    def negate(self, has_missing: bool, level_count: int) -> Condition:
        """Return the condition that the other rows of a column pass."""
        if level_count - 1 <= 2 * len(self.codes) and 0 < len(self.codes) < level_count:
            others = tuple(code for code in range(level_count) if code not in self.codes)
            return self._replace(codes=others, accepts_missing=has_missing != self.accepts_missing)
        # A new level is encoded as missing, and must pass "not in".
        accepts_missing = not self.accepts_missing if has_missing else bool(self.codes)
        return self._replace(is_negated=not self.is_negated, accepts_missing=accepts_missing)

    def format(self, schema: Schema, has_missing: bool, is_boolean: bool) -> str:
        """Write the test in the user's names and levels."""
        name = escape_unprintable(schema.feature_names[self.column])
        levels = schema.levels.get(self.column)
        if self.codes and levels:
            listed = ", ".join(repr(levels[code]) for code in self.codes)
            if len(self.codes) == 1:
                test = f"{'!=' if self.is_negated else '='} {listed}"
            else:
                test = f"{'not in' if self.is_negated else 'in'} {{{listed}}}"
        elif self.threshold is None:
            return f"{name} is {'not ' if self.is_negated else ''}missing"
        elif is_boolean and not levels:
            test = f"= {self.is_negated}"
        else:
            threshold = self.threshold
            bound = repr(levels[int(threshold)]) if levels else format_number(threshold, None)
            test = f"{'>' if self.is_negated else '<='} {bound}"
        if self.codes and self.is_negated and not self.accepts_missing:
            return f"({name} {test} and not missing)"
        has_alternative = self.accepts_missing and has_missing
        return f"({name} {test} or missing)" if has_alternative else f"{name} {test}"


def assign_rows(rules: Sequence[Sequence[Condition]], columns: Columns) -> np.ndarray:
    """Return the index of the first rule whose conditions each row passes. The last has none."""
    passes = np.ones((len(rules), count_rows(columns)), dtype=bool)
    indices = sorted({condition.column for rule in rules for condition in rule})
    for column, values in zip(indices, iter_dense_columns(columns, indices), strict=True):
        for index, rule in enumerate(rules):
            for condition in rule:
                if condition.column == column:
                    passes[index] &= condition.evaluate(values)
    return passes.argmax(axis=0)


def compute_bound(threshold: float, is_single_precision: bool) -> float:
    """Return the largest value of a column that reads as at most `threshold`."""
    with np.errstate(over="ignore"):
        rounded = float(np.float32(threshold))
    return max(threshold, rounded) if is_single_precision and np.isfinite(rounded) else threshold


def find_short_threshold(
    threshold: float, low: float, high: float, is_single_precision: bool
) -> float:
    """Return the shortest decimal in [low, high) that is nearest to `threshold`."""
    if low <= 0 < high:
        return 0.0
    exact = Decimal(float(np.nan_to_num(threshold)))
    for exponent in range(exact.adjusted() + 1, exact.adjusted() - _MAX_DIGITS, -1):
        unit = Decimal(1).scaleb(exponent)
        neighbors = [float(exact.quantize(unit, mode)) for mode in (ROUND_FLOOR, ROUND_CEILING)]
        for candidate in sorted(neighbors, key=lambda value: abs(value - threshold)):
            if low <= compute_bound(candidate, is_single_precision) < high:
                return candidate
    return low
