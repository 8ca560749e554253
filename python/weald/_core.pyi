import enum
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Never, type_check_only

import numpy as np
from numpy.typing import ArrayLike

# A matrix, a list of column vectors, or a SciPy CSR or CSC array.
type _Columns = Any
# The estimates, and their standard errors if they were requested.
type _Estimates = tuple[np.ndarray, np.ndarray | None]

MAX_ROWS: int
MAX_COLUMNS: int
MAX_LEVELS: int
MAX_CLASSES: int
MAX_OUTPUTS: int
MAX_TREES: int
MAX_TREATMENTS: int
MAX_LINEAR_COLUMNS: int
MAX_THREADS: int
MAX_FERN_DEPTH: int
MAX_DRAWS_PER_COLUMN: int
#: The names that `fit` accepts.
FOREST_TYPES: tuple[str, ...]
#: The values of `Model.type_name`.
MODEL_TYPES: tuple[str, ...]

@type_check_only
class _Pybind11Type(type): ...

class FormatError(ValueError): ...

# model/capability.hpp defines each member.
class Capability(enum.Flag):
    __pybind11_native_enum__: ClassVar[object]
    WEIGHTS = 1
    STANDARD_ERRORS = 2
    INFLUENCE = 4
    OUT_OF_BAG = 8
    SUM_OF_TREES = 16
    MERGING = 32
    DISTRIBUTION = 64
    RESPONSE_MEAN = 128
    LEAF_AVERAGES = 256
    CLASSES = 512
    SURVIVAL_CURVES = 1024
    EFFECTS = 2048
    ARM_DISTRIBUTIONS = 4096
    COLUMN_SPLITS = 8192

class Context(metaclass=_Pybind11Type):
    def __init__(self, threads: int, make_reporter: Callable[[], Any]) -> None: ...

class Query(metaclass=_Pybind11Type):
    def __init__(
        self,
        columns: _Columns | None,
        out_of_bag: bool = False,
        training_rows: ArrayLike | None = None,
        trees: ArrayLike | None = None,
        held_out: bool = False,
        locations: ArrayLike | None = None,
    ) -> None: ...
    @property
    def columns(self) -> _Columns: ...  # None if held_out
    @property
    def out_of_bag(self) -> bool: ...
    @property
    def training_rows(self) -> np.ndarray | None: ...
    @property
    def trees(self) -> np.ndarray | None: ...
    @property
    def held_out(self) -> bool: ...
    @property
    def locations(self) -> np.ndarray | None: ...
    def __len__(self) -> int: ...
    def fingerprint(self, context: Context) -> int: ...

class TrainingSet(metaclass=_Pybind11Type):
    def __init__(
        self,
        columns: _Columns,
        weights: np.ndarray | None,
        clusters: np.ndarray | None,
        names: Sequence[str],
        levels: Mapping[int, Sequence[str]],
        ordered_levels: Mapping[int, Sequence[str]],
        context: Context,
    ) -> None: ...
    @property
    def fingerprint(self) -> int: ...
    @property
    def is_sparse(self) -> bool: ...

