"""Oblique forests, which split on linear combinations of columns."""

from typing import override

from weald._model.backend import Options
from weald._utils.constraints import Choice, IntRange
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.classic.classifiers import ClassicClassifier
from weald.forests.classic.regressors import ClassicRegressor
from weald.forests.projection_parameters import PROJECTION_KINDS, ProjectionMixin


@define_estimator
class ObliqueMixin(ProjectionMixin):
    """The parameters of both oblique forests."""

    projections: str | None = define_parameter(
        PROJECTION_KINDS,
        "The linear combinations of the standardized numeric columns that each node tries beside "
        "its max_features columns: 'sparse' sums and differences of two to four, 'ridge' "
        "regressions of the node's response on up to ten, or 'both'.",
        default="both",
    )
    n_projections: int | str = define_parameter(
        IntRange(1, 2**24) | Choice("auto"),
        "The projections in each node. Each eight share ten random columns, and one ridge "
        "regression on them. 'auto' is the square root of the number of numeric columns, rounded "
        "up to a multiple of eight.",
        default="auto",
    )

    @override
    def make_projection_options(self) -> Options:
        count = 0 if self.n_projections == "auto" else self.n_projections
        return super().make_projection_options() | {"projections_per_node": count}


@define_estimator
class ObliqueForestClassifier(ObliqueMixin, ClassicClassifier):  # type: ignore[misc]
    """A random forest for classification that also splits on linear combinations of columns.

    It follows boundaries that are not parallel to the axes with fewer rows (Menze et al. 2011;
    Tomita et al. 2020). A combination is missing if any of its columns is. The attributes are those
    of `RandomForestClassifier`, without `estimators_`.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> forest = weald.ObliqueForestClassifier(random_state=0).fit(X, X[:, 0] > X[:, 1])
    >>> forest.predict([[1.2, 1, 0, 0], [1, 1.2, 0, 0]])
    array([ True, False])
    """


@define_estimator
class ObliqueForestRegressor(ObliqueMixin, ClassicRegressor):
    """A random forest for regression that also splits on linear combinations of columns.

    A combination is missing if any of its columns is. The attributes are those of
    `RandomForestRegressor`, without `estimators_`.

    Parameters
    ----------
    {parameters}
    """
