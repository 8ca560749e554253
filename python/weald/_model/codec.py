"""Saved state as JSON, with arrays and models as separate attachments.

Only registered classes are ever constructed, so reading runs no code from the file.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from weald import _core
from weald._utils.parameters import ESTIMATOR_CLASSES
from weald._utils.runtime import make_context

#: The attachment that holds the JSON.
STATE_ATTACHMENT = "python"

#: Arrays of bytes by name. They share the memory of the arrays that they stand for.
type Attachments = dict[str, np.ndarray]

_ARRAY_KINDS = "biufUMm"
_RECORD_CLASSES: dict[str, type] = {}


class SavedEstimator(Protocol):
    """What the codec needs of an estimator."""

    def get_params(self, deep: bool) -> dict[str, Any]:
        """Return the parameters by name."""

    def get_fitted_state(self) -> dict[str, Any] | None:
        """Return the fitted state, or None if there is none."""


def register_record[T](cls: type[T]) -> type[T]:
    """Allow a public dataclass in saved state. Its name and its fields are part of the format."""
    _RECORD_CLASSES[cls.__name__] = cls
    return cls


def encode_state(value: Any, model: _core.Model, context: _core.Context) -> Attachments:
    """Return the attachments that hold `value` in the file of `model`."""
    encoder = _StateEncoder(model, context, {})
    text = json.dumps(encoder.encode(value))
    return encoder.attachments | {STATE_ATTACHMENT: np.frombuffer(text.encode(), np.uint8)}


@dataclasses.dataclass
class _StateEncoder:
    model: _core.Model
    context: _core.Context
    attachments: Attachments

    def encode(self, value: Any) -> Any:
        """Return a JSON value. An object has one key, which is the type of its content."""
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return list(map(self.encode, value))
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(item)) for item in value.items()]}
        if isinstance(value, _core.Model):
            if value is self.model:
                return {"model": None}
            return {"model": self._attach(np.frombuffer(value.to_bytes(self.context), np.uint8))}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # Its state has advanced since the fit, so it cannot reproduce it.
        name = type(value).__name__
        if dataclasses.is_dataclass(value) and type(value) is _RECORD_CLASSES.get(name):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"record": [name, self.encode(fields)]}
        if type(value) is ESTIMATOR_CLASSES.get(name):
            return {"forest": self._encode_estimator(value)}
        if isinstance(value, range) or hasattr(value, "__array__"):
            return self._encode_array(np.asarray(value))
        raise TypeError(f"A model file cannot hold a value of type {name}. Use pickle instead.")

    def _encode_estimator(self, estimator: SavedEstimator) -> Any:
        parameters, fitted_state = estimator.get_params(deep=False), estimator.get_fitted_state()
        return self.encode([type(estimator).__name__, parameters, fitted_state])

    def _encode_array(self, array: np.ndarray) -> Any:
        if array.dtype.kind not in _ARRAY_KINDS:
            return {"objects": [array.shape, self.encode(array.ravel().tolist())]}
        return {"array": [array.shape, array.dtype.str, self._attach(array)]}

    def _attach(self, array: np.ndarray) -> str:
        name = f"{STATE_ATTACHMENT}.{len(self.attachments)}"
        self.attachments[name] = array.ravel().view(np.uint8)
        return name


@dataclasses.dataclass
class StateDecoder:
    """The inverse of `encode_state`."""

    model: _core.Model
    #: Each is consumed once, so that a small file cannot expand into many copies.
    attachments: Attachments

    def decode(self, value: Any) -> Any:
        """Return the object that a JSON value encodes."""
        if isinstance(value, list):
            return list(map(self.decode, value))
        match value:
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(items)}:
                return dict(self.decode(items))
            case {"model": None}:
                return self.model
            case {"model": name}:
                return _core.from_bytes(self.attachments.pop(name).tobytes(), make_context())
            case {"objects": [shape, list(items)]}:
                return np.fromiter(self.decode(items), dtype=object).reshape(shape)
            case {"array": [shape, str(dtype), name]} if np.dtype(dtype).kind in _ARRAY_KINDS:
                return np.frombuffer(self.attachments.pop(name), dtype).reshape(shape)
            case {"record": [name, fields]}:
                return _RECORD_CLASSES[name](**self.decode(fields))
            case {"forest": list(state)}:
                return make_estimator(*self.decode(state))
            case dict():
                raise ValueError(f"unknown entry {list(value)!r}")
        return value


def make_estimator(
    name: str, parameters: Mapping[str, Any], fitted_state: Mapping[str, Any] | None
) -> Any:
    """Construct a registered estimator. Parameters that were not saved take their defaults."""
    estimator = ESTIMATOR_CLASSES[name](**parameters)
    if fitted_state is not None:
        estimator.set_fitted_state(fitted_state)
    return estimator
