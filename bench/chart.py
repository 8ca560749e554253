"""Draw how many times faster weald fits than each case's fastest peer."""

import argparse
import json
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt

from bench.report import Row


def compute_speedups(rows: list[Row]) -> dict[str, float]:
    ratios = {}
    for name, case in groupby((row for row in rows if "fit" in row), lambda row: row["case"]):
        baseline, *others = case
        if peers := [row for row in others if row["package"] != "weald"]:
            fastest = min(peers, key=lambda row: row["fit"])
            ratios[f"{name} ({fastest['implementation']})"] = fastest["fit"] / baseline["fit"]
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="a file that --json wrote")
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    suites = {
        name: compute_speedups(rows)
        for name, rows in json.loads(options.results.read_text()).items()
    }
    suites = {name: ratios for name, ratios in suites.items() if ratios}
    heights = list(map(len, suites.values()))
    figure, axes = plt.subplots(
        len(suites),
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        figsize=(8, 1 + 0.22 * sum(heights)),
        layout="constrained",
    )
    for ax, (name, ratios) in zip(axes.flat, suites.items(), strict=True):
        ax.bar_label(ax.barh(list(ratios), list(ratios.values())), fmt="%.1f×", padding=2, size=8)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=name, ylim=(len(ratios) - 0.4, -0.6), xmargin=0.08)
        ax.tick_params(axis="y", labelsize=8)
    ax.set_xlabel("the fastest peer's fit time over weald's")
    figure.savefig(options.image, dpi=100)


if __name__ == "__main__":
    main()
