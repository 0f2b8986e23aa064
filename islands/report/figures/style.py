"""The style of all figures, and their export to SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from islands.report.tables import Table

PAGE_WIDTH = 7.0  # inches: two columns of a journal
_PADDING = 0.06  # inches around a figure
FOREGROUND, GREY, LIGHT_GREY = "#1d2733", "#8793a0", "#eef1f4"
# The Okabe-Ito palette, which is colour-blind safe
BLUE, RED = "#0072b2", "#d55e00"
_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", RED, "#f0e442", "#000000", "#999999", "#785ef0")

REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "dashes": (4, 3)}
_RC_PARAMS = {
    "axes.edgecolor": FOREGROUND,
    "axes.labelcolor": FOREGROUND,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # placing a title automatically takes a quarter of the time to draw
    "figure.labelsize": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 400,  # of the points of a Manhattan plot, which are too many for vectors
    "svg.fonttype": "none",  # keeps text searchable and editable
    "text.color": FOREGROUND,
    "text.parse_math": False,  # names may contain dollar signs
    "xtick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.labelsize": 7,
    "ytick.major.width": 0.6,
}


class FigureSpec(NamedTuple):
    """A figure with its caption and the data that it plots."""

    figure: Figure
    caption: str
    data: Table
    title: str = ""  # of one figure in a series


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's Matplotlib style within the context."""
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts render the text
        yield


def get_colour(index: int) -> str:
    """Return the palette colour at `index`, cyclically."""
    return _COLOURS[index % len(_COLOURS)]


def get_distinct_colours(count: int) -> list[str]:
    """Return `count` distinct colours."""
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    return [to_hex(mpl.colormaps["turbo"](index / (count - 1))) for index in range(count)]


def shorten_label(name: str, max_length: int = 24) -> str:
    """Elide the middle of `name` to fit `max_length`, since names may differ only at either end."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= max_length else f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"


def render_svg(figure: Figure, name: str) -> str:
    """Render `figure` as an inline SVG element. `name` salts its element IDs, to keep them unique."""
    buffer = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": name}):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        # "tight" draws the figure twice, which only a layout engine needs.
        bounds = "tight" if figure.get_layout_engine() else figure.get_tightbbox().padded(_PADDING)
        figure.savefig(buffer, format="svg", metadata=metadata, bbox_inches=bounds, pad_inches=_PADDING)
    document = buffer.getvalue()
    return document[document.index("<svg") :]
