"""A smoke test of bench.coverage."""

from bench.coverage import __main__ as cli


def test_command_line_prints_the_coverage_of_each_quantity(monkeypatch, capsys):
    options = "--only DistributionalForest:.gamma --trees 100 --repetitions 2 --grf-repetitions 0"
    monkeypatch.setattr("sys.argv", ["coverage", *options.split()])
    cli.main()
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| gamma")]
    assert len(lines) == 3
    assert all(float(line.split("|")[4].split()[0]) > 0.8 for line in lines)
