"""Markdown tables of results."""

from collections.abc import Iterator
from itertools import groupby
from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]


def format_table(rows: list[dict[str, str]]) -> str:
    """Align rows of text, leaving out the columns that are empty in all of them."""
    columns = dict.fromkeys(column for row in rows for column in row)
    widths = {
        column: max(len(column), *(len(row.get(column, "")) for row in rows))
        for column in columns
        if any(row.get(column) for row in rows)
    }
    header = [{c: c for c in widths}, {c: "-" * width for c, width in widths.items()}]
    return "\n".join(
        "| " + " | ".join(row.get(c, "").ljust(width) for c, width in widths.items()) + " |"
        for row in header + rows
    )


def format_results(rows: list[Row]) -> str:
    lines = []
    for first, *others in _group_by_case(rows):
        baseline = first if first["package"] == "weald" and "error" not in first else None
        lines.append(_format_case(first) | _format_cells(first, None))
        lines.extend(_format_cells(row, baseline) for row in others)
    # Failures have few cells, so a full row must come first to set the order of columns.
    order = dict.fromkeys([*_format_case(rows[0]), *max(lines, key=len)], "")
    return format_table([order | line for line in lines])


def format_crps_ratios(rows: list[Row]) -> str:
    """Compare each of weald's implementations with each peer and with each case's best peer."""
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for case in _group_by_case(rows):
        weald_losses, peers = {}, {}
        for row in case:
            if "CRPS" in row.get("accuracy", {}):
                losses = weald_losses if row["package"] == "weald" else peers
                losses[row["implementation"]] = row["accuracy"]["CRPS"]
        if len(peers) > 1:
            peers["the best peer"] = min(peers.values())
        for name, loss in weald_losses.items():
            for peer, peer_loss in peers.items():
                ratios.setdefault((name, peer), {})[case[0]["case"]] = loss / peer_loss
    lines = [
        {
            "CRPS of": name,
            "over that of": peer,
            "cases": str(len(by_case)),
            "geometric mean": f"{geometric_mean(by_case.values()):.3f}",
            "worst": f"{max(by_case.values()):.3f} ({max(by_case, key=by_case.get)})",
        }
        for (name, peer), by_case in ratios.items()
    ]
    return format_table(lines) if lines else ""


def format_features(rows: list[Row]) -> str:
    """Compare each of weald's features with the fastest peer's, the worst ratio first."""
    lines = []
    for baseline, *others in _group_by_case(rows):
        for name in (key.removeprefix("best ") for key in baseline if key.startswith("best ")):
            best, first = f"best {name}", f"first {name}"
            if peers := [row for row in others if best in row and row["package"] != "weald"]:
                fastest = min(peers, key=lambda row: row[best])
                lines.append(
                    {
                        "feature": name,
                        "case": baseline["case"],
                        "ms": format_number(1e3 * baseline[best]),
                        "fastest peer": fastest["implementation"],
                        "its ms": format_number(1e3 * fastest[best]),
                        "×": f"{fastest[best] / baseline[best]:.2f}",
                        "first call ×": f"{min(row[first] for row in peers) / baseline[first]:.2f}",
                    }
                )
    return format_table(sorted(lines, key=lambda line: float(line["×"]))) if lines else ""


def _group_by_case(rows: list[Row]) -> Iterator[list[Row]]:
    return (list(group) for _, group in groupby(rows, key=lambda row: row["case"]))


def _format_case(row: Row) -> dict[str, str]:
    shape = f"{row['rows']:,} × {row['columns']:,}"
    return {"case": row["case"], "X": shape, "trees": str(row["trees"] or "default")}


def _format_cells(row: Row, baseline: Row | None) -> dict[str, str]:
    if "error" in row:
        message = row["error"][:100].replace("|", "/")
        return {"implementation": row["implementation"], "failure": message}

    def format_ratio(*keys: str) -> str:
        if baseline is None or keys[0] not in row:
            return ""
        return f"{sum(row[k] for k in keys) / sum(baseline[k] for k in keys):.2f}"

    stored = [name for name in ("save", "load") if f"best {name}" in row]
    return {
        "implementation": row["implementation"],
        "fit s": format_number(row["fit"]),
        "fit CPU s": format_number(row["fit_cpu"]),
        "predict s": format_number(row["predict"]),
        "one row ms": format_number(1e3 * row["one_row"]) if "one_row" in row else "",
        **{f"{name} ms": format_number(1e3 * row[f"best {name}"]) for name in stored},
        "peak MB (added)": f"{row['peak_bytes'] / 1e6:,.0f} ({row['added_bytes'] / 1e6:,.0f})",
        "model MB": format_number(row["model_bytes"] / 1e6),
        "accuracy": ", ".join(f"{name} {value:.4f}" for name, value in row["accuracy"].items()),
        "fit ×": format_ratio("fit"),
        "predict ×": format_ratio("predict"),
        "both ×": format_ratio("fit", "predict"),
        "one row ×": format_ratio("one_row"),
        "model ×": format_ratio("model_bytes"),
    }


def format_number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
