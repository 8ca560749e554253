"""A forest for the conditional mean, plus a distributional forest for its residuals."""

from dataclasses import fields, replace
from typing import Any, override

import numpy as np

from weald import _core
from weald._data.limits import check_magnitude
from weald._data.training_data import TrainingData
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import NONE, InstanceOf, draw_seed
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.generalized.distributional import BaseDistributionalForest, DistributionalForest


@define_estimator
class ResidualForest(BaseDistributionalForest):
    """A distributional forest for the mean, and a second one for its out-of-bag residuals.

    Where the signal is strong, a leaf's responses differ mostly in their means, and a plain
    forest's distributions are too wide. Here a row's distribution is its mean plus the weighted
    residuals, clipped to the range of the training responses. It suits continuous responses.

    It has no confidence intervals, its distributions have no `weights`, and their `transform`
    takes only row-wise functions. Importance and `apply` refer to the first forest.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_correlated_interactions(500)
    >>> forest = weald.ResidualForest(200, honesty=False).fit(data.X, data.y)
    >>> forest.predict_distribution(data.X[:5]).quantile([0.05, 0.95]).shape
    (5, 2)
    """

    ci_group_size: int | str = define_parameter(
        description="The trees that share one half-sample.", default=1
    )
    residual_params: dict[str, Any] | None = define_parameter(
        InstanceOf(dict, "a dict") | NONE,
        "The parameters in which the second forest differs from the first.",
        default=None,
    )

    native_model_types = ("residual",)

    @property
    def residual_forest_(self) -> DistributionalForest:
        """The second forest, which was fitted to the residuals."""
        fitted = self.get_fitted_forest()
        forest = _make_residual_forest(self.clone_as_fitted(), fitted.seed)
        model = fitted.model.components[1]
        component = replace(
            fitted,
            model=model,
            estimator_name=type(forest).__name__,
            parameters=forest.get_params(deep=False),
            estimate_shape=(model.output_count,),
            has_1d_response=False,
            seed=None,
        )
        return forest.set_fitted_forest(component)

    @override
    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> FittedForest:
        first = _make_location_forest(self).fit_with_backend(backend, data, y)
        location = first.get_fitted_forest()
        residuals = _compute_oob_residuals(location, data)
        # A different seed, so that the two forests do not draw the same rows.
        seed = draw_seed(self.random_state) ^ 1
        forest = _make_residual_forest(self, seed).fit_with_backend(backend, data, residuals)
        components = location.model, forest.get_fitted_forest().model
        return self._make_fitted_forest(
            _core.make_residual(*components, self._get_context()),
            location.schema,
            location.model.output_names,
            has_1d_response=location.has_1d_response,
            seed=seed,
        )

    @classmethod
    @override
    def _infer_parameters(cls, model: _core.Model) -> dict[str, Any]:
        first, second = map(super()._infer_parameters, model.components)
        return first | {"residual_params": dict(second.items() - first.items()) or None}


def _compute_oob_residuals(location: FittedForest, data: TrainingData) -> np.ndarray:
    """Return y minus its out-of-bag mean, as a matrix. A row that has none uses all trees."""
    y = location.model.targets
    check_magnitude(y[data.kept_mask], "y")
    means = location.predict_matrix(location.make_oob_query(data, warn_if_in_bag=False))
    is_missing = np.isnan(means[:, 0])
    if is_missing.mean() > 0.5:
        raise ValueError(
            f"Residuals require at least half of the rows out of bag, but {is_missing.sum()} of "
            f"n_samples={len(y)} were never out of bag. Increase n_estimators or decrease "
            "max_samples."
        )
    if is_missing.any():
        means[is_missing] = location.predict_matrix(data.make_query())[is_missing]
    return y - means


def _make_location_forest(forest: ResidualForest) -> DistributionalForest:
    parameters = forest.get_params(deep=False)
    names = [field.name for field in fields(BaseDistributionalForest)]
    return DistributionalForest(**{name: parameters[name] for name in names}, centering=False)


def _make_residual_forest(forest: ResidualForest, seed: int | None) -> DistributionalForest:
    changes = {"random_state": seed} | (forest.residual_params or {})
    return _make_location_forest(forest).set_params(**changes)