class Model(metaclass=_Pybind11Type):
    # Only the module's functions create models.
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @property
    def type_name(self) -> str: ...
    @property
    def capabilities(self) -> Capability: ...
    # Empty if the model has the capability.
    def explain_missing(self, capability: Capability) -> str: ...
    # quantiles: levels. classes, votes: class_counts. effects, instrumented: treatment_count.
    # local_linear: ridge, penalize_by_spread, linear_columns. hedged: tree_weights.
    # boosted: stage_count, weigh_in_leaves. residual: lower_bounds, upper_bounds.
    # centered: is_centered, is_rounded, min_means, max_means.
    @property
    def parameters(self) -> dict[str, Any]: ...
    # A residual model has [location, residuals], and the trees and targets of `location`. Row i's
    # distribution puts `compute_weights(residuals)[i]` on the points
    # `clip(predict(location)[i] + residuals.targets, lower_bounds, upper_bounds)`.
    @property
    def components(self) -> list[Model]: ...
    @property
    def tree_count(self) -> int: ...
    @property
    def row_count(self) -> int: ...
    @property
    def column_count(self) -> int: ...
    @property
    def output_count(self) -> int: ...
    @property
    def unit_count(self) -> int: ...
    @property
    def group_size(self) -> int: ...
    @property
    def error_scale(self) -> float: ...
    @property
    def honest(self) -> bool: ...
    @property
    def fingerprint(self) -> int: ...
    # The leaf values of a boosted or hedged model include the tree's weight times `tree_count`.
    @property
    def has_leaf_values(self) -> bool: ...
    @property
    def targets(self) -> np.ndarray: ...
    @property
    def row_weights(self) -> np.ndarray: ...
    @property
    def row_units(self) -> np.ndarray: ...
    @property
    def tree_groups(self) -> np.ndarray: ...
    @property
    def leaf_counts(self) -> np.ndarray: ...
    @property
    def kept_mask(self) -> np.ndarray: ...
    # All False without Capability.OUT_OF_BAG.
    @property
    def oob_mask(self) -> np.ndarray: ...
    @property
    def column_names(self) -> list[str]: ...
    @property
    def levels(self) -> dict[int, list[str]]: ...
    @property
    def ordered_levels(self) -> dict[int, list[str]]: ...
    @property
    def output_names(self) -> list[str]: ...
    def get_tree_arrays(self, tree_index: int) -> dict[str, Any]: ...
    def get_leaf_nodes(self, tree_index: int) -> np.ndarray: ...
    def compute_subtree_sums(self, tree_index: int, values: ArrayLike) -> np.ndarray: ...
    def get_drawn_rows(self, tree_index: int, repeats: bool) -> np.ndarray: ...
    def get_in_bag_mask(self, tree_index: int) -> np.ndarray: ...
    def compute_leaf_estimates(self, tree_index: int) -> np.ndarray: ...
    def flatten_trees(self, context: Context) -> dict[str, np.ndarray]: ...
    # Each row's total weight in the leaves, whether a held-out query finds a leaf for it, and
    # whether any such leaves are those of in-bag rows.
    def summarize_held_out_rows(self, context: Context) -> tuple[np.ndarray, np.ndarray, bool]: ...
    def name_outputs(self, output_names: Sequence[str]) -> Model: ...
    def to_bytes(self, context: Context) -> bytes: ...
    def save(
        self, path: str | os.PathLike[str], attachments: Mapping[str, np.ndarray], context: Context
    ) -> None: ...
    def __deepcopy__(self, memo: object) -> Model: ...

# Other responses, with a row for each training row, under the weights of a model that has them.
class ResponseIndex(metaclass=_Pybind11Type):
    def __init__(self, model: Model, y: ArrayLike) -> None: ...
    def reweight(self, model: Model) -> ResponseIndex: ...

class Standardizer(metaclass=_Pybind11Type):
    def __init__(
        self, reference: ArrayLike | None, centre: ArrayLike, scale: ArrayLike
    ) -> None: ...
    def apply(self, values: ArrayLike) -> np.ndarray: ...

def evaluate_kernels(points: ArrayLike, centres: ArrayLike, context: Context) -> np.ndarray: ...
def compute_kernel_means(
    model: Model,
    query: Query,
    y: ResponseIndex | None,
    standardizer: Standardizer,
    bandwidth: float,
    grid: ArrayLike,
    context: Context,
) -> np.ndarray: ...
def make_point_model(
    starts: ArrayLike, weights: ArrayLike, points: ArrayLike, context: Context
) -> Model: ...
def limit_simd(level: int) -> None: ...
def compute_robust_scales(matrix: ArrayLike) -> np.ndarray: ...
def shrink_outliers(values: ArrayLike, reference: ArrayLike) -> np.ndarray: ...
def from_bytes(data: bytes, context: Context) -> Model: ...
def load(path: str | os.PathLike[str], context: Context) -> tuple[Model, dict[str, np.ndarray]]: ...

# Training. Options and inputs have the names that docs/c.md lists.

def get_default_options(forest_type: str) -> dict[str, Any]: ...
def fit(
    forest_type: str,
    training_set: TrainingSet,
    options: dict[str, Any],
    inputs: Mapping[str, ArrayLike],
    context: Context,
) -> Model: ...

