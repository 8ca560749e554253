"""Small models of every forest, which every later version must load and reproduce.

Run this file when a release brings a new format or a new forest. It adds the models that are
absent, and never replaces one.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from forests import (
    ALL,
    EFFECTS,
    WITH_DISTRIBUTION,
    WITH_ERRORS,
    fit_forest,
    make_response,
    predict_matrix,
)

DIRECTORY = Path(__file__).parent / "models"
CURRENT = DIRECTORY / "format-2"

ROWS = np.arange(64)
X = pd.DataFrame(
    {
        "size": np.where(ROWS % 11 == 0, np.nan, ROWS * 37 % 64 / 64),
        "place": np.array(["Åre", "<b>", "c"])[ROWS * 5 % 7 % 3],
    }
)


def compute_results(name, forest):
    """Return the results that the model must reproduce."""
    found = [predict_matrix(forest, X), forest.apply(X[:8])]
    # A saved TunedForest may have been fitted without groups.
    if name in WITH_ERRORS and forest.get_fitted_forest().model.group_size > 1:
        found.append(forest.predict(X[:8], return_std_error=True, bias_aware=False)[1])
    if name in WITH_DISTRIBUTION:
        found.append(forest.predict_distribution(X[:8]).quantile([0.2, 0.7]))
    if name in EFFECTS:
        found.append(forest.average_treatment_effect().std_error)
    return np.concatenate([np.ravel(part) for part in found])


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name in ALL:
        if not (path := CURRENT / f"{name}.weald").exists():
            trees = 20 if name in WITH_ERRORS else 8
            y = make_response(X["size"].fillna(0).to_numpy() + (X.place == "c").to_numpy())
            sizes = {} if name == "RandomFernsClassifier" else {"min_samples_split": 3}
            forest = fit_forest(name, X, y, 1 + ROWS % 3, n_estimators=trees, **sizes)
            forest.save(path)
            np.save(path.with_suffix(".npy"), compute_results(name, forest))
