"""The parameter that lets a forest split on linear combinations of columns."""

from weald._model.backend import Options
from weald._model.estimator import ForestEstimator
from weald._utils.constraints import NONE, Choice
from weald._utils.parameters import define_estimator, define_parameter

PROJECTION_KINDS = Choice("sparse", "ridge", "both")


@define_estimator
class ProjectionMixin(ForestEstimator):
    """Adds oblique candidates to each node's columns."""

    projections: str | None = define_parameter(
        PROJECTION_KINDS | NONE,
        "Also split on linear combinations of the standardized numeric columns: 'sparse' sums and "
        "differences of a few, 'ridge' regressions within the node, or 'both'. Such trees have no "
        "SHAP values, Sobol-MDA, rules or export.",
        default=None,
    )

    def make_projection_options(self) -> Options:
        """Return the core's options for these parameters.

        :meta private:
        """
        return {
            "sparse_projections": self.projections in ("sparse", "both"),
            "ridge_projections": self.projections in ("ridge", "both"),
        }