# None if no output is continuous and predictable. Reads the common options of the forest.
def fit_location(
    training_set: TrainingSet, y: ArrayLike, options: dict[str, Any], context: Context
) -> Model | None: ...

# Reads the common options, and ignores those of a single forest type.
def resolve_sizes(options: dict[str, Any], row_count: int, unit_count: int) -> dict[str, Any]: ...
def resolve_group_size(options: dict[str, Any]) -> int: ...
def resolve_candidate_count(column_count: int) -> int: ...

# Models made from other models.

def merge(models: Sequence[Model], context: Context) -> Model: ...
def merge_partitions(models: Sequence[Model], rows: ArrayLike, context: Context) -> Model: ...
def truncate_forest(model: Model, tree_count: int, context: Context) -> Model: ...
def make_boosted(stages: Sequence[Model], context: Context) -> Model: ...
def make_hedged(model: Model, tree_weights: ArrayLike, context: Context) -> Model: ...
def make_residual(location: Model, residuals: Model, context: Context) -> Model: ...
def make_synthetic(
    stages: Model, stage_count: int, finals: Sequence[Model], context: Context
) -> Model: ...

# A centred model has the components [model, location]. Both functions may return `model` itself:
# the first if no flag is set, the second if centring lowers the held-out CRPS of no output.
def make_centered(
    model: Model, location: Model, is_centered: Sequence[int], context: Context
) -> Model: ...
def center_distribution(model: Model, location: Model, context: Context) -> Model: ...
def arm_distribution(model: Model, treated: bool, context: Context) -> Model: ...
def make_local_linear(
    model: Model,
    training: Query,
    columns: Sequence[int],
    ridge: float,
    penalize_by_spread: bool,
    context: Context,
) -> Model: ...

# The same trees, leaf values and targets as another model type. Format 1 stored boosted and
# hedged forests as the type "mean". `parameters` has all those of the new type.
def convert_model(
    model: Model, type_name: str, parameters: dict[str, Any], context: Context
) -> Model: ...

# Prediction.

def predict(model: Model, query: Query, with_std_error: bool, context: Context) -> _Estimates: ...

