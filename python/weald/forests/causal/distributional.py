"""The forest for a treatment's effect on a whole distribution."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from weald import _core
from weald._data.validation import check_vector
from weald._model.backend import LOCAL_BACKEND
from weald._model.cache import get_cached
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import define_estimator
from weald.comparison import MMDTest, mmd_test
from weald.forests.causal.assignment import estimate_assignment
from weald.forests.causal.base import EffectForest
from weald.forests.causal.nuisance import NuisanceFitter
from weald.forests.causal.residualized import ResidualizedData, read_columns
from weald.forests.kernel_parameters import KernelMixin
from weald.results.distribution import ConditionalDistribution, make_distribution

type ArmDistributions = tuple[ConditionalDistribution, ConditionalDistribution]

# A row whose treatment is certain would otherwise get weight 0, and be dropped.
_MIN_WEIGHT = 1e-3


@define_estimator
class CausalDistributionalForest(KernelMixin, EffectForest):
    """A forest for how a binary treatment changes the conditional distribution of the outcome.

    One set of trees serves both arms. They split where the difference between the arms'
    distributions changes (Näf, Park and Susmann 2024), and each child keeps
    ``min_samples_split - 1`` rows of each arm. `predict` gives the difference in mean.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {effect_attributes}

    Examples
    --------
    >>> data = weald.datasets.make_treatment_effect(500)
    >>> forest = weald.CausalDistributionalForest().fit(data.X, data.y, treatment=data.treatment)
    >>> control, treated = forest.predict_distributions(data.X[:5])
    >>> median_effect = treated.quantile(0.5) - control.quantile(0.5)
    >>> band = forest.mmd_test(data.X[:5]).witness([-1, 0, 1])
    """

    native_model_types = ("arm_contrast",)
    tuning_loss = "arm_crps"
    _forest_type = "causal_distribution"
    _nuisance_names = ("y_hat", "treatment_hat")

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
    ) -> Self:
        """Grow the forest and compute each row's score.

        Parameters
        ----------
        {X}
        {outcomes}
        {sample_weight}
        treatment : array-like of shape (n_samples,)
            0 or 1, or booleans.
        {clusters}
        {conditional_means}
        """
        arguments = {"treatment": treatment, "y_hat": y_hat, "treatment_hat": treatment_hat}
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters, **arguments)

    def predict_distributions(self, X: Any) -> ArmDistributions:
        """Estimate the distribution of the outcome under each arm.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.

        Returns
        -------
        control, treated : ConditionalDistribution
        """
        fitted = self.get_fitted_forest()
        return _make_arm_distributions(fitted, fitted.make_query(X))

    def oob_distributions(self, X: Any) -> ArmDistributions:
        """Estimate each training row's two distributions from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        control, treated : ConditionalDistribution
        """
        fitted = self.get_fitted_forest()
        return _make_arm_distributions(fitted, fitted.make_oob_query(X))

    def mmd_test(self, X: Any, *, level: float = 0.95, oob: bool = False) -> MMDTest:
        """Test, for each row, whether the treatment changes the distribution at all.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        level : float, default=0.95
            The confidence level of the critical value and of the witness band.
        oob : bool, default=False
            X is the training table, and each row uses only the trees that did not draw it.

        Returns
        -------
        MMDTest
            Its `witness` is positive at the outcomes that the treatment makes more likely.
        """
        control, treated = self.oob_distributions(X) if oob else self.predict_distributions(X)
        return mmd_test(treated, control, level=level)

    def _residualize_data(self, fitter: NuisanceFitter, y: Any, treatment: Any) -> ResidualizedData:
        response, output_names = read_columns(fitter, y)
        values = fitter.overwrite_dropped_rows(check_vector(treatment, len(response), "treatment"))
        if (count := len(np.unique(values))) > 2:
            raise ValueError(f"treatment must take two values, such as 0 and 1; got {count}.")
        assignment = estimate_assignment(fitter, values, "treatment")
        is_treated = np.asarray(assignment.arms == 1)
        # The trees do not split on a confounder that leaves the effect unchanged. Weighting each
        # row by its probability of the other arm balances the arms within every leaf regardless.
        control, treated = assignment.overlap.T
        balancing = np.maximum(np.where(is_treated, control, treated), _MIN_WEIGHT)
        data = replace(fitter.data, weights=self.compute_row_weights(fitter.data) * balancing)
        outcomes = fitter.compute_residuals("y_hat", response, assignment.residuals)
        step = np.ptp(values)
        assignment = replace(
            assignment, residuals=assignment.residuals / step, debiasing=assignment.debiasing * step
        )
        inputs = {"y": response, "treatment": is_treated}
        # The row weights already equalize the clusters.
        options = self._make_kernel_options() | {"equalize_clusters": False}
        return ResidualizedData(
            outcomes, assignment, inputs, options, output_names, reweighted_data=data
        )


def _make_arm_distributions(fitted: FittedForest, query: _core.Query) -> ArmDistributions:
    def split_arms() -> list[_core.Model]:
        return [_core.arm_distribution(fitted.model, arm, fitted.context) for arm in (False, True)]

    models = get_cached(fitted.model, "arms", split_arms)
    control, treated = (make_distribution(replace(fitted, model=model), query) for model in models)
    return control, treated
