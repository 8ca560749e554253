"""Constraints on the values of parameters and arguments."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has an invalid value or type."""


class ParameterConstraint:
    """A predicate with its description. Constraints combine with `|`."""

    def __init__(self, description: str, accepts: Callable[[Any], bool]) -> None:
        self.description, self.accepts = description, accepts

    def __or__(self, other: ParameterConstraint) -> ParameterConstraint:
        return ParameterConstraint(
            f"{self.description.replace(' or ', ', ')} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        """Raise `ParameterError` unless the value is accepted."""
        if not self.accepts(value):
            raise ParameterError(f"{name} must be {self.description}, got {value!r}.")


class InstanceOf(ParameterConstraint):
    """Instances of the given types."""

    def __init__(self, types: Any, description: str) -> None:
        super().__init__(description, lambda value: isinstance(value, types))


class Choice(ParameterConstraint):
    """The given strings."""

    def __init__(self, *options: str) -> None:
        description = " or ".join(map(repr, options))
        super().__init__(description, lambda value: isinstance(value, str) and value in options)


class IntRange(ParameterConstraint):
    """Integers from `low` to `high`, inclusive."""

    def __init__(self, low: int, high: int | None = None) -> None:
        limit = 2**63 - 1 if high is None else high
        description = f"an int >= {low}" if high is None else f"an int from {low} to {high:,}"
        super().__init__(description, lambda value: is_integer(value) and low <= value <= limit)


class FloatRange(ParameterConstraint):
    """Finite numbers in an interval, whose `ends` are closed or open."""

    def __init__(
        self, low: float, high: float = math.inf, ends: Literal["[]", "(]", "[)", "()"] = "[]"
    ) -> None:
        def accepts(value: Any) -> bool:
            if not isinstance(value, Real) or isinstance(value, bool):
                return False
            is_excluded = (ends[0] == "(" and value == low) or (ends[1] == ")" and value == high)
            return low <= float(value) <= high and not is_excluded and math.isfinite(value)

        if high == math.inf:
            super().__init__(f"a float {'>=' if ends[0] == '[' else '>'} {low}", accepts)
        else:
            super().__init__(f"a float in {ends[0]}{low}, {high}{ends[1]}", accepts)


def is_integer(value: Any) -> bool:
    """Return whether `value` is an integer other than a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


NONE = ParameterConstraint("None", lambda value: value is None)
BOOLEAN = InstanceOf(bool | np.bool_, "a bool")
ARRAY = ParameterConstraint("an array", lambda value: np.ndim(value) > 0)
FRACTION = FloatRange(0, 1, "(]")
N_JOBS = ParameterConstraint("a non-zero int", lambda n: is_integer(n) and n != 0) | NONE
VERBOSE = IntRange(0) | BOOLEAN
RANDOM_STATE = (
    IntRange(0)
    | InstanceOf(np.random.RandomState | np.random.Generator, "a NumPy random generator")
    | NONE
)


def draw_seed(random_state: Any) -> int:
    """Return the seed for a `random_state`. None draws from NumPy's global state."""
    RANDOM_STATE.check("random_state", random_state)
    if is_integer(random_state):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(8)) >> 1
