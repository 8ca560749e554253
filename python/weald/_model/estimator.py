"""The interface between estimators and the analyses, backends and files that take them."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator

from weald import _core
from weald._data.training_data import TrainingData
from weald._model import serialization
from weald._model.backend import TrainingBackend
from weald._model.fitted_forest import FittedForest
from weald._utils.parameters import check_parameters


class ForestEstimator(BaseEstimator):
    """A scikit-learn estimator that holds its parameters and, once fitted, a `FittedForest`."""

    #: Whether the fit is one model whose trees may each see only a Dask partition.
    supports_partitions: ClassVar[bool] = False
    #: The one attribute that a fit sets, so that a failed fit changes nothing.
    _fitted: Any = None

    def get_fitted_forest(self) -> FittedForest:
        """Return the result of the last fit, or raise `NotFittedError`.

        :meta private:
        """
        raise NotImplementedError

    def clone_as_fitted(self, **changes: Any) -> ForestEstimator:
        """Return an unfitted forest with the parameters of the last fit, and those `changes`.

        Changes to parameters that the forest does not have are ignored.

        :meta private:
        """
        raise NotImplementedError

    def read_data(self, X: Any, sample_weight: Any = None, clusters: Any = None) -> TrainingData:
        """Validate and encode the arguments of `fit` that all forests have.

        :meta private:
        """
        return TrainingData.read(X, sample_weight, clusters)

    def fit_with_backend(
        self,
        backend: TrainingBackend,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        clusters: Any = None,
        **arguments: Any,
    ) -> Self:
        """Fit as `fit` does, with every model trained by `backend`. X may be `TrainingData`.

        :meta private:
        """
        check_parameters(self)
        data = self.read_data(X, sample_weight, clusters)
        self._fitted = self._train(backend, data, y, **arguments)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted forest to a file that `weald.load`, C++ and C can read.

        An earlier file stays whole until the new one is. The file holds the training responses.

        Parameters
        ----------
        path : str or path-like
            Where to write.
        """
        serialization.save(self, self.get_fitted_forest(), path)

    def get_fitted_state(self) -> dict[str, Any] | None:
        """Return what files and pickles hold beside the parameters; None if not fitted.

        :meta private:
        """
        return self._fitted and self._fitted.to_state()

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `get_fitted_state`.

        :meta private:
        """
        self._fitted = FittedForest.from_state(state)

    @classmethod
    def from_native_model(cls, model: _core.Model) -> Self | None:
        """Return the estimator for a model that C or C++ fitted, if it is of this class.

        :meta private:
        """
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name != "_fitted"}
        return serialization.make_pickle_state(
            attributes=attributes, fitted=self.get_fitted_state()
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = serialization.read_pickle_state(self, state)
        self.__dict__.update(state["attributes"])
        if state["fitted"] is not None:
            self.set_fitted_state(state["fitted"])

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def _train(self, backend: TrainingBackend, data: TrainingData, y: Any) -> Any:
        """Return the result of a fit without storing it. Further arguments of `fit` follow `y`."""
        raise NotImplementedError


def get_fitted_forest(forest: object, argument: str = "forest") -> FittedForest:
    """Return the fitted forest of an estimator that the user passed as `argument`."""
    if not isinstance(forest, ForestEstimator):
        raise TypeError(f"{argument} must be a forest of weald, got {type(forest).__name__}.")
    return forest.get_fitted_forest()
