"""What the extra-trees of classes and of numbers share."""

from typing import Any

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.constraints import (
    BOOLEAN,
    NONE,
    Choice,
    FloatRange,
    IntRange,
    ParameterError,
    is_integer,
)
from weald._utils.parameters import define_parameter
from weald.forests.classic.base import ClassicForest


def define_max_features(default: float | str) -> Any:
    """Declare a `max_features` that may exceed the number of columns."""
    return define_parameter(
        IntRange(1) | FloatRange(0, ends="()") | Choice("sqrt", "log2") | NONE,
        "The candidate columns in each node, as a count or a fraction. None is all. With "
        "bootstrap_features, it may exceed the number of columns.",
        default=default,
    )


def define_bootstrap_features() -> bool:
    """Declare `bootstrap_features`."""
    return define_parameter(
        BOOLEAN,
        "Draw a node's candidate columns with replacement, each draw with its own threshold. With "
        "bootstrap=True and max_features=4/3, this is the random uniform forest (Ciss 2015).",
        default=False,
    )


class ExtraTreesMixin(ClassicForest):
    """Gives each candidate column one random threshold."""

    bootstrap_features: bool
    _has_random_thresholds = True

    def make_options(self, data: TrainingData) -> Options:
        """Translate the parameters into the core's options.

        :meta private:
        """
        options, size = super().make_options(data), self.max_features
        if self.bootstrap_features:
            options["columns_with_replacement"] = True
        if size is None or isinstance(size, str):
            return options
        if not self.bootstrap_features:
            if size > 1 and not is_integer(size):
                raise ParameterError(
                    f"max_features={size} is a fraction above 1, which needs "
                    "bootstrap_features=True."
                )
            return options
        count = size if is_integer(size) else options["columns_per_node"]
        if count > (max_count := _core.MAX_DRAWS_PER_COLUMN * data.schema.column_count):
            raise ParameterError(
                f"max_features must give at most {max_count:,} candidates for "
                f"{data.schema.column_count:,} columns, got {size}."
            )
        return options | {"columns_per_node": count}
