"""The column names and levels of a training table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from weald import _core
from weald._data.level_keys import parse_level_key
from weald._data.type_checks import normalize_text

type Level = str | bool | int | float

_PARSERS: dict[str, Callable[[str], Level]] = {"s": str, "b": "True".__eq__, "i": int, "f": float}
_TYPE_CODES = {str: "s", bool: "b", int: "i", float: "f"}


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    column_count : int
        Number of columns.
    names : tuple of str or None
        Column names, if the table has any.
    levels : dict
        The levels of each categorical column: numbers in ascending order, then text by code point.
        An ordered column has all its declared levels, in their declared order.
    empty_columns : frozenset of int
        Columns that held no value. Their type is unknown, so queries may hold text there.
    ordered_columns : frozenset of int
        The columns in `levels` that are split by a threshold on their codes.
    """

    column_count: int
    names: tuple[str, ...] | None = None
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)
    empty_columns: frozenset[int] = field(default=frozenset(), compare=False)
    ordered_columns: frozenset[int] = frozenset()

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The column names, or x0, x1, ... for a table without any."""
        return self.names or tuple(f"x{index}" for index in range(self.column_count))

    @property
    def unordered_columns(self) -> list[int]:
        """The columns in `levels` that are split into any two sets of levels, ascending."""
        return sorted(self.levels.keys() - self.ordered_columns)

    @cached_property
    def codes_by_key(self) -> dict[int, dict[Hashable, int]]:
        """Each categorical column's codes by `parse_level_key`."""
        return {
            index: {parse_level_key(text): code for code, text in enumerate(texts)}
            for index, texts in self.get_level_texts().items()
        }

    @cached_property
    def codes_by_text(self) -> dict[int, dict[str, int]]:
        """Each categorical column's codes by level text, built once for all predictions."""
        return {
            index: {text: code for code, text in enumerate(texts)}
            for index, texts in self.get_level_texts().items()
        }

    @cached_property
    def levels_by_normalized_text(self) -> dict[int, dict[str, str]]:
        """Each categorical column's level texts by `normalize_text`."""
        return {
            index: {normalize_text(text): text for text in texts}
            for index, texts in self.get_level_texts().items()
        }

    def get_level_texts(self) -> dict[int, list[str]]:
        """Return the text by which native programs look each level up."""
        return {index: list(map(str, levels)) for index, levels in self.levels.items()}

    def to_state(self) -> dict[str, Any]:
        """Return, as JSON values, what `from_model` needs beyond names and texts."""
        types = {
            str(index): "".join(_TYPE_CODES[type(level)] for level in levels)
            for index, levels in self.levels.items()
            if not all(isinstance(level, str) for level in levels)
        }
        return {"level_types": types, "empty_columns": sorted(self.empty_columns)}

    @classmethod
    def from_model(cls, model: _core.Model, state: Mapping[str, Any] | None) -> Schema:
        """Rebuild a schema from a model file. Without a state, all levels are text."""
        ordered_levels = model.ordered_levels
        level_texts = model.levels | ordered_levels
        levels: dict[int, tuple[Level, ...]] = {
            index: tuple(texts) for index, texts in sorted(level_texts.items()) if texts
        }
        empty_columns: frozenset[int] = frozenset()
        if state is not None:
            try:
                for key, type_codes in state["level_types"].items():
                    pairs = zip(type_codes, level_texts[int(key)], strict=True)
                    levels[int(key)] = tuple(_PARSERS[code](text) for code, text in pairs)
                empty_columns = frozenset(state["empty_columns"])
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise ValueError(f"The model's column schema is damaged: {error!r}.") from error
        ordered = frozenset(levels.keys() & ordered_levels.keys())
        return cls(
            model.column_count, tuple(model.column_names) or None, levels, empty_columns, ordered
        )


def decode_levels(codes: np.ndarray, levels: Sequence[Level]) -> np.ndarray:
    """Return the level of each code as an object array, with NaN where the code is NaN."""
    cells = codes.astype(object)
    is_known = ~np.isnan(codes)
    cells[is_known] = [levels[int(code)] for code in codes[is_known]]
    return cells
