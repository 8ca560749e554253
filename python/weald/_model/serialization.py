"""Estimators in model files, and the versioned state of pickles."""

import copyreg
import json
import os
from typing import Any

from weald import _core
from weald._model import migrations
from weald._model.codec import STATE_ATTACHMENT, SavedEstimator, StateDecoder, encode_state
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import ESTIMATOR_CLASSES
from weald._utils.runtime import make_context

_FORMAT_VERSION = 2


def save(estimator: SavedEstimator, fitted: FittedForest, path: str | os.PathLike[str]) -> None:
    """Write the model of `fitted`, with the estimator's state in its attachments."""
    model = fitted.model
    attachments = encode_state(estimator, model, fitted.context)
    model.save(os.fspath(path), attachments, fitted.context)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a forest that was saved from Python, C++ or C.

    Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted forest.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer weald.
    """
    model, attachments = _core.load(os.fspath(path), make_context())
    if STATE_ATTACHMENT not in attachments:
        return _wrap_native_model(model)
    try:
        state = json.loads(attachments.pop(STATE_ATTACHMENT).tobytes())
        decoder = StateDecoder if "forest" in state else migrations.Format1Decoder
        estimator = decoder(model, attachments).decode(state)
        estimator.get_fitted_forest()
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise _core.FormatError(
            f"{os.fspath(path)!r} is damaged or comes from a newer weald: {error!r}"
        ) from error
    return estimator


def make_pickle_state(**entries: Any) -> dict[str, Any]:
    """Return the result of a `__getstate__`. The keys are part of the format."""
    return {"format": _FORMAT_VERSION, **entries}


def read_pickle_state(instance: object, state: dict[str, Any]) -> dict[str, Any]:
    """Return the argument of `instance.__setstate__` in the current format."""
    if "format" not in state:
        return migrations.migrate_pickle_state(instance, state)
    if state["format"] != _FORMAT_VERSION:
        raise _core.FormatError(
            f"The pickle has format {state['format']}, but this weald reads up to "
            f"{_FORMAT_VERSION}. Upgrade weald."
        )
    return state


def unpickle_model(data: bytes) -> _core.Model:
    """Read the model in a pickle. Pickles name this function as `weald.unpickle_model`."""
    return _core.from_bytes(data, make_context())


def _wrap_native_model(model: _core.Model) -> Any:
    for cls in ESTIMATOR_CLASSES.values():
        if (estimator := cls.from_native_model(model)) is not None:
            return estimator
    raise ValueError(f"No estimator loads a model of the type {model.type_name!r}.")


copyreg.pickle(_core.Model, lambda model: (unpickle_model, (model.to_bytes(make_context()),)))
