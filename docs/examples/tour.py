"""A whole analysis of simulated data with missing values. Saves tour.png in the current folder.

The mean of y jumps where x0 passes 0, and its spread where x1 does. x2 is a proxy for x0, and the
other seven columns are noise (Näf 2023).
"""

import matplotlib.pyplot as plt
import numpy as np

import weald

data = weald.datasets.make_mean_scale_shift(10_000, missing=True, random_state=0)
x = np.array([[0.2, 0.4, 0.2, 0, 0, 0, 0, 0, 0, 0]])
levels = [0.05, 0.95]

forest = weald.DistributionalForest(random_state=0).fit(data.X, data.y)
ci = weald.confidence_interval(forest, x, lambda d: np.c_[d.mean(), d.quantile(levels)])
importance = weald.mmd_importance(forest, data.X, data.y)

law = data.law(x)
print(f"{len(data.y):,} rows, {np.isnan(data.X).any(axis=1).mean():.0%} with a missing value")
print("\nAt x0 = 0.2, x1 = 0.4   truth  estimate    95% interval")
truths = [*law.mean(), *law.ppf(levels)]
table = ["mean", "5% quantile", "95% quantile"], truths, *ci.estimate, *ci.lower, *ci.upper
for name, truth, estimate, lower, upper in zip(*table, strict=True):
    print(f"{name:21} {truth:7.2f} {estimate:9.2f}  {lower:5.2f} to {upper:5.2f}")
print(f"\n{importance}")

figure, (left, middle, right) = plt.subplots(
    1, 3, figsize=(12, 3.6), width_ratios=[5, 4, 3], layout="constrained"
)
grid = np.linspace(-5.5, 7, 200)
left.plot(grid, law.pdf(grid), "k:", label="truth")
forest.predict_distribution(x).plot(quantiles=levels, ax=left)
left.set_title("The distribution at x0 = 0.2, x1 = 0.4")
weald.plots.plot_quantile_bands(forest, np.r_[x, data.X], "x1", row=0, ax=middle)
middle.set_title("The same row as x1 varies")
importance.plot(ax=right).set_title("Only x0 and x1 matter")
figure.savefig("tour.png", dpi=110)
print("\nSaved tour.png")
