"""Honest regression forests in stages, each fitted to the residuals of the previous ones."""

from typing import Any, override

import numpy as np
from sklearn.base import RegressorMixin

from weald import _core
from weald._data.limits import check_limit, check_magnitude
from weald._data.training_data import TrainingData
from weald._data.validation import check_vector, get_response_names
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._model.oob_sample import compute_mean_loss, sample_oob_rows
from weald._utils.constraints import BOOLEAN, Choice, FloatRange, IntRange, ParameterConstraint
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import FittedAttribute
from weald.forests.honest import HonestForest

# The maximum number of per-tree predictions from which a stage's tree noise is estimated.
_MAX_NOISE_VALUES = 2**17


@define_estimator
class BoostedForest(RegressorMixin, HonestForest):
    """A sum of honest regression forests, each fitted to the out-of-bag residuals so far.

    Boosting removes much of a forest's smoothing bias where the signal is strong. It takes one
    response, and the sum has no standard errors and no weights.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        The sum of the stages' out-of-bag predictions. A later stage fits other rows' residuals,
        on which the row's own response had some effect.

    Examples
    --------
    >>> data = weald.datasets.make_correlated_interactions(500)
    >>> forest = weald.BoostedForest(100, n_stages=2, random_state=0).fit(data.X, data.y)
    >>> forest.predict(data.X[:5]).shape
    (5,)
    """

    n_estimators: int | str = define_parameter(
        description="The trees of each stage. 'auto' is as in RegressionForest.",
        default="auto",
        kw_only=False,
    )
    prune: bool = define_parameter(
        ParameterConstraint("True", lambda value: BOOLEAN.accepts(value) and bool(value)),
        "Remove the splits that leave an honest leaf empty. A sum requires non-empty leaves.",
        default=True,
    )
    ci_group_size: int | str = define_parameter(
        description="The trees that share one half-sample.", default=1
    )
    n_stages: int | str = define_parameter(
        IntRange(1) | Choice("auto"),
        "The number of forests in the sum. 'auto' adds one while a small pilot forest lowers the "
        "out-of-bag error.",
        default="auto",
    )
    max_stages: int = define_parameter(
        IntRange(1), "The maximum number of stages for n_stages='auto'.", default=5
    )
    min_improvement: float = define_parameter(
        FloatRange(0, 1),
        "The fraction by which a pilot must lower the squared error.",
        default=0.03,
    )
    n_pilot_trees: int = define_parameter(
        IntRange(4, _core.MAX_TREES), "The trees of each pilot.", default=20
    )

    oob_prediction_ = FittedAttribute[np.ndarray]()
    native_model_types = ("boosted",)
    tuning_loss = "squared_error"

    @property
    def n_stages_(self) -> int:
        """The number of forests in the sum."""
        return self.get_fitted_forest().model.parameters["stage_count"]

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        response = check_vector(y, data.row_count, "y")
        check_magnitude(response[data.kept_mask], "y")
        stages = self._train_stages(backend, data, response)
        model = _core.make_boosted([stage.model for stage in stages], self._get_context())
        fitted = self._make_fitted_forest(model, data.schema, get_response_names(y))
        return fitted.add_attributes(oob_prediction_=sum(stage.oob_prediction for stage in stages))

    def _train_stages(
        self, backend: TrainingBackend, data: TrainingData, y: np.ndarray
    ) -> list[_Stage]:
        options, context = self.make_options(data), self._get_context()
        is_auto = self.n_stages == "auto"
        max_stages = self.max_stages if is_auto else int(self.n_stages)
        name = f"n_estimators * {'max_stages' if is_auto else 'n_stages'}"
        check_limit(max_stages * options["trees"], _core.MAX_TREES, name, "trees")
        rng = np.random.default_rng(options["seed"])

        def train_stage(targets: np.ndarray, **changes: Any) -> _Stage:
            stage_options = options | changes | {"seed": int(rng.integers(2**63))}
            model = backend.fit_model("regression", data, stage_options, context, y=targets)
            return _Stage(model, data, context)

        stages = [train_stage(y)]
        scale = np.ptp(stages[0].model.targets) or 1.0
        while len(stages) < max_stages:
            residuals = stages[-1].compute_residuals()
            if is_auto:
                pilot = train_stage(residuals, trees=self.n_pilot_trees, group_size=1)
                threshold = (1 - self.min_improvement) * stages[-1].estimate_error(scale)
                if not pilot.estimate_error(scale) < threshold:
                    break
            stages.append(train_stage(residuals))
        return stages

    @override
    def _get_extra_facts(self) -> dict[str, str]:
        return {"stages": str(self.n_stages_)}

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        stage_count = model.parameters["stage_count"]
        inferred = {"n_estimators": model.tree_count // stage_count, "n_stages": stage_count}
        return super()._infer_parameters(model) | inferred


class _Stage:
    """A regression forest with its out-of-bag predictions."""

    def __init__(self, model: _core.Model, data: TrainingData, context: _core.Context) -> None:
        self.model, self._data, self._context = model, data, context
        self.oob_prediction = self._predict_means(out_of_bag=True)

    def compute_residuals(self) -> np.ndarray:
        """Return the out-of-bag residuals. A row that is never out of bag uses all trees."""
        prediction = self.oob_prediction
        if (is_missing := np.isnan(prediction)).any():
            prediction = np.where(is_missing, self._predict_means(out_of_bag=False), prediction)
        return self.model.targets[:, 0] - prediction

    def estimate_error(self, scale: float) -> float:
        """Estimate the mean squared error of y / `scale` for an infinite number of trees."""
        model, data, prediction = self.model, self._data, self.oob_prediction[:, None]
        errors = (model.targets - prediction) / scale
        rows, query = sample_oob_rows(data, max(1, _MAX_NOISE_VALUES // model.tree_count))
        by_tree = _core.predict_by_tree(model, query, self._context)[:, :, 0]
        tree_counts = np.count_nonzero(~np.isnan(by_tree), axis=1)
        squares = np.nansum(((by_tree - prediction[rows]) / scale) ** 2, axis=1)
        noise = squares / np.where(tree_counts > 1, tree_counts * (tree_counts - 1), np.nan)
        errors[rows[tree_counts < 2]] = np.nan
        loss = compute_mean_loss(errors**2, np.arange(len(errors)), data)
        return (loss - compute_mean_loss(noise[:, None], rows, data)).item()

    def _predict_means(self, out_of_bag: bool) -> np.ndarray:
        query = self._data.make_query(out_of_bag)
        return _core.predict(self.model, query, False, self._context)[0][:, 0]
