"""What a family's module defines. Peers' interpreters import this, so it needs only NumPy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bench.case import Source
from bench.implementations import Implementation, RImplementation
from bench.metrics import Metric
from bench.task import Task

type Kind = Literal["classification", "regression"]

_R_SETUP = """
.as_frame <- function(values) {
  frame <- setNames(as.data.frame(values), paste0("x", seq_len(ncol(values))))
  frame[is.na(frame)] <- NA
  for (j in which(level_counts > 0)) frame[[j]] <- factor(frame[[j]], seq_len(level_counts[j]) - 1)
  frame
}
X <- .as_frame(X)
X_test <- .as_frame(X_test)
if (class_count > 0) y <- factor(y, seq_len(class_count) - 1)
train <- cbind(X, y = y)
set.seed(1)
"""


@dataclass(frozen=True)
class Comparison:
    name: str
    kind: Kind
    # The first is the baseline of the ratios. A classifier predicts labels or probabilities.
    implementations: Sequence[Implementation]
    tree_count: int = 100
    # A limit on the training rows, for slow peers.
    max_rows: int = 10_000
    # None is the misclassification rate or the RMSE.
    metric: Metric | None = None
    # Simulations by name, which replace the real tables.
    designs: Mapping[str, Callable[[Source], Task]] = field(default_factory=dict)


def define_r(
    package: str, fit: str, predict: str, *, name: str = "", takes_missing: bool = False
) -> RImplementation:
    """Describe an R peer.

    `fit` is code over `trees`, `threads`, the data frame `X`, `y` (a factor for classes), and
    `train`, which holds both. `predict` is code over `model` and the data frame `X_test`. It
    returns numbers, a factor, or a matrix of probabilities in the order of y's levels.
    """
    outputs = ("if (is.factor(p)) as.integer(as.character(p)) else p",)
    return RImplementation(
        name or package, package, fit, predict, outputs, _R_SETUP, takes_missing=takes_missing
    )
