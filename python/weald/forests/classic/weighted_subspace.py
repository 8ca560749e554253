"""The parameter that draws each node's candidate columns by their gains there."""

from typing import override

from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import BOOLEAN
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.classic.base import ClassicForest


@define_estimator
class WeightedSubspaceForest(ClassicForest):
    """A classic forest that offers the weighted subspaces of Xu et al. (2012)."""

    weighted_subspace: bool = define_parameter(
        BOOLEAN,
        "Score all columns in each node, and draw its max_features candidates in proportion to the "
        "square roots of their gain ratios. It costs more than trying all columns, and changes "
        "nothing unless max_features is below their number.",
        default=False,
    )

    @override
    def make_options(self, data: TrainingData) -> Options:
        return super().make_options(data) | {"weighted_subspace": self.weighted_subspace}
