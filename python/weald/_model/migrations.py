"""Reading format 1: the files and pickles of weald 0.1.0, which stored private attributes.

No other module knows that format. Its pickles also name modules that no longer exist, so an import
hook supplies those names to the unpickler.
"""

import dataclasses
import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from weald import _core
from weald._data.schema import Schema
from weald._data.table import EncodedTable
from weald._model.codec import StateDecoder, make_estimator
from weald._utils.parameters import ESTIMATOR_CLASSES
from weald._utils.runtime import make_context

type _State = dict[str, Any]

_FITTED_ATTRIBUTES = (
    *("arms_", "classes_", "nuisances_", "oob_curve_", "oob_decision_function_"),
    *("oob_prediction_", "oob_score_"),
)
_OTHER_FITTED_NAMES = (
    *("_axes", "_fitted_names", "_has_one_level", "_importances", "_is_flat", "_model", "_range"),
    *("_schema", "_seed", "_stage_targets", "_study", "best_params_", "forest_", "n_stages_"),
    *("report_", "residual_forest_", "tree_weights_"),
)
_REMOVED_MODULES = {
    "": "_embedding _input _persistence _runtime causal classic distribution ellipsoid honest",
    "_input.": "schema",
    "causal.": "_overlap _projection _ranking _study distributional forest instrumental "
    "linear_model multi_arm survival",
    "classic.": "_sklearn_trees classifiers error_curve hedged regressors",
    "distribution.": "_responses _shifted conditional",
    "export.": "_shap",
    "honest.": "boosted distributional local_linear probability quantile regression residual "
    "survival",
    "inspection.": "tree",
    "tuning.": "_tuned",
}


class Format1Decoder(StateDecoder):
    """Decodes the state in a model file of format 1."""

    def decode(self, value: Any) -> Any:
        """Return the object that a JSON value encodes."""
        match value:
            case {"record": ["Study", fields]}:
                return SimpleNamespace(**self.decode(fields))
            case {"estimator": [name, state, schema_state]}:
                old = self.decode(state)
                parameters = _get_parameters(ESTIMATOR_CLASSES[name], old)
                fitted_state = _migrate_fitted_state(name, parameters, old, schema_state)
                return make_estimator(name, parameters, fitted_state)
        return super().decode(value)


def migrate_pickle_state(instance: object, old: _State) -> _State:
    """Convert the `vars` that 0.1.0 pickled to the state that `instance` takes."""
    if "_query" in old:
        return _migrate_distribution(old)
    if "_sides" in old:
        return old | {"distributions": old["_sides"], "kernel": vars(old["_kernel"])}
    parameters = _get_parameters(type(instance), old)
    schema_state = None
    if schema := old.get("_schema"):
        fields = schema.n_columns, schema.names, schema.levels, schema.empty_columns
        schema_state = Schema(*fields).to_state()
    fitted_names = {*_FITTED_ATTRIBUTES, *_OTHER_FITTED_NAMES}
    attributes = {name: value for name, value in old.items() if name not in fitted_names}
    return {
        "attributes": parameters | attributes,
        "fitted": _migrate_fitted_state(type(instance).__name__, parameters, old, schema_state),
    }


def _get_parameters(cls: Any, old: _State) -> _State:
    if "_model" in old:
        old = old | {"centering": False}  # The setting that reproduces a fit of 0.1.0.
    return {field.name: old.get(field.name, field.default) for field in dataclasses.fields(cls)}


def _migrate_fitted_state(
    name: str, parameters: _State, old: _State, schema_state: _State | None
) -> _State | None:
    if "forest_" in old:
        return {
            "forest": old["forest_"],
            "best_params": old["best_params_"],
            "report": old["report_"],
        }
    if "_model" not in old:
        return None
    model, is_1d = _migrate_model(old), old.get("_is_flat", True)
    effect_labels = tuple(map(tuple, old.get("_axes", ())))
    is_scalar = is_1d and old.get("_has_one_level", True) and "classes_" not in old
    attributes = {name: old[name] for name in _FITTED_ATTRIBUTES if name in old}
    if "_importances" in old:
        attributes["feature_importances_"] = old["_importances"]
    if model.type_name == "leaf_hazards":  # 0.1.0 ignored a method that was set after this fit.
        parameters = parameters | {"method": "leaf_hazards"}
    residual_forest = old.get("residual_forest_")
    return {
        "model": model,
        "schema": schema_state,
        "estimator": name,
        "parameters": parameters,
        "estimate_shape": tuple(map(len, effect_labels) if effect_labels else ())
        or (() if is_scalar else (model.output_count,)),
        "has_1d_response": is_1d,
        "attributes": attributes,
        "effect_labels": effect_labels,
        "effect_scores": vars(old["_study"]) if "_study" in old else None,
        "seed": old.get("_seed") if residual_forest is None else residual_forest.random_state,
        "has_unequal_weights": False,
    }


