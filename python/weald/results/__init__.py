"""The result types of predictions and analyses."""

from weald.results.estimate import Estimate
from weald.results.importance import Importance

__all__ = ["Estimate", "Importance"]
