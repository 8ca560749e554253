"""Compare forest families with whichever peers are installed, on real tables."""

import argparse
import json
import pkgutil
import re
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

from bench.case import Source
from bench.families import cases
from bench.families.comparison import Comparison
from bench.families.report import Results, format_summary, format_tables
from bench.families.tables import TABLES, encode_task, split_table
from bench.families.worker import Runs, run_tasks
from bench.implementations import Implementation, RImplementation
from bench.measure import ImplementationError, call_in_subprocess, list_python_packages
from bench.metrics import score_classes, score_rmse
from bench.r import list_r_packages
from bench.report import Row
from bench.task import Task

FAMILIES = [module.name.replace("_", "-") for module in pkgutil.iter_modules(cases.__path__)]
METRICS = {"classification": score_classes, "regression": score_rmse}


def load_family(name: str) -> list[Comparison]:
    return pkgutil.resolve_name(f"{cases.__name__}.{name.replace('-', '_')}:COMPARISONS")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.families", description=__doc__)
    add = parser.add_argument
    add("families", nargs="*", choices=FAMILIES, help="default: all")
    add("--tables", choices=TABLES, default="development", help="default: development")
    add("--data", type=Path, metavar="DIR", help="the directory of NAME.csv.gz files")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="for 'COMPARISON: TABLE'")
    add("--peers", nargs="+", metavar="NAME", help="only these peers; none for weald alone")
    add("--python", action="append", default=[], metavar="PATH", help="a peer's interpreter")
    add("--splits", type=int, default=3, metavar="N", help="default: 3")
    add("--threads", type=int, default=2, metavar="N", help="default: 2")
    add("--trees", type=int, metavar="N", help="default: the comparison's")
    add("--max-rows", type=int, metavar="N", help="training rows (default: the comparison's)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to this file")
    options = parser.parse_args()
    for name in "splits", "threads", "trees", "max_rows":
        if (count := getattr(options, name)) is not None and count < 1:
            parser.error(f"--{name.replace('_', '-')} must be >= 1, got {count}")
    return options


def find_installation(
    implementation: Implementation, interpreters: list[str]
) -> tuple[str, str] | None:
    """Return the interpreter that runs the implementation and its version, if it is installed."""
    package = implementation.package
    if package == "weald":
        return sys.executable, "(this checkout)"
    is_r = isinstance(implementation, RImplementation)
    for interpreter in sys.executable, *interpreters:
        versions = list_r_packages() if is_r else list_python_packages(interpreter)
        if package in versions:
            return interpreter, versions[package]
    return None


def make_tasks(comparison: Comparison, options: argparse.Namespace) -> dict[str, list[Task]]:
    max_rows = options.max_rows or comparison.max_rows
    loaders = comparison.designs or {
        table.name: partial(split_table, table, comparison.kind, max_rows)
        for table in TABLES[options.tables][comparison.kind]
    }
    tasks = {}
    for name, load_task in loaders.items():
        if options.only.search(f"{comparison.name}: {name}"):
            try:
                tasks[name] = [load_task(Source(options.data, s)) for s in range(options.splits)]
            except FileNotFoundError as error:
                print(f"{name}: skipped: {error}", file=sys.stderr)
    return tasks


def score_runs(comparison: Comparison, splits: list[Task], runs: Runs) -> Row:
    row = {"shape": "{:,} × {:,}".format(*splits[0].X.shape)}
    if isinstance(runs, str):
        return row | {"failure": runs}
    metric = comparison.metric or METRICS[comparison.kind]
    scores = [metric(task.target, run["output"]) for task, run in zip(splits, runs, strict=True)]
    return row | {
        **{key: fmean(run[key] for run in runs) for key in ("fit", "fit_cpu", "predict")},
        "model_bytes": runs[0]["model_bytes"],
        "accuracy": {name: fmean(score[name] for score in scores) for name in scores[0]},
        "errors": [next(iter(score.values())) for score in scores],
    }


def run_comparison(comparison: Comparison, options: argparse.Namespace) -> Results:
    """Measure each selected implementation that is installed, and print the tables."""
    if not (tasks := make_tasks(comparison, options)):
        return {}
    tree_count = options.trees or comparison.tree_count
    results, versions = {}, {}
    for entry in comparison.implementations:
        if options.peers and not {entry.name, entry.package} & {"weald", *options.peers}:
            continue
        if not (installation := find_installation(entry, options.python)):
            print(f"{entry.name}: skipped: {entry.package} is not installed", file=sys.stderr)
            continue
        interpreter, versions[entry.package] = installation
        encoded = {
            name: [encode_task(task, comparison.kind, entry) for task in splits]
            for name, splits in tasks.items()
        }
        run = partial(run_tasks, entry, encoded, tree_count, options.threads)
        try:
            runs = call_in_subprocess(run, interpreter, options.threads)
        except ImplementationError as error:
            runs = dict.fromkeys(tasks, str(error))
        results[entry.name] = {t: score_runs(comparison, tasks[t], runs[t]) for t in tasks}
    method = (
        f"Tables: {'simulated' if comparison.designs else options.tables}. Trees: {tree_count}. "
        f"Threads: {options.threads}. Splits: {options.splits}. "
        f"{', '.join(map(' '.join, versions.items()))}."
    )
    parts = f"## {comparison.name}", method, format_tables(results), format_summary(results)
    print(*filter(None, parts), sep="\n\n", end="\n\n", flush=True)
    return results


def main() -> None:
    options = parse_arguments()
    results = {}
    for family in options.families or FAMILIES:
        for comparison in load_family(family):
            results[f"{family}: {comparison.name}"] = run_comparison(comparison, options)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
    if not any(results.values()):
        sys.exit("No comparison ran: check --only and --data.")


if __name__ == "__main__":
    main()
