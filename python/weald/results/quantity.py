"""The quantity that an explanation is about: its label, and the names of its outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald._model.capabilities import Capability
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import FloatRange, is_integer
from weald._utils.formatting import format_number


@dataclass(frozen=True)
class Quantity:
    """What is estimated for each row."""

    label: str
    #: The shape of one row's estimate, and a name for each of its entries.
    shape: tuple[int, ...]
    output_names: tuple[str, ...]
    #: The output that a plot shows by default.
    default_output: int = 0

    def find_output(self, output: Any) -> int:
        """Return the flat index of the output that the user named, or of the default one."""
        if output is None:
            return self.default_output
        if is_integer(output) and 0 <= output < len(self.output_names):
            return int(output)
        if not is_integer(output) and str(output) in self.output_names:
            return self.output_names.index(str(output))
        raise ValueError(
            f"output must be one of {self.output_names} or an index into them, got {output!r}."
        )

    def format_label(self, index: int) -> str:
        """Return the label of one output."""
        return f"{self.label}: {self.output_names[index]}" if self.shape else self.label


def describe_quantity(fitted: FittedForest, quantile: Any = None, time: Any = None) -> Quantity:
    """Validate `quantile` and `time`, and describe what they or else `predict` estimate."""
    model = fitted.model
    if time is not None:
        fitted.require_capability(Capability.SURVIVAL_CURVES, "The argument time")
        FloatRange(0).check("time", time)
    if quantile is not None:
        fitted.require_capability(Capability.DISTRIBUTION, "The argument quantile")
        FloatRange(0, 1).check("quantile", quantile)
        shape = () if fitted.has_1d_response else model.targets.shape[1:]
        return make_quantity(f"{_format_level(quantile)} quantile", shape, model.output_names)
    if time is not None:
        return make_quantity(f"survival at {format_number(time)}", ())
    if "levels" in model.parameters:
        levels = list(map(_format_level, model.parameters["levels"]))
        label = "quantile" if fitted.estimate_shape else f"{levels[0]} quantile"
        return make_quantity(label, fitted.estimate_shape, levels)
    if Capability.CLASSES in fitted.capabilities:
        names = make_quantity("", fitted.estimate_shape, model.output_names).output_names
        return Quantity("probability", fitted.estimate_shape, names, int(len(names) == 2))
    labels = {Capability.EFFECTS: "treatment effect", Capability.SURVIVAL_CURVES: "risk score"}
    label = next((labels[key] for key in labels if key in fitted.capabilities), "prediction")
    return make_quantity(label, fitted.estimate_shape, model.output_names)


def make_quantity(label: str, shape: tuple[int, ...], names: Any = ()) -> Quantity:
    """Return a quantity whose outputs have the `names` if there is one for each, or indices."""
    if len(names) != np.prod(shape):
        names = [", ".join(map(str, index)) for index in np.ndindex(shape)]
    return Quantity(label, shape, tuple(names))


def _format_level(level: float) -> str:
    return f"{100 * level:g}%"