def _migrate_model(old: _State) -> _core.Model:
    """Format 1 kept in Python what makes a model a composite."""
    model, context = old["_model"], make_context()
    if "n_stages_" in old:
        settings = {"stage_count": old["n_stages_"], "weigh_in_leaves": "_stage_targets" not in old}
        return _core.convert_model(model, "boosted", settings, context)
    if "tree_weights_" in old and model.has_leaf_values:
        return _core.convert_model(model, "hedged", {"tree_weights": old["tree_weights_"]}, context)
    if "tree_weights_" in old:  # A constant response was not weighted.
        return _core.make_hedged(model, old["tree_weights_"], context)
    if "residual_forest_" in old:
        residuals = old["residual_forest_"].get_fitted_forest().model
        return _core.make_residual(model, residuals, context)
    return model


def _migrate_distribution(old: _State) -> _State:
    model, query, responses = old["_model"], old["_query"], old["_responses"]
    if "_centres" in old:
        location = old["_centres"].__getstate__()["model"]
        model = _core.make_residual(location, model, make_context())
    return {
        "model": model,
        "columns": query.columns,
        "out_of_bag": query.out_of_bag,
        "training_rows": query.training_rows,
        "trees": query.trees,
        "responses": None if responses.is_own or "_centres" in old else responses.matrix,
        "transformation": None,
        "response_names": responses.names,
        "has_1d_response": responses.is_flat,
    }


def _make_responses(matrix: Any, is_flat: bool, names: Any, is_own: bool) -> SimpleNamespace:
    return SimpleNamespace(matrix=matrix, is_flat=is_flat, names=names, is_own=is_own)


def _rebuild_explainer(old: _State) -> Any:
    forest, background = old["_forest"], old["data"]
    if background is not None:
        background = EncodedTable(forest.get_fitted_forest().schema, background)
    return importlib.import_module("weald.export").to_shap(forest, background)


def _rebuild_tree(old: _State) -> Any:
    old.pop("parent", None)  # A cached property.
    return sys.modules["weald"].Tree(**old, ordered_levels={}, projections={})


def _define_placeholder(rebuild: Callable[[_State], Any], base: type = object) -> type:
    """Return a class whose instance turns into `rebuild(state)`, as pickle creates it first."""

    def set_state(self: Any, old: _State) -> None:
        instance = rebuild(old)
        vars(self).update(vars(instance))
        self.__class__ = type(instance)

    # Assigning to __class__ requires the same base class, whose abstract methods are never called.
    members = dict.fromkeys(getattr(base, "__abstractmethods__", ())) | {"__setstate__": set_state}
    return type("Placeholder", (base,), members)


def _resolve_pickled_name(name: str) -> Any:
    match name:
        case "Kernel" | "ProgressBar" | "Schema" | "Study":
            return SimpleNamespace
        case "Responses":
            return _make_responses
        case "model_from_bytes":
            return partial(_core.from_bytes, context=make_context())
        case "TreeClassifier" | "TreeRegressor":
            return _define_placeholder(lambda old: old["_forest"].estimators_[old["_number"]])
        case "Estimators":
            return _define_placeholder(lambda old: old["_forest"].estimators_, Sequence)
        case "Tree":
            return _define_placeholder(_rebuild_tree)
        case "ForestExplainer":
            return _define_placeholder(_rebuild_explainer)
        case "ShiftedDistribution":
            name = "ConditionalDistribution"
    module = sys.modules["weald.halfsample" if name == "Ellipsoid" else "weald"]
    if name not in module.__all__:
        raise AttributeError(f"No pickle of weald 0.1.0 names {name!r}.")
    return getattr(module, name)


class _RemovedModuleImporter(MetaPathFinder, Loader):
    _names = frozenset(
        f"weald.{package}{module}"
        for package, modules in _REMOVED_MODULES.items()
        for module in modules.split()
    )

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in self._names else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _resolve_pickled_name


sys.meta_path.append(_RemovedModuleImporter())
