"""Importance, inspection and export of a centered forest."""

import numpy as np
import pandas as pd
import pytest
import treelite
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import weald

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.random(300), "b": rng.random(300), "level": rng.choice(list("AB"), 300)})
Y = np.c_[
    8 * X["a"] + 8 * X["b"] + 3 * (X["level"] == "A") + 0.3 * rng.normal(size=300),
    rng.random(300) < X["b"],
]
X.loc[::10, "b"] = np.nan


def fit_forest(y=Y, **parameters):
    return weald.DistributionalForest(40, random_state=0, **parameters).fit(X, y)


@pytest.fixture(scope="module")
def forests():
    centered = fit_forest()
    assert centered.is_centered_.tolist() == [True, False]
    return centered, fit_forest(centering=False)


ANALYSES = {
    "projected": lambda forest: weald.mmd_importance(forest, X, Y).values,
    "refit": lambda forest: weald.mmd_importance(forest, X, Y, method="refit").values,
    "sobol": lambda forest: weald.sobol_mda(forest, X, Y).values,
    "permutation": lambda forest: weald.oob_permutation_importance(forest, X, Y).values,
    "split frequency": lambda forest: weald.split_frequency_importance(forest).values,
    "proximities": lambda forest: weald.proximities(forest, X).toarray(),
    "tree": lambda forest: str(forest.tree(39)),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_analysis_of_the_trees_does_not_depend_on_centering(forests, name):
    assert_array_equal(*map(ANALYSES[name], forests))


def test_treelite_model_predicts_the_unclipped_mean(forests):
    forest = forests[0]
    exported = treelite.gtil.predict(
        weald.export.to_treelite(forest), weald.export.encode(forest, X)
    )
    parameters = forest.get_fitted_forest().model.parameters
    clipped = exported[..., 0].clip(parameters["min_means"], parameters["max_means"])
    assert_allclose(clipped, forest.predict(X), atol=1e-11)


@pytest.mark.parametrize("background", [None, X[:4]], ids=["path-dependent", "interventional"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_shap_values_sum_to_the_prediction(background, offset):
    forest = fit_forest(Y + offset)
    explanation = weald.export.to_shap(forest, background)(X[:5])
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(totals, forest.predict(X[:5]), rtol=0, atol=1e-4)


def test_plot_shows_the_shifted_points(forests):
    dist = forests[0].predict_distribution(X[1:2])
    for shown in dist, dist.transform(np.square):
        drawn = shown.plot(0, (0, 1), ax=Figure().subplots()).collections
        points = next(c.get_offsets() for c in drawn if len(c.get_offsets()) > 1)
        assert_allclose([points[:, 0].min(), points[:, 0].max()], shown.quantile([0, 1])[0, 0])
