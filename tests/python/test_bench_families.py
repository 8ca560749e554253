"""A smoke test of bench.families: weald's side of one small case of each family."""

import json

import numpy as np
import pytest

from bench.case import Source
from bench.families import __main__ as cli
from bench.families import tables
from bench.implementations import define_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def run_command(monkeypatch):
    # A new interpreter for each implementation would take seconds.
    monkeypatch.setattr(cli, "call_in_subprocess", lambda function, *_: function())
    monkeypatch.setattr("bench.runners.gc.collect", lambda: 0)

    def run(arguments):
        options = "--trees 5 --max-rows 60 --threads 1"
        monkeypatch.setattr("sys.argv", ["families", *f"{arguments} {options}".split()])
        cli.main()

    return run


@pytest.mark.parametrize("family", cli.FAMILIES)
def test_weald_runs_each_family(family, run_command, tmp_path):
    path = tmp_path / "results.json"
    run_command(f"{family} --only penguins|Sacramento --peers none --splits 1 --json {path}")
    comparisons = json.loads(path.read_text()).values()
    rows = [row for results in comparisons for rows in results.values() for row in rows.values()]
    assert rows
    for row in rows:
        assert row.get("failure") is None
        assert np.isfinite(row["errors"]).all()


def test_peers_are_compared_on_the_same_splits(run_command, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "list_python_packages", lambda _: {"scikit-learn": "1"})
    monkeypatch.setattr(cli, "list_r_packages", dict)
    path = tmp_path / "results.json"
    run_command(f"classic --only penguins --splits 2 --json {path}")
    results = json.loads(path.read_text())["classic: random forest classifier"]
    own, peer = (results[name]["penguins"]["errors"] for name in ("weald", "scikit-learn"))
    first, second = np.subtract(peer, own)
    output = capsys.readouterr()
    assert f"{(first + second) / 2:+.4f} ± {abs(first - second) / 2:.4f}" in output.out
    assert "ranger is not installed" in output.err


def test_peers_get_one_hot_columns_and_training_medians():
    table = tables.Table("palmerpenguins", "penguins", "year")
    task = tables.split_table(table, "regression", 1000, Source())
    encoded = tables.encode_task(task, "regression", define_sklearn("RandomForestRegressor"))
    values = np.vstack([encoded.X, encoded.X_test])
    assert values.shape == (344, 4 + 3 + 3 + 2)
    lengths = np.concatenate([task.X.bill_length_mm, task.X_test.bill_length_mm])
    assert values[np.isnan(lengths), 0].tolist() == [task.X.bill_length_mm.median()] * 2


def test_groups_share_no_table():
    names = [t.name for group in tables.TABLES.values() for kind in group.values() for t in kind]
    assert len(names) == len(set(names))
