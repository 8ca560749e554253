"""Whether a group of training rows has the variation that identifies an effect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A dose is restored from its residual and its conditional mean, with a rounding error.
_ROUNDING_TOLERANCE = 16 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Arms:
    """Each training row's arm of a treatment or an instrument."""

    name: str
    codes: np.ndarray
    labels: Sequence[str]

    def describe_missing_contrast(self, rows: np.ndarray) -> str | None:
        """Return what `rows` lack, or None if they include every arm."""
        counts = np.bincount(self.codes[rows], minlength=len(self.labels))
        if counts.all():
            return None
        missing = ", ".join(repr(label) for arm, label in enumerate(self.labels) if not counts[arm])
        found = "only one arm" if np.count_nonzero(counts) == 1 else "only some arms"
        return f"{found} of the {self.name} (no row of {missing})"


@dataclass(frozen=True)
class Doses:
    """Each training row's values of a numeric treatment or instrument: means plus residuals."""

    name: str
    means: np.ndarray
    residuals: np.ndarray
    #: One for each column.
    labels: Sequence[str] = ("all rows",)

    def describe_missing_contrast(self, rows: np.ndarray) -> str | None:
        """Return what `rows` lack, or None if each column varies."""
        means, residuals = (v[rows].reshape(len(rows), -1) for v in (self.means, self.residuals))
        doses = means + residuals
        tolerances = _ROUNDING_TOLERANCE * (np.abs(means) + np.abs(residuals)).max(axis=0)
        for column in np.flatnonzero(np.ptp(doses, axis=0) <= tolerances).tolist():
            suffix = f" column {self.labels[column]!r}" if len(self.labels) > 1 else ""
            return f"only one value of the {self.name}{suffix} ({doses[0, column]:g})"
        return None


#: What must vary in each group of rows that gets an estimate. The first variable is the one that is
#: unconfounded given X: the instrument, if there is one.
type AssignedVariables = Sequence[Arms | Doses]


def validate_variation(
    variables: AssignedVariables, rows: np.ndarray, group_name: str, advice: str
) -> None:
    """Raise unless each variable varies among the training rows of the named group."""
    for variable in variables:
        if cause := variable.describe_missing_contrast(rows):
            raise ValueError(
                f"{group_name} contains {cause}, but an effect compares both treated rows and "
                f"controls, or several doses. {advice}"
            )
