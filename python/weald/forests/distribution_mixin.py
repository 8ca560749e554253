"""The methods of the forests that estimate a conditional distribution."""

from typing import Any

import numpy as np

from weald._data.validation import check_probabilities
from weald._model.estimator import ForestEstimator
from weald.forests.honest import HonestForest
from weald.halfsample import confidence_interval
from weald.results.distribution import ConditionalDistribution, make_distribution


class BaseDistributionMixin(ForestEstimator):
    """For a forest whose models have the capability DISTRIBUTION."""

    def predict_distribution(self, X: Any) -> ConditionalDistribution:
        """Estimate the distribution of the response for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows. They are copied, so later changes to X do not matter.

        Returns
        -------
        ConditionalDistribution
        """
        fitted = self.get_fitted_forest()
        return make_distribution(fitted, fitted.make_query(X))

    def oob_distribution(self, X: Any) -> ConditionalDistribution:
        """Estimate each training row's distribution from the trees that did not draw it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.

        Returns
        -------
        ConditionalDistribution
            A row that every tree drew gives NaN, with a warning.
        """
        fitted = self.get_fitted_forest()
        return make_distribution(fitted, fitted.make_oob_query(X))

    def _predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        return self.predict_distribution(X).quantile(check_probabilities(quantiles, "quantiles"))


class DistributionMixin(BaseDistributionMixin, HonestForest):
    """For an honest forest with distributions, whose quantiles have standard errors."""

    def predict(
        self,
        X: Any,
        return_std_error: bool = False,
        *,
        quantiles: Any = None,
        bias_aware: bool = True,
        return_std: bool = False,
    ) -> Any:
        """Estimate the forest's target for each row, or quantiles of the response.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)
            Query rows.
        return_std_error : bool, default=False
            Also return the standard errors.
        quantiles : float or array-like of shape (n_levels,), default=None
            Instead, return these quantiles of `predict_distribution`, which are not calibrated.
        bias_aware : bool, default=True
            Include smoothing bias in the standard errors. False gives the sampling error alone.
        return_std : bool, default=False
            Also return the standard deviation of the conditional distribution, which is the spread
            of the response and not the standard error. It needs `predict_distribution`.

        Returns
        -------
        estimate : ndarray of shape (n_rows, [n_outputs,] [n_levels])
        std_error : ndarray of the same shape
            Only if `return_std_error` is set.
        std : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Only if `return_std` is set.
        """
        if return_std:
            return self._predict_with_std(X, return_std_error, quantiles)
        if quantiles is None:
            return super().predict(X, return_std_error, bias_aware=bias_aware)
        if not return_std_error:
            return self._predict_quantiles(X, quantiles)
        levels = check_probabilities(quantiles, "quantiles")
        result = confidence_interval(self, X, lambda d: d.quantile(levels), bias_aware=bias_aware)
        return result.estimate, result.std_error
