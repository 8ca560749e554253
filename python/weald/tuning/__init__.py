"""Forests that choose their own settings by out-of-bag loss."""

from weald.tuning._estimator import TunedForest
from weald.tuning._report import TuningReport

__all__ = ["TunedForest", "TuningReport"]
