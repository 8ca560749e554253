"""Saving and loading, as timed features. Each load reads the output of the preceding save."""

import functools
import os
import pickle
import tempfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bench.task import Task

_pickled = [b""]


@functools.cache
def _get_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def get_path() -> Path:
    return Path(_get_directory().name, "model")


def save_model(model: Any, _: Task) -> None:
    model.save(get_path())


def load_model(_: Any, __: Task) -> Any:
    return resolve_name("weald.load")(get_path())


def save_pickle(model: Any, _: Task) -> None:
    with get_path().open("wb") as file:
        pickle.dump(model, file, protocol=5)
        # weald's save calls fsync too.
        file.flush()
        os.fsync(file.fileno())


def load_pickle(_: Any, __: Task) -> Any:
    with get_path().open("rb") as file:
        return pickle.load(file)


def to_bytes(model: Any, _: Task) -> None:
    _pickled[0] = pickle.dumps(model, protocol=5)


def from_bytes(_: Any, __: Task) -> Any:
    return pickle.loads(_pickled[0])


IN_MEMORY = {"to bytes": to_bytes, "from bytes": from_bytes}
MODEL_FILE = {"save": save_model, "load": load_model}
PICKLE_FILE = {"save": save_pickle, "load": load_pickle}
# R has no fsync, so it is excluded from the comparison of files.
IN_R = {
    "to bytes": "bytes <- serialize(model, NULL, xdr = FALSE)",
    "from bytes": "unserialize(bytes)",
}
