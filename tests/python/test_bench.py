"""A smoke test of bench/: weald's side of one small case of each suite."""

import importlib
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench import __main__ as cli
from bench.case import Source
from bench.runners import PythonRunner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW_COUNT, TREE_COUNT = 200, 40
CASE_NAMES = {
    "analysis": ["tour"],
    "boruta": ["friedman 200"],
    "classic": ["small RandomForestClassifier"],
    "crps": ["enb"],
    "crps-holdout": ["Carseats"],
    "distribution": ["shift 1k"],
    "effects": ["both"],
    "explanations": ["paths small, 500 rows", "dependence 500, 100 points"],
    "features": ["classic 200", "distribution 200", "causal 200", "survival 200"],
    "generalized": ["quantile 2k"],
    "grf-accuracy": ["survival, Weibull"],
    "hedging": ["friedman 200"],
    "large": ["text 11k"],
    "native": ["causal_survival 200"],
    "shapes": ["categories 200"],
    "sobol": ["correlated interactions"],
    "tuning": ["intervals, mean shift"],
    "tuning-time": ["enb"],
}


@pytest.fixture
def source(tmp_path):
    """Return a --data directory with a simulated table under the name of a real one."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)).cumsum(axis=1))
    table.to_csv(tmp_path / "enb.csv.gz", index=False)
    return Source(tmp_path)


@pytest.mark.parametrize("suite", cli.SUITES)
def test_weald_runs_a_case_of_each_suite(suite, source):
    cases = {case.name: case for case in cli.load_suite(suite)}
    for case in map(cases.__getitem__, CASE_NAMES[suite]):
        task = case.make_task(source).head(ROW_COUNT)
        # This excludes the peers, and the C and C++ shims, which would have to be compiled.
        own = [entry for entry in case.implementations if entry.package == "weald"]
        own = [entry for entry in own if entry.estimator.startswith("weald.")]
        assert own
        for entry in own:
            if entry.setting_names[0]:
                entry = replace(entry, params=entry.params | {"n_estimators": TREE_COUNT})
            runner = PythonRunner(entry, TREE_COUNT, thread_count=1)
            runner.load(task)
            runner.reset()
            runner.fit()
            runner.predict()
            scores = case.metric(task.target, runner.get_prediction())
            assert np.isfinite(list(scores.values())).all()
            for feature in entry.features:
                runner.run_feature(feature)


def test_command_line_writes_a_table_and_json(tmp_path, monkeypatch, capsys):
    path = tmp_path / "results.json"
    arguments = ["shapes", "--only", "^ties 200$", "--quick", "--peers", "none", "--json", path]
    monkeypatch.setattr("sys.argv", ["bench", *map(str, arguments)])
    cli.main()
    [row] = json.loads(path.read_text())["shapes"]
    assert (row["implementation"], row["rows"], row.get("error")) == ("weald", 200, None)
    assert row["accuracy"]["RMSE"] < 4.9  # The standard deviation of Friedman's response.
    assert f"RMSE {row['accuracy']['RMSE']:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "script",
    [
        "chart",
        "cluster",
        "dependence_bands",
        "imputation",
        "imputation_coverage",
        "inference",
        "prediction_intervals",
        "scaling",
        "serial",
    ],
)
def test_scripts_import(script):
    assert callable(importlib.import_module(f"bench.{script}").main)
