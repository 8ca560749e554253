"""An HTML page of text, tables and figures, which needs no script and no other file."""

import base64
import html
import io
import threading
import warnings
from collections.abc import Callable, Container, Sequence
from typing import Any

from weald._plotting.axes import get_or_create_axes
from weald._utils.formatting import TextColumn, format_html_table

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { margin-bottom: 0; }
h2 { border-bottom: 1px solid #c9d0d9; margin-top: 2.2rem; }
h2, h3, p { break-after: avoid; }
.table { overflow-x: auto; margin: 1rem 0; }
table { min-width: 50%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid #e4e8ed; vertical-align: top;
  overflow-wrap: break-word; max-width: 34rem; unicode-bidi: isolate; }
caption, figcaption { color: #4d5866; font-size: 0.9rem; text-align: left; padding: 0.3rem 0; }
figure { display: inline-block; box-sizing: border-box; vertical-align: top; margin: 0.6rem 0;
  padding-right: 1rem; }
figure, tr { break-inside: avoid; }
img { width: 100%; }
.third { width: 33.3%; } .half { width: 50%; } .full { width: 100%; max-width: 48rem; }
.caution { border-left: 4px solid #d9822b; padding-left: 0.7rem; }
@media screen and (max-width: 40rem) { .third, .half { width: 100%; } }
@media print { body { font-size: 11px; margin: 0; max-width: none; } .full { width: 80%; }
  caption, figcaption { font-size: 10px; } }
"""
_FIGURE_WIDTHS = {"third": 3.5, "half": 4.9, "full": 7.6}
_MATPLOTLIB_STYLE = {
    # The browser draws the text, so that names in any script show.
    "svg.fonttype": "none",
    "svg.hashsalt": "weald",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# A style is global to the process, so two threads could restore each other's.
_STYLE_LOCK = threading.Lock()


class Page:
    """Collects the parts of the page. All text is escaped."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = title, list[str]()
        self.add_text(title, "h1")

    def add_text(self, text: str, tag: str = "p") -> None:
        """Append a paragraph or a heading."""
        self._parts.append(f"\n<{tag}>{html.escape(text)}</{tag}>")

    def add_caution(self, text: str) -> None:
        """Append a paragraph that stands out."""
        self._parts.append(f'\n<p class="caution">{html.escape(text)}</p>')

    def add_line_break(self) -> None:
        """Start the next figure on a new line."""
        self._parts.append("<div></div>")

    def add_table(
        self, columns: Sequence[TextColumn], text_indices: Container[int] = (0,), caption: str = ""
    ) -> None:
        """Append the table of `format_html_table`."""
        table = format_html_table(columns, text_indices, caption)
        self._parts.append(f'\n<div class="table">{table}</div>')

    def add_figure(
        self,
        draw: Callable[[Any], object],
        description: str,
        caption: str = "",
        width: str = "half",
        height: float = 3.6,
    ) -> None:
        """Append what `draw(ax)` draws. `description` is the alternative text."""
        image = base64.b64encode(_render_svg(draw, (_FIGURE_WIDTHS[width], height))).decode()
        # No white space separates figures, so that their widths add up to a line.
        self._parts.append(
            f'<figure class="{width}"><img alt="{html.escape(description)}" '
            f'src="data:image/svg+xml;base64,{image}">'
            + (f"<figcaption>{html.escape(caption)}</figcaption>" if caption else "")
            + "</figure>"
        )

    def render(self) -> str:
        """Return the document."""
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<link rel="icon" href="data:,">\n<title>{html.escape(self._title)}</title>\n'
            f"<style>{_STYLE}</style>\n</head>\n<body>{''.join(self._parts)}\n</body>\n</html>\n"
        )


def _render_svg(draw: Callable[[Any], object], size: tuple[float, float]) -> bytes:
    """Draw without pyplot, so that the user's figures, backend and style play no part."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with _STYLE_LOCK, style.context(["default", _MATPLOTLIB_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, dpi=72)
        # The layout may change the ticks, and a new last label needs a margin.
        figure.set_layout_engine("constrained", rect=(0, 0, 1 - 0.25 / size[0], 1))
        draw(get_or_create_axes(figure.subplots()))
        buffer = io.BytesIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer, format="svg", dpi=180, metadata=metadata)
    return buffer.getvalue()