# The estimates, their standard errors with smoothing bias, and their sampling errors.
def predict_with_both_errors(
    model: Model, query: Query, context: Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def draw_neighbors(model: Model, query: Query, count: int, context: Context) -> np.ndarray: ...
def predict_means(
    model: Model, query: Query, y: ArrayLike, with_std_error: bool, context: Context
) -> _Estimates: ...
def predict_local_linear(
    model: Model, query: Query, ridges: ArrayLike, with_std_error: bool, context: Context
) -> _Estimates: ...
def predict_by_tree(model: Model, query: Query, context: Context) -> np.ndarray: ...
def predict_survival_curves(
    model: Model,
    query: Query,
    times: ArrayLike,
    curve: Literal["kaplan_meier", "nelson_aalen", "cumulative_hazard"],
    context: Context,
) -> np.ndarray: ...
def find_leaves(model: Model, query: Query, context: Context) -> np.ndarray: ...
def find_decision_paths(
    model: Model, query: Query, context: Context
) -> tuple[np.ndarray, np.ndarray]: ...
def compute_weights(
    model: Model, query: Query, context: Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

# For a centred or residual model: the residuals, the offsets, two bounds and `is_rounded`. Row i's
# points are `clip(residuals + offsets[i], lower, upper)`, rounded in the outputs that say so.
def compute_shift(
    model: Model, query: Query, context: Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...

# A centred model's locations, and draws of their sampling error and bias: rows × chains × outputs.
def draw_location_errors(
    model: Model, query: Query, context: Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

# Standard errors of any statistic. `replicates` yields its values on both halves of each group.

def count_neighbor_trees(model: Model) -> int: ...
def get_min_probability_error(model: Model, context: Context) -> float: ...
def compute_total_errors(
    model: Model,
    sampling_errors: ArrayLike,
    neighbor_deviations: Iterable[ArrayLike],
    context: Context,
) -> np.ndarray: ...
def compute_replicate_std_errors(
    estimate: ArrayLike, replicates: Iterable[tuple[ArrayLike, ArrayLike]]
) -> np.ndarray: ...
def compute_replicate_variance(
    between_sum: ArrayLike, noise_sum: ArrayLike, group_count: ArrayLike
) -> Any: ...

# Conditional distributions. `y=None` selects the model's own, with the shift and the bounds of a
# residual model.

def compute_quantiles(
    model: Model, query: Query, y: ResponseIndex | None, levels: ArrayLike, context: Context
) -> np.ndarray: ...
def compute_cdfs(
    model: Model, query: Query, y: ResponseIndex | None, thresholds: ArrayLike, context: Context
) -> np.ndarray: ...
def compute_crps(
    model: Model, query: Query, y: ResponseIndex | None, observed: ArrayLike, context: Context
) -> np.ndarray: ...
def compute_energy_scores(
    model: Model, query: Query, y: ResponseIndex | None, observed: ArrayLike, context: Context
) -> np.ndarray: ...

# Each output is divided by its entry of `units`, so that the squares cannot overflow.
def compute_covariances(
    model: Model,
    query: Query,
    y: ResponseIndex | None,
    diagonal_only: bool,
    units: ArrayLike,
    context: Context,
) -> np.ndarray: ...

# These ignore any shift. In merged weights and draws, a row may stand for its ties.
def compute_means(
    model: Model, query: Query, y: ResponseIndex | None, context: Context
) -> np.ndarray: ...
def compute_joint_cdfs(
    model: Model, query: Query, y: ResponseIndex | None, corners: ArrayLike, context: Context
) -> np.ndarray: ...
def compute_effective_sizes(model: Model, query: Query, context: Context) -> np.ndarray: ...
def compute_merged_weights(
    model: Model, query: Query, y: ResponseIndex | None, context: Context
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def draw_training_rows(
    model: Model, query: Query, y: ResponseIndex | None, levels: ArrayLike, context: Context
) -> np.ndarray: ...

# Explanations.

def compute_shap_values(
    model: Model,
    query: Query,
    background: Query | None,
    quantile: float | None,
    time: float | None,
    curve: Literal["kaplan_meier", "nelson_aalen", "cumulative_hazard"],
    method: Literal["values", "interactions", "path_changes"],
    context: Context,
) -> tuple[np.ndarray, np.ndarray]: ...
def compute_grid_estimates(
    model: Model,
    query: Query,
    axes: Sequence[tuple[int, ArrayLike]],
    is_average: bool,
    context: Context,
) -> np.ndarray: ...
def has_grid_estimates(model: Model, is_average: bool) -> bool: ...

# Importance.

def compute_projected_means(
    model: Model,
    query: Query,
    training: Query,
    y: ArrayLike,
    groups: Sequence[Sequence[int]],
    context: Context,
) -> np.ndarray: ...

class TreeLoss(metaclass=_Pybind11Type):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @staticmethod
    def make_squared_error(model: Model, y: ArrayLike, units: ArrayLike) -> TreeLoss: ...
    @staticmethod
    def make_brier(model: Model, hard_voting: bool) -> TreeLoss: ...
    @staticmethod
    def make_crps(model: Model, y: ArrayLike) -> TreeLoss: ...
    @staticmethod
    def make_slope(
        model: Model,
        y: ArrayLike,
        z: ArrayLike,
        regressor_count: int,
        member_weights: ArrayLike,
        ridge: float,
    ) -> TreeLoss: ...

def compute_permutation_importance(
    model: Model,
    training: Query,
    loss: TreeLoss,
    weights: ArrayLike,
    seed: int,
    local: bool,
    max_rows: int,
    conditional: bool,
    context: Context,
) -> dict[str, Any]: ...
def evaluate_splits(
    model: Model, labels: ArrayLike, trees: ArrayLike, context: Context
) -> np.ndarray: ...
def count_splits(model: Model, depth_count: int) -> np.ndarray: ...
def compute_fern_importance(model: Model) -> tuple[np.ndarray, np.ndarray]: ...
def list_split_columns(model: Model) -> list[int]: ...
def compute_gain_fractions(model: Model) -> np.ndarray: ...
