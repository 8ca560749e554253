"""Estimator parameters, each with its default, its constraint and its docstring in one place."""

import copy
import dataclasses
import textwrap
from typing import Any, dataclass_transform

from weald._utils.constraints import ParameterConstraint
from weald._utils.docstrings import expand_docstring

#: weald's estimators by name. A model file may name only these.
ESTIMATOR_CLASSES: dict[str, Any] = {}


def define_parameter[T](
    constraint: ParameterConstraint | None = None,
    description: str | None = None,
    *,
    default: T,
    kw_only: bool = True,
) -> T:
    """Declare a parameter. A redeclared one inherits the constraint and description it omits."""
    entries = {"constraint": constraint, "description": description}
    metadata = {key: value for key, value in entries.items() if value is not None}
    return dataclasses.field(default=default, kw_only=kw_only, metadata=metadata)


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(define_parameter,))
def define_estimator[T](cls: type[T]) -> type[T]:
    """Generate the constructor of a class, expand its docstrings, and register it."""
    inherited = getattr(cls, "__dataclass_fields__", {})
    cls = dataclasses.dataclass(cls, eq=False, repr=False, match_args=False)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    entries = []
    for field in sorted(fields, key=lambda field: bool(field.kw_only)):
        if field.name in inherited:
            field.metadata = inherited[field.name].metadata | field.metadata
        description = textwrap.indent(textwrap.fill(field.metadata["description"], 84), "    ")
        types = field.metadata["constraint"].description.replace("an ", "").replace("a ", "")
        entries.append(f"{field.name} : {types}, default={field.default!r}\n{description}")
    cls.__doc__ = expand_docstring(cls.__doc__).replace("{parameters}", "\n".join(entries))
    if fit := vars(cls).get("fit"):
        fit.__doc__ = f"{expand_docstring(fit.__doc__)}\n\nReturns\n-------\nself"
    if cls.__module__.startswith("weald."):
        ESTIMATOR_CLASSES[cls.__name__] = cls
    return cls


def copy_parameters(estimator: Any) -> dict[str, Any]:
    """Return a deep copy of the declared parameters. `get_params` is too slow for small fits."""
    pairs = ((field, getattr(estimator, field.name)) for field in dataclasses.fields(estimator))
    return {
        field.name: value if value is field.default else copy.deepcopy(value)
        for field, value in pairs
    }


def check_parameters(estimator: Any) -> None:
    """Raise for the first parameter of an estimator whose value violates its constraint."""
    for field in dataclasses.fields(estimator):
        value = getattr(estimator, field.name)
        if value is not field.default:
            field.metadata["constraint"].check(f"{field.name} of {type(estimator).__name__}", value)


def set_existing_parameters(estimator: Any, settings: dict[str, Any]) -> None:
    """Set the parameters in `settings` that `estimator` has, and ignore the others."""
    for name in settings.keys() & vars(estimator).keys():
        setattr(estimator, name, settings[name])
