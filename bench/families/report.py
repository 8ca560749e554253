"""The tables of one comparison."""

from statistics import geometric_mean

import numpy as np

from bench.report import Row, format_number, format_table

RATIOS = {"fit ×": "fit", "fit CPU ×": "fit_cpu", "predict ×": "predict", "model ×": "model_bytes"}

#: For each implementation, the baseline first: its row for each table.
type Results = dict[str, dict[str, Row]]


def format_tables(results: Results) -> str:
    baseline = next(iter(results.values()))
    lines = []
    for table, reference in baseline.items():
        for name, rows in results.items():
            is_baseline = rows is baseline
            title = f"{table}, {reference['shape']}" if is_baseline else ""
            cells = _format_cells(rows[table], None if is_baseline else reference)
            lines.append({"table": title, "implementation": name} | cells)
    order = dict.fromkeys(max(lines, key=len), "")
    return format_table([order | line for line in lines])


def format_summary(results: Results) -> str:
    """Compare each other implementation with the baseline, over the tables that both ran."""
    (_, baseline), *others = results.items()
    lines = []
    for name, rows in others:
        pairs = [(rows[table], reference) for table, reference in baseline.items()]
        if not (pairs := [pair for pair in pairs if not any("failure" in row for row in pair)]):
            continue
        line = {"geometric mean (minimum)": name, "tables": str(len(pairs))}
        for column, key in RATIOS.items():
            ratios = [row[key] / reference[key] for row, reference in pairs]
            line[column] = f"{geometric_mean(ratios):.2f} ({min(ratios):.2f})"
        ratios = [np.mean(row["errors"]) / np.mean(other["errors"]) for row, other in pairs]
        line["error ×"] = f"{geometric_mean(ratios):.3f} ({min(ratios):.3f})"
        differences, noise = np.transpose([_compute_excess_error(*pair) for pair in pairs])
        counts = (differences > 2 * noise).sum(), (differences < -2 * noise).sum()
        line["worse / better by 2 standard errors"] = "{} / {}".format(*counts)
        lines.append(line)
    return format_table(lines) if lines else ""


def _compute_excess_error(row: Row, reference: Row) -> tuple[float, float]:
    """Return the mean and the standard error of the paired differences over the splits."""
    differences = np.subtract(row["errors"], reference["errors"])
    count = len(differences)
    return differences.mean(), differences.std(ddof=1) / np.sqrt(count) if count > 1 else np.nan


def _format_cells(row: Row, reference: Row | None) -> dict[str, str]:
    if "failure" in row:
        return {"failure": " ".join(row["failure"].replace("|", "/").split())[:100]}
    cells = {
        "fit s": format_number(row["fit"]),
        "predict s": format_number(row["predict"]),
        "model MB": format_number(row["model_bytes"] / 1e6),
        **{name: f"{value:.4f}" for name, value in row["accuracy"].items()},
    }
    if reference and "failure" not in reference:
        cells["excess error"] = "{:+.4f} ± {:.4f}".format(*_compute_excess_error(row, reference))
        cells |= {column: f"{row[key] / reference[key]:.2f}" for column, key in RATIOS.items()}
    return cells
