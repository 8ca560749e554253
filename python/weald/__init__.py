"""Modern random forests: whole conditional distributions, with intervals and importance."""

import importlib.metadata
from typing import TYPE_CHECKING, Any

from weald import halfsample, tuning
from weald._model.capabilities import CapabilityError
from weald._model.serialization import load, unpickle_model
from weald._utils.paths import get_cmake_dir, get_include
from weald._utils.public_modules import assign_public_module
from weald.comparison import mmd_test
from weald.explain.local_effects import compute_accumulated_local_effects
from weald.explain.partial_dependence import compute_partial_dependence
from weald.explain.shap_values import compute_shap_values
from weald.forests.causal import (
    CausalDistributionalForest,
    CausalForest,
    CausalSurvivalForest,
    InstrumentalForest,
    LinearModelForest,
    MultiArmCausalForest,
    OverlapWarning,
)
from weald.forests.classic.classifiers import ExtraTreesClassifier, RandomForestClassifier
from weald.forests.classic.regressors import ExtraTreesRegressor, RandomForestRegressor
from weald.forests.composite.boosted import BoostedForest
from weald.forests.composite.hedged import HedgedForestRegressor
from weald.forests.composite.residual import ResidualForest
from weald.forests.generalized.distributional import DistributionalForest
from weald.forests.generalized.local_linear import LocalLinearForest
from weald.forests.generalized.probability import ProbabilityForest
from weald.forests.generalized.quantile import QuantileForest
from weald.forests.generalized.regression import RegressionForest
from weald.forests.merging import merge
from weald.forests.survival.concordance import concordance
from weald.forests.survival.forests import RandomSurvivalForest, SurvivalForest
from weald.forests.variants.conditional_inference import (
    ConditionalInferenceForestClassifier,
    ConditionalInferenceForestRegressor,
)
from weald.forests.variants.ferns import RandomFernsClassifier
from weald.forests.variants.oblique import ObliqueForestClassifier, ObliqueForestRegressor
from weald.forests.variants.regularized import (
    RegularizedForestClassifier,
    RegularizedForestRegressor,
)
from weald.forests.variants.rotation import RotationForestClassifier, RotationForestRegressor
from weald.forests.variants.synthetic import SyntheticForestClassifier, SyntheticForestRegressor
from weald.halfsample import confidence_interval
from weald.importance.mmd import mmd_importance
from weald.importance.permutation import PermutationImportance, oob_permutation_importance
from weald.importance.sobol import sobol_mda
from weald.importance.split_frequency import split_frequency_importance
from weald.imputation.imputer import ForestImputer
from weald.inspection.description import Description
from weald.inspection.proximity import proximities
from weald.reporting.writer import write_report
from weald.results import Estimate, Importance
from weald.results.coefficients import Coefficients
from weald.results.dependence import Dependence
from weald.results.distribution import ConditionalDistribution
from weald.results.error_curve import ErrorCurve
from weald.results.prediction_region import PredictionRegion
from weald.results.rank_effect import RankEffect
from weald.results.shap_values import ShapValues
from weald.results.tree import Tree
from weald.rule_lists.extraction import extract_rules
from weald.rule_lists.rule_list import RuleList
from weald.tuning import TunedForest

if TYPE_CHECKING:
    from weald import datasets, export, plots
    from weald.selection.boruta import BorutaSelector

__all__ = [
    "BoostedForest",
    "BorutaSelector",
    "CapabilityError",
    "CausalDistributionalForest",
    "CausalForest",
    "CausalSurvivalForest",
    "Coefficients",
    "ConditionalDistribution",
    "ConditionalInferenceForestClassifier",
    "ConditionalInferenceForestRegressor",
    "Dependence",
    "Description",
    "DistributionalForest",
    "ErrorCurve",
    "Estimate",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "HedgedForestRegressor",
    "Importance",
    "InstrumentalForest",
    "LinearModelForest",
    "LocalLinearForest",
    "MultiArmCausalForest",
    "ObliqueForestClassifier",
    "ObliqueForestRegressor",
    "OverlapWarning",
    "PermutationImportance",
    "PredictionRegion",
    "ProbabilityForest",
    "QuantileForest",
    "RandomFernsClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RankEffect",
    "RegressionForest",
    "RegularizedForestClassifier",
    "RegularizedForestRegressor",
    "ResidualForest",
    "RotationForestClassifier",
    "RotationForestRegressor",
    "RuleList",
    "ShapValues",
    "SurvivalForest",
    "SyntheticForestClassifier",
    "SyntheticForestRegressor",
    "Tree",
    "TunedForest",
    "__version__",
    "compute_accumulated_local_effects",
    "compute_partial_dependence",
    "compute_shap_values",
    "concordance",
    "confidence_interval",
    "datasets",
    "export",
    "extract_rules",
    "get_cmake_dir",
    "get_include",
    "halfsample",
    "load",
    "merge",
    "mmd_importance",
    "mmd_test",
    "oob_permutation_importance",
    "plots",
    "proximities",
    "sobol_mda",
    "split_frequency_importance",
    "write_report",
]

#: These are imported on first use, since they are slow to import or need an extra.
_LAZY_MODULES = ("dask", "datasets", "export", "plots")

__version__ = importlib.metadata.version("weald")
unpickle_model.__module__ = __name__
for _name in (halfsample.__name__, tuning.__name__, __name__):
    assign_public_module(_name)


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"weald.{name}")
    if name == "BorutaSelector":  # scikit-learn's selectors import scipy.stats.
        return importlib.import_module("weald.selection.boruta").BorutaSelector
    raise AttributeError(f"module 'weald' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
