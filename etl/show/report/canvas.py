"""What all of the report's figures share: their style, panels and legend, and their SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ...outputs.blocks import Digits, Unit, label
from .. import plain

_WIDTH = 8.0  # inches
BLUE, ORANGE, GREY = "#1f5fa8", "#c8600a", "#b9c0c9"
_MORE_COLOURS = ["#d1495b", "#2a9d8f", "#e9a820", "#7b52ab", "#5a6572", "#8c564b", "#56b4e9"]
_STYLE = {
    # Text stays text, drawn by the browser in any script, and a $ in it is not mathematics.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "emfit",
    "figure.constrained_layout.wspace": 0.06,
    "axes.prop_cycle": f"cycler(color={[BLUE, *_MORE_COLOURS]})",
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": "#333b45" for axis in "xy"},
}


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    caption: str = ""

    @property
    def svg(self) -> str:
        """Markup, in which matplotlib has escaped every label."""
        drawing = io.StringIO()
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with styled():
            self.figure.savefig(drawing, format="svg", metadata=no_metadata, transparent=True)
        markup = drawing.getvalue()
        return markup[markup.index("<svg") :]

    def _repr_svg_(self) -> str:
        return self.svg


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Only the layout uses matplotlib's font, so a glyph that it lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(
    count: int, height: float, across: int = 4, **shared: Any
) -> tuple[Figure, list[Axes]]:
    down = -(-count // across)
    figure = Figure(figsize=(_WIDTH, down * height + 0.35), layout="constrained")
    grid = list(figure.subplots(down, -(-count // down), squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def legend(figure: Figure, axes: Axes) -> None:
    # Named outright, since matplotlib otherwise skips a label that starts with an underscore.
    drawn = [*axes.lines, *axes.collections, *axes.patches]
    named = [each for each in drawn if not str(each.get_label()).startswith("_child")]
    names = [str(each.get_label()) for each in named]
    across = max(1, 120 // (max(map(len, names)) + 8))
    figure.set_figheight(figure.get_figheight() + 0.18 * ((len(names) - 1) // across))
    figure.legend(named, names, loc="outside lower center", ncols=across)


def shortened(text: str, limit: int = 36) -> str:
    return label(plain(text), limit=limit)


def mark(axis: Axis, unit: Unit, symbol: str = "") -> None:
    """Ticks in the unit's own terms. Call it once everything is drawn."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if axis.get_scale() == "log" and high > 3 * low:
        subs = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5) if high < 300 * low else (1,)
        axis.set_major_locator(LogLocator(subs=subs, numticks=9))
    axis.set_minor_locator(NullLocator())
    factor, before, after = unit.factor, Digits(unit, symbol).prefix, unit.suffix
    if high >= 1e7:
        factor, after = 1e-6, "m"

    def tick(value: float, _: object) -> str:
        size = round(factor * float(value), 9)
        figure = f"{before}{abs(size):,.10g}{after}"
        return f"-{figure}" if size < 0 else figure

    axis.set_major_formatter(FuncFormatter(tick))
    axis.grid(True)
