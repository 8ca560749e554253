"""The base class of the forests of effects."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, override

import numpy as np
from sklearn.utils import Tags

from weald import _core
from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, TrainingBackend
from weald._model.effect_scores import compute_r_score
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import BOOLEAN, draw_seed
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import mark_as_regressor
from weald.forests.causal.nuisance import NuisanceFitter, make_nuisance_options
from weald.forests.causal.overlap import warn_if_poor_overlap
from weald.forests.causal.residualized import (
    ResidualizedData,
    compute_effect_scores,
    make_default_names,
)
from weald.forests.causal.subset import IndexHashes, hash_index
from weald.forests.causal.summaries import EffectSummaryMixin, join_effect_labels
from weald.forests.honest import HonestForest

# The nuisance forests of `score` have a quarter of this.
_SCORING_TREES = 800


def define_stabilize(default: bool = _core.get_default_options("effects")["stabilize"]) -> bool:
    """Declare the parameter `stabilize`."""
    description = (
        "Require of each child min_samples_split - 1 rows on either side of the node's mean "
        "treatment, and the fraction `balance` of the treatment's sum of squares."
    )
    return define_parameter(BOOLEAN, description, default=default)


@define_estimator
class EffectForest(EffectSummaryMixin, HonestForest):
    """A forest whose estimate is the effect of a treatment on an outcome.

    A fit residualizes the data, trains the forest, and stores each row's doubly robust score.
    """

    __metadata_request__fit = {"treatment": True}  # noqa: RUF012
    __metadata_request__score = {"treatment": True}  # noqa: RUF012

    score_name = "R-score"
    tuning_loss: ClassVar[str | None] = "r_loss"
    #: One of `_core.FOREST_TYPES`.
    _forest_type: ClassVar[str] = "effects"
    #: The arguments of `fit` that are nuisance estimates. `_residualize_data` takes the others.
    _nuisance_names: ClassVar[tuple[str, ...]] = ("y_hat", "treatment_hat", "treatment_variance")

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        clusters: Any = None,
        y_hat: Any = None,
        treatment_hat: Any = None,
        treatment_variance: Any = None,
    ) -> Self:
        """Residualize the data, grow the forest and compute each row's score.

        Parameters
        ----------
        {X}
        {outcomes}
        {sample_weight}
        {treatment}
            `LinearModelForest` also accepts a column for each of several treatments.
        {clusters}
        {conditional_means}
        {treatment_variance}
            For several treatments, it is their conditional covariance matrix.
        """
        return self.fit_with_backend(
            LOCAL_BACKEND,
            X,
            y,
            sample_weight,
            clusters,
            treatment=treatment,
            y_hat=y_hat,
            treatment_hat=treatment_hat,
            treatment_variance=treatment_variance,
        )

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        clusters: Any = None,
        **columns: Any,
    ) -> float:
        """Compute the R-score of the predicted effects on held-out rows.

        It is 1 minus the ratio of two R-losses (Nie and Wager 2021): that of the predictions, and
        that of the best constant effect. The rows are centred by forests of their own, which are
        the same whatever forest is scored.

        Parameters
        ----------
        X, y, sample_weight, treatment, clusters
            As in `fit`.
        **columns
            The other arguments of `fit`.

        Returns
        -------
        float
            Above 0 if the loss is lower than that of a constant. Noise keeps it far below 1.
        """
        fitted = self.get_fitted_forest()
        effects = fitted.predict_matrix(fitted.make_query(X))
        forest = self.clone_as_fitted()
        data = forest.read_data(X, sample_weight, clusters)
        arguments = columns | {"treatment": treatment}
        _, residualized = forest.fit_nuisances(
            LOCAL_BACKEND, data, y, arguments, HonestForest(_SCORING_TREES), seed=0
        )
        arms, expected = residualized.arm_labels, fitted.attributes.get("arms_", ())
        if arms is not None and list(arms) != list(expected):
            raise ValueError(f"treatment must have the arms {expected}, as in fit; got {arms}.")
        outcomes, regressors = residualized.outcomes, residualized.regressors
        shape = (*outcomes.shape, regressors.shape[1])
        if effects.size != np.prod(shape):
            raise ValueError(
                f"y and treatment must have the columns of fit, for {effects.shape[1]} effects; "
                f"got {shape[1]} outputs and {shape[2]} treatments."
            )
        weights = forest.compute_row_weights(data) * np.isfinite(effects).all(axis=1)
        return compute_r_score(outcomes, regressors, effects.reshape(shape), weights)

    @override
    def fit_with_backend(
        self,
        backend: TrainingBackend,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        clusters: Any = None,
        **arguments: Any,
    ) -> Self:
        # The encoded X that `_train` receives has no pandas index.
        arguments["index_hashes"] = hash_index(X, y, arguments.get("treatment"))
        return super().fit_with_backend(backend, X, y, sample_weight, clusters, **arguments)

    @override
    def estimate_nuisances(
        self, backend: TrainingBackend, data: TrainingData, y: Any, **arguments: Any
    ) -> dict[str, Any]:
        seed = draw_seed(self.random_state)
        return self.fit_nuisances(backend, data, y, arguments, self, seed)[0].estimates

    def fit_nuisances(
        self,
        backend: TrainingBackend,
        data: TrainingData,
        y: Any,
        arguments: dict[str, Any],
        template: HonestForest,
        seed: int,
    ) -> tuple[NuisanceFitter, ResidualizedData]:
        """Residualize the data with forests whose options derive from those of `template`.

        :meta private:
        """
        estimates = {name: arguments.pop(name, None) for name in self._nuisance_names}
        options = make_nuisance_options(template, data, seed)
        fitter = NuisanceFitter(backend, data, options, self._get_context(), estimates)
        return fitter, self._residualize_data(fitter, y, **arguments)

    def __sklearn_tags__(self) -> Tags:
        return mark_as_regressor(super().__sklearn_tags__())

    def _train(
        self,
        backend: TrainingBackend,
        data: TrainingData,
        y: Any,
        index_hashes: IndexHashes | None = None,
        **arguments: Any,
    ) -> FittedForest:
        options = self.make_options(data)
        fitter, residualized = self.fit_nuisances(
            backend, data, y, arguments, self, options["seed"]
        )
        model = backend.fit_model(
            self._forest_type,
            residualized.reweighted_data or data,
            options | residualized.options,
            fitter.context,
            **residualized.inputs,
        )
        weights = self.compute_row_weights(data)
        scores = compute_effect_scores(residualized, fitter, model, weights, index_hashes)
        assigned_name = "instrument" if residualized.instrumented else "treatment"
        warn_if_poor_overlap(scores.select_rows(np.flatnonzero(data.kept_mask)), assigned_name)
        fields = _make_shape_fields(residualized.output_names, residualized.treatment_names)
        names = join_effect_labels(fields["effect_labels"])
        attributes: dict[str, Any] = {"nuisances_": fitter.estimates}
        if residualized.arm_labels is not None:
            attributes["arms_"] = residualized.arm_labels
        return self._make_fitted_forest(
            model, data.schema, names, attributes=attributes, effect_scores=scores, **fields
        )

    def _residualize_data(self, *arguments: Any, **columns: Any) -> ResidualizedData:
        """Take a `NuisanceFitter`, y and the other columns; subtract their conditional means."""
        raise NotImplementedError

    def _get_extra_facts(self) -> dict[str, str]:
        scores = self.get_fitted_forest().effect_scores
        if scores is None or scores.arms is None:
            return {}
        propensities = scores.overlap[:, 1:]
        return {"propensities": f"{np.nanmin(propensities):.3g} to {np.nanmax(propensities):.3g}"}

    def _wrap_native_model(self, model: _core.Model, **fields: Any) -> FittedForest:
        treatment_count = model.parameters.get("treatment_count", 1)
        counts = {"y": model.output_count // treatment_count, "w": treatment_count}
        axes = [make_default_names(prefix, count) for prefix, count in counts.items() if count > 1]
        return super()._wrap_native_model(model, **fields, **_make_shape_fields(*axes))


def _make_shape_fields(*axes: Sequence[str] | None) -> dict[str, Any]:
    """Return the fields of `FittedForest` that follow from the labels of an estimate's axes."""
    labels = tuple(tuple(axis) for axis in axes if axis is not None)
    shape = tuple(map(len, labels))
    return {"effect_labels": labels, "estimate_shape": shape, "has_1d_response": not labels}
