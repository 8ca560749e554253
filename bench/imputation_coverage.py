"""Measure how often pooled 95% intervals from multiple imputation cover a regression slope.

Cells are missing at random: with a probability that depends on an observed column. Each completed
table gets an ordinary least-squares fit of y on the other columns, pooled by Rubin's rules with
Barnard and Rubin's degrees of freedom. The target is the slope of x, which is 1.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import weald
from bench.report import format_table

type Design = Callable[[np.random.Generator], pd.DataFrame]


def delete_cells(
    table: pd.DataFrame, causes: dict[str, str], fraction: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Delete about `fraction` of each key of `causes`, with log odds linear in its cause."""
    for column, cause in causes.items():
        z_scores = (table[cause] - table[cause].mean()) / table[cause].std()
        probabilities = special.expit(1.2 * special.logit(fraction) + z_scores)
        table[column] = table[column].mask(rng.random(len(table)) < probabilities)
    return table


def make_table(
    rng: np.random.Generator,
    causes: dict[str, str],
    row_count: int = 500,
    covariate_count: int = 2,
    correlation: float = 0.5,
    noise_scale: float = 1.0,
    fraction: float = 0.3,
    shape: str = "normal",
) -> pd.DataFrame:
    """Simulate y = x + (z0 + z1) / 2 + noise. `shape` selects the distribution of x or of z0."""
    values = np.sqrt(1 - correlation) * rng.normal(size=(row_count, 1 + covariate_count))
    values += np.sqrt(correlation) * rng.normal(size=(row_count, 1))
    table = pd.DataFrame(values, columns=["x", *(f"z{j}" for j in range(covariate_count))])
    if shape == "binary":
        table["x"] = (table.x > 0).astype("boolean")
    elif shape == "skewed":
        table["x"] = np.exp(table.x / 2)
    elif shape == "quadratic":
        table["x"] = table.z0**2 / 2 + rng.normal(size=row_count)
    elif shape == "counts":
        table["x"] = pd.array(rng.poisson(np.exp(1 + table.x / 3)), dtype="Int64")
    elif shape == "binary covariate":
        table["z0"] = (table.z0 > 0.5).astype("boolean")
    signal = table.x.astype(float) + (table.z0.astype(float) + table.z1) / 2
    table["y"] = signal + noise_scale * rng.normal(size=row_count)
    return delete_cells(table, causes, fraction, rng)


#: The method was fixed on the first group, and the second played no part in it.
DESIGNS: dict[str, dict[str, Design]] = {
    "development": {
        "x by y": partial(make_table, causes={"x": "y"}),
        "y by x": partial(make_table, causes={"y": "x"}),
        "binary x by y": partial(make_table, causes={"x": "y"}, shape="binary"),
        "skewed x by y": partial(make_table, causes={"x": "y"}, shape="skewed"),
        "x and y by z0": partial(make_table, causes={"x": "z0", "y": "z0"}, row_count=300),
    },
    "confirmation": {
        "x by y, 2,000 rows": partial(make_table, causes={"x": "y"}, row_count=2000, fraction=0.25),
        "x by y, 100 rows": partial(make_table, causes={"x": "y"}, row_count=100, correlation=0.2),
        "x by y, 10 covariates": partial(make_table, causes={"x": "y"}, covariate_count=10),
        "half of y by z1, low noise": partial(
            make_table, causes={"y": "z1"}, fraction=0.5, noise_scale=0.4
        ),
        "x quadratic in z0, by z1": partial(make_table, causes={"x": "z1"}, shape="quadratic"),
        "counts x by y": partial(make_table, causes={"x": "y"}, shape="counts", noise_scale=2),
        "x and binary z0 by y": partial(
            make_table, causes={"x": "y", "z0": "y"}, shape="binary covariate", row_count=400
        ),
    },
}


def pool_slopes(tables: list[pd.DataFrame]) -> tuple[float, float]:
    """Return the pooled slope of x, and the half-width of its 95% interval."""
    slopes, variances = [], []
    for table in tables:
        values = table.to_numpy(dtype=float)
        X, y = np.column_stack([values[:, :-1], np.ones(len(values))]), values[:, -1]
        inverse, residual_degrees = np.linalg.inv(X.T @ X), len(X) - X.shape[1]
        coefficients = inverse @ (X.T @ y)
        slopes.append(coefficients[0])
        variances.append(inverse[0, 0] * np.square(y - X @ coefficients).sum() / residual_degrees)
    between = (1 + 1 / len(tables)) * np.var(slopes, ddof=1)
    total = np.mean(variances) + between
    observed_degrees = residual_degrees * (residual_degrees + 1) / (residual_degrees + 3)
    observed_degrees *= 1 - between / total
    degrees = 1 / ((between / total) ** 2 / (len(tables) - 1) + 1 / observed_degrees)
    return float(np.mean(slopes)), float(special.stdtrit(degrees, 0.975) * np.sqrt(total))


def measure_design(design: Design, repeat_count: int, imputation_count: int) -> dict[str, str]:
    results = []
    for seed in range(repeat_count):
        table = design(np.random.default_rng([seed, 1]))
        # n_estimators affects only the starting values of the draws.
        imputer = weald.ForestImputer(seed, n_estimators=10, n_jobs=1).fit(table)
        results.append(pool_slopes(imputer.draw_imputations(table, imputation_count)))
    slopes, half_widths = np.transpose(results)
    return {
        "coverage": f"{np.mean(np.abs(slopes - 1) <= half_widths):.1%}",
        "bias": f"{slopes.mean() - 1:+.3f}",
        "standard deviation": f"{slopes.std():.3f}",
        "half-width": f"{half_widths.mean():.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=DESIGNS, nargs="?", default="confirmation")
    parser.add_argument("--only", default="", help="a substring of the design names")
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--imputations", type=int, default=10)
    arguments = parser.parse_args()
    rows = [
        {"design": name} | measure_design(design, arguments.repeats, arguments.imputations)
        for name, design in DESIGNS[arguments.group].items()
        if arguments.only in name
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
