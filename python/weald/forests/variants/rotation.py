"""Rotation forests (Rodríguez, Kuncheva and Alonso 2006)."""

from typing import override

from weald._data.training_data import TrainingData
from weald._model.backend import Options
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.classic.classifiers import ClassicClassifier
from weald.forests.classic.regressors import ClassicRegressor


@define_estimator
class RotationForestClassifier(ClassicClassifier):
    """A forest for classification in which each tree splits on its own rotation of the columns.

    A tree divides the standardized numeric columns into random groups of three, and replaces each
    by its principal components on a sample of some of the classes. Categorical columns, and those
    with missing values or outliers, are candidates as they are. The attributes are those of
    `RandomForestClassifier`, without `estimators_`.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> forest = weald.RotationForestClassifier(random_state=0).fit(X, X[:, 0] > X[:, 1])
    >>> forest.predict([[1.5, 1, 0], [1, 1.5, 0]])
    array([ True, False])
    """

    max_features: int | float | str | None = define_parameter(default=1.0)

    @override
    def make_options(self, data: TrainingData) -> Options:
        return super().make_options(data) | {"rotation": True}


@define_estimator
class RotationForestRegressor(ClassicRegressor):
    """A forest for regression in which each tree splits on its own rotation of the columns.

    See `RotationForestClassifier`. The attributes are those of `RandomForestRegressor`, without
    `estimators_`.

    Parameters
    ----------
    {parameters}
    """

    @override
    def make_options(self, data: TrainingData) -> Options:
        return super().make_options(data) | {"rotation": True}
