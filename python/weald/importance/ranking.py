"""The measure by which `describe` ranks the columns of any forest, in bounded time."""

from weald import _core
from weald._model.fitted_forest import FittedForest
from weald._model.oob import find_unscored_class
from weald.importance._losses import Loss
from weald.importance._regressions import make_ranking_regression
from weald.importance.permutation import permute_columns
from weald.importance.split_gains import compute_gain_importance
from weald.results.importance import Importance

# The labels that all trees together are fitted to, and the rows that they score.
_MAX_LABELS = 5_000_000
_MAX_SCORED_ROWS = 500_000
_MIN_TREES, _MAX_TREES = 8, 500


def rank_columns(
    fitted: FittedForest, oob_query: _core.Query | None, has_random_splits: bool = False
) -> Importance:
    """Return permutation importance if rows are out of bag, and otherwise the corrected gains."""
    fitted = fitted.get_primary_forest()
    model = fitted.model
    if (
        oob_query is None
        or not (model.kept_mask & model.oob_mask).any()
        or find_unscored_class(model, model.kept_mask) is not None
    ):
        return compute_gain_importance(fitted, has_random_splits)
    regression = make_ranking_regression(fitted)
    tree_count = max(_MAX_LABELS // regression.y.size, _MIN_TREES)
    tree_count = min(tree_count, _MAX_TREES, model.tree_count)
    result = permute_columns(
        fitted,
        oob_query,
        Loss.from_regression(model, regression),
        seed=0,
        max_trees=tree_count,
        max_rows=_MAX_SCORED_ROWS // tree_count,
    )
    return Importance(result.values, result.feature_names, result.measure, result.std_error)
