"""Forests for the effects of treatments, and summaries of those effects."""

from weald.forests.causal.distributional import CausalDistributionalForest
from weald.forests.causal.forest import CausalForest
from weald.forests.causal.instrumental import InstrumentalForest
from weald.forests.causal.linear_model import LinearModelForest
from weald.forests.causal.multi_arm import MultiArmCausalForest
from weald.forests.causal.overlap import OverlapWarning
from weald.forests.causal.survival import CausalSurvivalForest

__all__ = [
    "CausalDistributionalForest",
    "CausalForest",
    "CausalSurvivalForest",
    "InstrumentalForest",
    "LinearModelForest",
    "MultiArmCausalForest",
    "OverlapWarning",
]
