"""The estimator that tunes a forest and then delegates to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, override

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from weald._data.training_data import TrainingData
from weald._model.backend import LOCAL_BACKEND, TrainingBackend
from weald._model.estimator import ForestEstimator
from weald._model.fitted_forest import FittedForest
from weald._utils.constraints import BOOLEAN, NONE, Choice, InstanceOf, ParameterConstraint
from weald._utils.parameters import define_estimator, define_parameter
from weald.forests.base import BaseForest
from weald.forests.generalized.distributional import DistributionalForest
from weald.inspection.description import Description
from weald.tuning._report import TuningReport
from weald.tuning._tuner import Tuner, TuningResult

# Private names and setters are not delegated to the forest.
_UNDELEGATED_PREFIXES = ("_", "set_")


@define_estimator
class TunedForest(ForestEstimator):
    """A forest that chooses its leaf size, candidate columns, sample size and honesty.

    Small forests are compared by their out-of-bag loss, and the best settings are fitted in full.
    After that it acts as the forest: it has its methods, attributes and confidence intervals, and
    weald's functions take it.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> data = weald.datasets.make_correlated_interactions(500)
    >>> tuned = weald.TunedForest(weald.DistributionalForest(200)).fit(data.X, data.y)
    >>> tuned.predict_distribution(data.X[:5]).quantile([0.05, 0.95]).shape
    (5, 2)
    """

    forest: BaseForest | None = define_parameter(
        InstanceOf(BaseForest, "a forest of weald") | NONE,
        "The forest to tune, which is not modified. It gives all other parameters, such as "
        "n_estimators, random_state and n_jobs. None is a DistributionalForest.",
        default=None,
        kw_only=False,
    )
    keep_intervals: bool = define_parameter(
        BOOLEAN,
        "Keep confidence intervals about as narrow as the forest's own: try only honest trees on "
        "half-samples, and no setting that smooths more than the given one.",
        default=False,
    )
    tune: Sequence[str] | None = define_parameter(
        ParameterConstraint(
            "a non-empty list of names", lambda v: isinstance(v, list | tuple) and len(v) > 0
        )
        | NONE,
        "The parameters to choose. None is all: max_features and max_samples; min_samples_split "
        "and honesty for an honest forest, or min_samples_leaf for a classic one; centering; "
        "and projections.",
        default=None,
    )
    residuals: bool = define_parameter(
        BOOLEAN,
        "Let a DistributionalForest centre its distributions. With False, their points are the "
        "training responses, as with centering=False.",
        default=True,
    )
    joint: bool = define_parameter(
        BOOLEAN,
        "Score distributions of several outputs by the energy score, which also measures their "
        "dependence and takes longer, and not by each output's CRPS.",
        default=False,
    )
    oblique: bool | str = define_parameter(
        BOOLEAN | Choice("report"),
        "Whether to select splits on linear combinations of columns if they lower the loss. They "
        "have no SHAP values, Sobol-MDA, rules or export, so 'report' tries them and only states "
        "their gain in `report_`. False does not try them.",
        default="report",
    )

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        treatment: Any = None,
        event: Any = None,
        instrument: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Select the settings and grow the forest.

        Parameters
        ----------
        X, y, sample_weight, clusters, treatment, event, instrument, **fit_params
            As in the forest's own `fit`. Weights also count in the loss, and a cluster is out of
            bag as a whole.
        """
        fit_params |= _drop_none(treatment=treatment, event=event, instrument=instrument)
        return self.fit_with_backend(LOCAL_BACKEND, X, y, sample_weight, clusters, **fit_params)

    @property
    def forest_(self) -> BaseForest:
        """The fitted forest."""
        return self._get_result().forest

    @property
    def best_params_(self) -> dict[str, Any]:
        """The selected values, by parameter name."""
        return self._get_result().best_params

    @property
    def report_(self) -> TuningReport:
        """All trials and their losses. It prints as a table."""
        return self._get_result().report

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Predict as the forest does."""
        return self._get_delegate().predict(X, *args, **kwargs)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        treatment: Any = None,
        event: Any = None,
        instrument: Any = None,
        **columns: Any,
    ) -> float:
        """Score as the forest does."""
        columns |= _drop_none(
            clusters=clusters, treatment=treatment, event=event, instrument=instrument
        )
        return self._get_delegate().score(X, y, sample_weight, **columns)

    def get_metadata_routing(self) -> MetadataRequest:
        """Request the metadata that the forest requests.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            `set_fit_request` and `set_score_request` on this estimator take precedence.
        """
        routing = get_routing_for_object(self._get_template())
        overrides = super().get_metadata_routing()
        for method in "fit", "score":
            for name, alias in getattr(overrides, method).requests.items():
                if alias is not None:
                    getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    def describe(self, X: Any = None) -> Description:
        """Return the forest's description, with the selected settings."""
        description = self.forest_.describe(X)
        settings = ", ".join(f"{name}={value!r}" for name, value in self.best_params_.items())
        *facts, score = description.facts.items()
        facts += [("chosen", f"{description.title}({settings})"), score]
        return replace(description, title=type(self).__name__, facts=dict(facts))

    @override
    def get_fitted_forest(self) -> FittedForest:
        return self.forest_.get_fitted_forest()

    @override
    def clone_as_fitted(self, **changes: Any) -> ForestEstimator:
        return self.forest_.clone_as_fitted(**changes)

    @override
    def read_data(self, X: Any, sample_weight: Any = None, clusters: Any = None) -> TrainingData:
        return self._get_template().read_data(X, sample_weight, clusters)

    @override
    def get_fitted_state(self) -> dict[str, Any] | None:
        return self._fitted and self._fitted._asdict()

    @override
    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        self._fitted = TuningResult(**state)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(_UNDELEGATED_PREFIXES) or "forest" not in vars(self):
            raise AttributeError(f"'TunedForest' object has no attribute {name!r}")
        # A property that raises NotFittedError, which is an AttributeError, also arrives here.
        if isinstance(member := vars(TunedForest).get(name), property):
            return member.__get__(self)
        return getattr(self._get_delegate(), name)

    def __dir__(self) -> list[str]:
        names = {n for n in dir(self._get_delegate()) if not n.startswith(_UNDELEGATED_PREFIXES)}
        return list(names.union(super().__dir__()))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._get_template())

    def _train(
        self, backend: TrainingBackend, data: TrainingData, y: Any, **arguments: Any
    ) -> TuningResult:
        tuner = Tuner(backend, self._get_template(), data, y, arguments, self.joint, self.residuals)
        return tuner.tune_forest(self.tune, self.keep_intervals, self.oblique)

    def _get_result(self) -> TuningResult:
        if self._fitted is None:
            raise NotFittedError("This TunedForest instance is not fitted yet. Call 'fit' first.")
        return self._fitted

    def _get_template(self) -> BaseForest:
        return self.forest if isinstance(self.forest, BaseForest) else DistributionalForest()

    def _get_delegate(self) -> BaseForest:
        """Return the fitted forest, or else an unfitted one whose methods raise NotFittedError."""
        return clone(self._get_template()) if self._fitted is None else self._fitted.forest


def _drop_none(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}
