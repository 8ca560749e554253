"""The layout of a tree's labeled nodes, as text and as a plot."""

from collections import defaultdict
from typing import Any, NamedTuple

from weald._plotting.axes import escape_mathtext, get_or_create_axes
from weald._utils.formatting import shorten_text

_MAX_LINE_LENGTH = 32


class NodeLabel(NamedTuple):
    """One rendered node. The functions below take a list of them in preorder."""

    node: int
    parent: int
    depth: int
    is_leaf: bool
    #: Whether the children are rendered too.
    is_expanded: bool
    condition: list[str]
    statistics: list[str]


def format_nodes(labels: list[NodeLabel]) -> str:
    """Return an indented line for each node, which starts with the condition that leads to it."""
    return "\n".join(
        f"{'|  ' * label.depth}{' '.join(label.condition)}: {', '.join(label.statistics)}"
        + ("" if label.is_leaf or label.is_expanded else " ...")
        for label in labels
    )


def plot_nodes(labels: list[NodeLabel], ax: Any) -> Any:
    """Draw the root on the left and each terminal node on its own line, so no boxes overlap."""
    terminals = [label.node for label in labels if not label.is_expanded]
    heights = defaultdict(float, {node: float(index) for index, node in enumerate(terminals)})
    for label in reversed(labels):
        heights[label.parent] += heights[label.node] / 2
    level_count = max(label.depth for label in labels) + 1
    is_new, ax = ax is None, get_or_create_axes(ax)
    if is_new:
        ax.figure.set_size_inches(2.6 * level_count, 0.3 + 0.75 * len(terminals))
    for label in labels:
        x, y = label.depth, heights[label.node]
        if label.parent >= 0:
            ax.plot([x - 1, x - 1, x], [heights[label.parent], y, y], color="0.6")
        if not (label.is_leaf or label.is_expanded):
            ax.plot([x, x + 0.5], [y, y], ":", color="0.6")
        lines = label.condition + label.statistics
        text = "\n".join(shorten_text(line, _MAX_LINE_LENGTH) for line in lines)
        box = {"boxstyle": "round", "fc": "#e3f1df" if label.is_leaf else "#e6eef8", "ec": "0.6"}
        ax.text(x, y, escape_mathtext(text), ha="center", va="center", size=8, bbox=box)
    ax.set(xlim=(-0.5, level_count - 0.5), ylim=(len(terminals) - 0.5, -0.5))
    ax.set_axis_off()
    return ax
