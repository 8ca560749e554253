"""The parameters of the kernel by which the MMD rules compare responses."""

from weald import _core
from weald._model.backend import Options
from weald._model.estimator import ForestEstimator
from weald._utils.constraints import BOOLEAN, NONE, FloatRange, IntRange
from weald._utils.parameters import define_estimator, define_parameter

_DEFAULTS = _core.get_default_options("distribution")


@define_estimator
class KernelMixin(ForestEstimator):
    """For a forest that splits on random Fourier features of a Gaussian kernel."""

    n_frequencies: int = define_parameter(
        IntRange(1, 1024),
        "The number of random frequencies, which are redrawn in each node.",
        default=_DEFAULTS["frequencies"],
    )
    bandwidth: float | None = define_parameter(
        FloatRange(0, ends="()") | NONE,
        "The kernel's length scale, after any scaling. None takes the median distance.",
        default=None,
    )
    scale_response: bool = define_parameter(
        BOOLEAN,
        "Divide each output by a robust standard deviation for splitting, so that its units do "
        "not matter.",
        default=_DEFAULTS["scale_response"],
    )
    scale_nodes: bool = define_parameter(
        BOOLEAN, "Standardize each output again in every node.", default=_DEFAULTS["scale_nodes"]
    )

    def _make_kernel_options(self) -> Options:
        return {
            "frequencies": self.n_frequencies,
            "bandwidth": self.bandwidth or 0.0,
            "scale_response": self.scale_response,
            "scale_nodes": self.scale_nodes,
        }
