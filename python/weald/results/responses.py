"""The points on which conditional distributions put their weight."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald import _core
from weald._data.sources import as_array
from weald._data.validation import check_response, get_response_names
from weald._model.capabilities import Capability
from weald.results.transformation import Transformation


@dataclass(eq=False)
class Responses:
    """A matrix with a row for each training row and a column for each output."""

    matrix: np.ndarray
    #: Whether the user's y was 1-D, so that results get no output axis.
    is_1d: bool
    names: tuple[str, ...] | None = None
    #: Whether the matrix is the model's `targets`, whose index the model holds.
    is_model_targets: bool = False
    #: If set, it maps the model's shifted points to the distribution's, and `targets` to `matrix`.
    transformation: Transformation | None = None
    _index: _core.ResponseIndex | None = field(default=None, init=False, repr=False)

    @classmethod
    def from_model(cls, model: _core.Model, is_1d: bool) -> Responses:
        """Return the training responses of a model."""
        # `output_names` labels the estimate, whose outputs may be quantile levels instead.
        names = model.output_names if Capability.RESPONSE_MEAN in model.capabilities else ()
        return cls(model.targets, is_1d, tuple(names) or None, is_model_targets=True)

    @classmethod
    def from_result(cls, result: Any, row_count: int) -> Responses:
        """Validate what the function of `transform` returned for the training responses."""
        values = check_response(result, row_count, "The result of f")
        matrix = values.reshape(row_count, -1)
        matrix.setflags(write=False)
        names = get_response_names(result)
        return cls(matrix, values.ndim == 1, tuple(names) if names else None)

    @property
    def values(self) -> np.ndarray:
        """The responses in the shape of the user's y."""
        return self.restore_shape(self.matrix)

    @property
    def output_count(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    @property
    def custom_matrix(self) -> np.ndarray | None:
        """The matrix, or None if the model has it."""
        return None if self.is_model_targets else self.matrix

    def get_index(self, model: _core.Model) -> _core.ResponseIndex | None:
        """Return the core's argument `y`, in which None selects the model's own points.

        Those also serve a transformation, which the caller applies.
        """
        if self._index is None and not self.is_model_targets and self.transformation is None:
            self._index = _core.ResponseIndex(model, self.matrix)
        return self._index

    def restore_shape(self, result: np.ndarray) -> np.ndarray:
        """Drop the output axis of a result, which is its second, if y had none."""
        return result[:, 0] if self.is_1d else result

    def check_points(self, points: Any, row_count: int | None, name: str) -> np.ndarray:
        """Return points of the response's space as a matrix, matched by column name.

        A `row_count` of None accepts any number of points.
        """
        if row_count is None:
            row_count = len(np.atleast_1d(as_array(points, name)))
        labels = [str(label) for label in getattr(points, "columns", ())]
        matrix = check_response(points, row_count, name)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.shape[1] != self.output_count:
            raise ValueError(
                f"{name} has {matrix.shape[1]} columns, but the response has {self.output_count}."
            )
        if self.names and len(labels) > 1 and labels != list(self.names):
            if sorted(labels) != sorted(self.names) or len(set(labels)) < len(labels):
                raise ValueError(f"{name} has the columns {labels}, expected {list(self.names)}.")
            matrix = matrix[:, [labels.index(label) for label in self.names]]
        return matrix
