"""Regression coefficients with t intervals and t tests."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from weald._model.codec import register_record
from weald.results.estimate import Estimate


@register_record
@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Estimate):
    """An `Estimate` of regression coefficients, with t intervals and t tests against 0.

    Attributes
    ----------
    degrees_of_freedom : int
        The cluster count minus 1 or, without clusters, the row count minus the coefficient count.
    one_sided : bool
        Whether the tests are for a positive coefficient only.
    """

    degrees_of_freedom: int = 1
    one_sided: bool = False

    @property
    def p_value(self) -> np.ndarray:
        """The p-value of each coefficient."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = self.estimate / self.std_error
        if self.one_sided:
            return scipy.special.stdtr(self.degrees_of_freedom, -statistic)
        return 2 * scipy.special.stdtr(self.degrees_of_freedom, -np.abs(statistic))

    def _get_columns(self) -> dict[str, Any]:
        return super()._get_columns() | {"p (one-sided)" if self.one_sided else "p": self.p_value}

    def _compute_margin(self) -> Any:
        return scipy.special.stdtrit(self.degrees_of_freedom, (1 + self.level) / 2) * self.std_error
