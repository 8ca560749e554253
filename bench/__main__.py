"""Run weald beside whichever peers are installed, and print a Markdown table per suite."""

import argparse
import json
import pkgutil
import re
import sys
from pathlib import Path
from statistics import fmean

from bench import suites
from bench.case import Case, Source
from bench.implementations import Implementation, RImplementation
from bench.measure import Job, list_python_packages, measure_job
from bench.r import list_r_packages
from bench.report import Row, format_crps_ratios, format_features, format_results
from bench.task import Task

SUITES = [module.name.replace("_", "-") for module in pkgutil.iter_modules(suites.__path__)]
QUICK_ROWS = 1000
QUICK_TREES = 20


def load_suite(name: str) -> list[Case]:
    return pkgutil.resolve_name(f"bench.suites.{name.replace('-', '_')}:CASES")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    add("--data", type=Path, metavar="DIR", help="the directory of NAME.csv.gz files")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="a regex for case names")
    add("--peers", nargs="+", metavar="NAME", help="only these peers; none for weald alone")
    add("--all-peers", action="store_true", help="also run the slow peers")
    add("--no-weald", action="store_true", help="run the peers alone")
    add("--quick", action="store_true", help=f"{QUICK_TREES} trees, at most {QUICK_ROWS} rows")
    add("--repeats", type=int, metavar="N", help="runs of each call (default: about a second's)")
    add("--splits", type=int, default=1, metavar="N", help="average over N splits or samples")
    add("--threads", type=int, default=2, metavar="N", help="default: 2")
    add("--python", metavar="PATH", help="an interpreter for the peers that this one lacks")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to this file")
    options = parser.parse_args()

    cases = [case for suite in SUITES for case in load_suite(suite)]
    entries = [entry for case in cases for entry in case.all_implementations]
    peers = sorted({"none"} | {name for entry in entries for name in (entry.name, entry.package)})
    for kind, names, known in ("suite", options.suites, SUITES), ("peer", options.peers, peers):
        if unknown := set(names or ()) - set(known):
            parser.error(f"unknown {kind} {min(unknown)!r}; choose from {known}")
    for name in "repeats", "splits", "threads":
        if (count := getattr(options, name)) is not None and count < 1:
            parser.error(f"--{name} must be >= 1, got {count}")
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a directory")
    return options


def find_interpreter(implementation: Implementation, options: argparse.Namespace) -> str:
    is_local = implementation.package in {"weald", *list_python_packages(sys.executable)}
    if is_local or isinstance(implementation, RImplementation):
        return sys.executable
    return options.python or sys.executable


def get_installed_version(
    implementation: Implementation, options: argparse.Namespace
) -> str | None:
    if isinstance(implementation, RImplementation):
        return list_r_packages().get(implementation.package)
    if implementation.package == "weald":
        return "(this checkout)"
    packages = list_python_packages(find_interpreter(implementation, options))
    return packages.get(implementation.package)


def select_implementations(case: Case, options: argparse.Namespace) -> list[Implementation]:
    def is_selected(implementation: Implementation) -> bool:
        if implementation.package == "weald":
            return not options.no_weald
        if options.peers:
            return implementation.name in options.peers or implementation.package in options.peers
        return options.all_peers or implementation in case.implementations

    selected = filter(is_selected, case.all_implementations)
    return [entry for entry in selected if get_installed_version(entry, options)]


def run_implementation(
    case: Case, implementation: Implementation, tasks: list[Task], options: argparse.Namespace
) -> Row:
    trees = min(case.tree_count or QUICK_TREES, QUICK_TREES) if options.quick else case.tree_count
    threads = implementation.threads or options.threads
    repeats = options.repeats or (None if case.repeat and not options.quick else 1)
    row = {
        "case": case.name,
        "implementation": implementation.name,
        "package": implementation.package,
        "version": get_installed_version(implementation, options),
        "rows": tasks[0].X.shape[0],
        "columns": tasks[0].X.shape[1],
        "trees": trees,
        "threads": threads,
    }
    interpreter = find_interpreter(implementation, options)
    measurements, scores = [], []
    try:
        for task in tasks:
            if implementation.package != "weald" and not implementation.takes_categories:
                task = task.to_numeric()
            job = Job(implementation, task, trees, threads, repeats, case.one_row, interpreter)
            costs, prediction = measure_job(job)
            measurements.append(costs)
            scores.append(case.metric(task.target, prediction))
    except Exception as error:  # A failure must not discard the other implementations' results.
        return row | {"error": str(error)}
    accuracy = {"accuracy": average_records(scores), "accuracy_by_split": scores}
    return row | average_records(measurements) | accuracy


def average_records(records: list[dict[str, float]]) -> dict[str, float]:
    return {key: fmean(record[key] for record in records) for key in records[0]}


def run_case(case: Case, options: argparse.Namespace) -> list[Row]:
    implementations = select_implementations(case, options)
    if not implementations:
        return []
    try:
        tasks = [case.make_task(Source(options.data, seed)) for seed in range(options.splits)]
    except FileNotFoundError as error:
        print(f"{case.name}: skipped: {error}", file=sys.stderr)
        return []
    if options.quick:
        tasks = [task.head(QUICK_ROWS) for task in tasks]
    rows = []
    for implementation in implementations:
        rows.append(row := run_implementation(case, implementation, tasks, options))
        outcome = row["error"] if "error" in row else f"{row['fit']:.3f} + {row['predict']:.3f} s"
        print(f"{case.name}: {implementation.name}: {outcome}", file=sys.stderr)
    return rows


def main() -> None:
    options = parse_arguments()
    results: dict[str, list[Row]] = {}
    for suite in options.suites or SUITES:
        rows = results[suite] = []
        for case in load_suite(suite):
            if options.only.search(case.name):
                rows += run_case(case, options)
                if options.json:
                    options.json.write_text(json.dumps(results, indent=1))
        if rows:
            versions = ", ".join(dict.fromkeys(f"{r['package']} {r['version']}" for r in rows))
            method = f"Threads: {options.threads}. Splits: {options.splits}. {versions}."
            tables = format_results(rows), format_crps_ratios(rows), format_features(rows)
            print(f"## {suite}", method, *filter(None, tables), sep="\n\n", end="\n\n", flush=True)
    if not any(results.values()):
        sys.exit("No case ran: check --only, --peers and --data.")


if __name__ == "__main__":
    main()
