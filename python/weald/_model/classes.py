"""The layout of a model's classes: those of each response are consecutive outputs."""

from itertools import accumulate

import numpy as np

from weald import _core


def get_class_counts(model: _core.Model) -> np.ndarray:
    """Return the number of classes of each response."""
    return np.array(model.parameters["class_counts"], dtype=np.intp)


def get_class_bounds(model: _core.Model) -> list[int]:
    """Return the first output index of each response, followed by the output count."""
    return [0, *accumulate(model.parameters["class_counts"])]


def split_probabilities(model: _core.Model, probabilities: np.ndarray) -> list[np.ndarray]:
    """Split the last axis of the class probabilities by response."""
    return np.split(probabilities, get_class_bounds(model)[1:-1], axis=-1)


def stack_probabilities(model: _core.Model, probabilities: np.ndarray) -> np.ndarray:
    """Return rows × responses × classes, padded with 0 for responses with fewer classes."""
    parts = split_probabilities(model, probabilities)
    stacked = np.zeros((len(probabilities), len(parts), max(part.shape[1] for part in parts)))
    for response, part in enumerate(parts):
        stacked[:, response, : part.shape[1]] = part
    return stacked


def get_class_codes(model: _core.Model) -> np.ndarray:
    """Return each training row's index in `classes_`, of shape (rows, responses)."""
    return model.targets.astype(np.intp) - get_class_bounds(model)[:-1]


def predict_class_codes(model: _core.Model, probabilities: np.ndarray) -> np.ndarray:
    """Return the index of each response's most probable class, along the last axis."""
    parts = split_probabilities(model, probabilities)
    return np.stack([part.argmax(axis=-1) for part in parts], axis=-1)


def split_by_classes(classes: list[np.ndarray], probabilities: np.ndarray) -> list[np.ndarray]:
    """Split the last axis of the probabilities by response, given each one's labels."""
    return np.split(probabilities, list(accumulate(map(len, classes[:-1]))), axis=-1)


def select_labels(classes: list[np.ndarray], probabilities: np.ndarray) -> np.ndarray:
    """Return the most probable labels, with a column for each response if there are several."""
    if len(classes) == 1:
        return classes[0][probabilities.argmax(axis=1)]
    pairs = zip(classes, split_by_classes(classes, probabilities), strict=True)
    columns = [labels[part.argmax(axis=1)] for labels, part in pairs]
    is_mixed = len({column.dtype.kind for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if is_mixed else None)
