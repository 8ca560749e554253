"""What a fitted model can compute, and the one error for what it cannot."""

from weald import _core
from weald._core import Capability

__all__ = ["Capability", "CapabilityError", "require_capability"]


class CapabilityError(ValueError, TypeError):
    """The requested analysis is not defined for this forest, or for its fitted settings."""


def require_capability(
    model: _core.Model, capability: Capability, operation: str, estimator_name: str = "forest"
) -> None:
    """Raise unless the model has the capability. `operation` names the call in the message."""
    if capability not in model.capabilities:
        raise CapabilityError(
            f"{operation} is not available for this {estimator_name}: "
            f"{model.explain_missing(capability)}."
        )
