"""shap's TreeExplainer interface, on weald's own kernels."""

from typing import Any, Literal

import numpy as np
import shap

from weald import _core
from weald._data.table import EncodedTable, to_dense
from weald._model.capabilities import Capability
from weald._model.estimator import ForestEstimator
from weald._model.serialization import make_pickle_state, read_pickle_state
from weald.explain.shap_values import explain_rows, read_background


class ForestExplainer(shap.TreeExplainer):
    """A `shap.TreeExplainer` that reads tables as its forest does. See `weald.export.to_shap`."""

    def __init__(self, forest: ForestEstimator, background: Any, constructor: Any) -> None:
        """Keep `forest`, and `constructor`, the public function that a pickle calls on it."""
        self._fitted, self._constructor = forest.get_fitted_forest(), constructor
        # TreeExplainer's constructor would convert the trees for shap's kernels.
        shap.Explainer.__init__(self, forest, feature_names=list(self._fitted.schema.feature_names))
        self.model_output = "raw"
        query = read_background(self._fitted, background)
        self._set_background(None if query is None else to_dense(query.columns).copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._constructor, (self.model,), make_pickle_state(background=self.data)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_background(read_pickle_state(self, state)["background"])

    def __call__(
        self,
        X: Any,
        y: Any = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
    ) -> shap.Explanation:
        """Explain the rows of a table, or one row that is given as a vector."""
        if getattr(X, "ndim", 2) == 1:
            table = X.to_frame().T if hasattr(X, "to_frame") else X[None]
            return self(table, y, interactions, check_additivity, approximate)[0]
        method: Literal["values", "interactions", "path_changes"] = "values"
        if interactions or approximate:
            method = "interactions" if interactions else "path_changes"
            operation = "Interaction values" if interactions else "approximate=True"
            self._fitted.require_capability(Capability.SUM_OF_TREES, operation)
            if self.data is not None:
                raise ValueError(
                    f"{operation}: supported only without background rows, got {len(self.data)}."
                )
        return explain_rows(self._fitted, X, self._make_background(), method=method).to_shap()

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> np.ndarray:
        """Return SHAP values: rows by columns, and by outputs or classes if there are several."""
        _validate_tree_limit(tree_limit)
        return self(X, approximate=approximate).values

    def shap_interaction_values(
        self, X: Any, y: Any = None, tree_limit: int | None = None
    ) -> np.ndarray:
        """Return SHAP interaction values: as `shap_values`, with a second axis of columns."""
        _validate_tree_limit(tree_limit)
        return self(X, interactions=True).values

    def _make_background(self) -> _core.Query | None:
        return None if self.data is None else _core.Query(self.data)

    def _set_background(self, rows: np.ndarray | None) -> None:
        self.data = rows
        self.feature_perturbation = "tree_path_dependent" if rows is None else "interventional"
        schema = self._fitted.schema
        missing_row = EncodedTable(schema, np.full((1, schema.column_count), np.nan))
        base_values = explain_rows(self._fitted, missing_row, self._make_background()).base_values
        self.expected_value = base_values.ravel()[0 if base_values.size == 1 else slice(None)]


def _validate_tree_limit(tree_limit: int | None) -> None:
    if tree_limit not in (None, -1):
        raise ValueError(
            f"tree_limit must be None, since a forest averages all its trees; got {tree_limit!r}."
        )
