"""Treelite's model, filled array by array through the fields of its version 4 format."""

import numpy as np
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from weald._model.capabilities import Capability
from weald._model.classes import get_class_counts
from weald._model.fitted_forest import FittedForest
from weald.export._trees import FlatTreeEnsemble, flatten_trees

_THRESHOLD_TEST, _CATEGORY_TEST = np.int8(1), np.int8(2)  # A leaf is 0.
_LESS_OR_EQUAL = np.int8(3)

#: An array for all trees, and the offset of each tree's slice.
_Field = tuple[np.ndarray, np.ndarray]


def build_treelite_model(fitted: FittedForest, dtype: np.dtype) -> treelite.Model:
    """Return the model that averages the trees."""
    model, trees = fitted.model, flatten_trees(fitted)
    is_classifier = Capability.CLASSES in fitted.capabilities
    class_counts = get_class_counts(model) if is_classifier else np.ones(model.output_count)
    # A leaf is a matrix of outputs by classes, padded where an output has fewer classes.
    is_used = np.arange(class_counts.max()) < class_counts[:, None]
    result = _build_stumps(len(trees), model.column_count, is_used, is_classifier, dtype)
    accessors = [result.get_tree_accessor(index) for index in range(len(trees))]
    fields = _make_split_fields(trees, dtype) | _make_leaf_fields(trees, is_used.ravel(), dtype)
    for name, (values, starts) in fields.items():
        converted = np.ascontiguousarray(values, accessors[0].get_field(name).dtype)
        # A tree whose slice is empty keeps the stump's field.
        for index in np.flatnonzero(np.diff(starts)):
            accessors[index].set_field(name, converted[starts[index] : starts[index + 1]])
    return result


def _build_stumps(
    tree_count: int, column_count: int, is_used: np.ndarray, is_classifier: bool, dtype: np.dtype
) -> treelite.Model:
    """Return a model with the final header, in which each tree is a single leaf."""
    output_count, class_count = is_used.shape
    is_multiclass = is_classifier and class_count > 1
    builder = ModelBuilder(
        threshold_type=dtype.name,
        leaf_output_type=dtype.name,
        metadata=Metadata(
            num_feature=column_count,
            task_type="kMultiClf" if is_multiclass else "kRegressor",
            average_tree_output=True,
            num_target=output_count,
            num_class=is_used.sum(axis=1).tolist(),
            leaf_vector_shape=is_used.shape,
        ),
        # -1 means that a tree predicts all outputs, or all classes.
        tree_annotation=TreeAnnotation(
            tree_count,
            [-1 if output_count > 1 else 0] * tree_count,
            [-1 if class_count > 1 else 0] * tree_count,
        ),
        postprocessor=PostProcessorFunc("identity_multiclass" if is_multiclass else "identity"),
        base_scores=[0.0] * is_used.size,
    )
    for _ in range(tree_count):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * is_used.size if is_used.size > 1 else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _make_split_fields(trees: FlatTreeEnsemble, dtype: np.dtype) -> dict[str, _Field]:
    starts, is_split = trees.starts, trees.left >= 0
    one_per_tree = np.arange(len(starts))
    node_types = is_split * _THRESHOLD_TEST
    node_types[trees.level_nodes] = _CATEGORY_TEST
    goes_left = is_split & ~trees.missing_right
    level_starts = trees.level_nodes.searchsorted(starts)
    begins, ends = _compute_bounds(trees.level_nodes, 1, starts)
    return {
        "num_nodes": (np.diff(starts), one_per_tree),
        "has_categorical_split": (np.diff(level_starts) > 0, one_per_tree),
        "node_type": (node_types, starts),
        "cleft": (trees.left, starts),
        "cright": (trees.right, starts),
        "split_index": (trees.column, starts),
        "default_left": (goes_left, starts),
        "threshold": (_round_down(trees.threshold, dtype), starts),
        "cmp": ((node_types == _THRESHOLD_TEST) * _LESS_OR_EQUAL, starts),
        "category_list_right_child": (goes_left & (node_types == _CATEGORY_TEST), starts),
        "category_list": (trees.levels, level_starts),
        "category_list_begin": begins,
        "category_list_end": ends,
        "sum_hess": (trees.cover, starts),
        "sum_hess_present": (np.ones_like(is_split), starts),
    }


def _make_leaf_fields(
    trees: FlatTreeEnsemble, is_used: np.ndarray, dtype: np.dtype
) -> dict[str, _Field]:
    if (magnitude := max(trees.values.max(), -trees.values.min())) > np.finfo(dtype).max:
        raise ValueError(f"A leaf value of {magnitude:g} is too large for {dtype}. Use float64.")
    starts, has_vectors = trees.starts, is_used.size > 1
    leaves = np.flatnonzero(trees.left < 0) if has_vectors else np.empty(0, np.intp)
    vectors = np.zeros((len(leaves), is_used.size), dtype)
    vectors[:, is_used] = trees.values[leaves]
    scalars = np.zeros(starts[-1]) if has_vectors else trees.values[:, 0]
    begins, ends = _compute_bounds(leaves, is_used.size, starts)
    return {
        "leaf_value": (scalars.astype(dtype, copy=False), starts),
        "leaf_vector": (vectors.ravel(), leaves.searchsorted(starts) * is_used.size),
        "leaf_vector_begin": begins,
        "leaf_vector_end": ends,
    }


def _compute_bounds(item_nodes: np.ndarray, size: int, starts: np.ndarray) -> tuple[_Field, _Field]:
    """Return where each node's items begin and end within its tree, from each item's node."""
    if not len(item_nodes):
        zeros = np.zeros(starts[-1], np.uint64), starts
        return zeros, zeros
    sizes = np.bincount(item_nodes, minlength=starts[-1]) * size
    ends = sizes.cumsum() - np.repeat(item_nodes.searchsorted(starts[:-1]) * size, np.diff(starts))
    return (ends - sizes, starts), (ends, starts)


def _round_down(thresholds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round toward -inf, so that every value of `dtype` goes to the same child as before."""
    if dtype == thresholds.dtype:
        return thresholds
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
        return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
