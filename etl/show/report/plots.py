"""The report's figures, as SVG to put inside the page."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from emfit.arrays import Floats

from ...outputs.blocks import ConvergencePlot, Histograms, IntervalPlot, Plot, TiltPlot, label
from ..terminal.text import plain

_MAX_PANELS = 12
_MAX_POINTS_DOWN = 36
_WIDTH = 8.0  # inches
_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c8600a", "#b9c0c9"
_STYLE = {
    # Text stays text, drawn by the browser in any script, and a $ in it is not mathematics.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "emfit",
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    **{f"{axis}tick.color": _GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": "#333b45" for axis in "xy"},
}


@dataclass(frozen=True)
class Drawing:
    svg: str  # markup, in which matplotlib has escaped every label
    caption: str = ""


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Only the layout uses matplotlib's font, so a glyph that it lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@_styled()
def draw(plot: Plot) -> Drawing:
    return _draw(plot)


@singledispatch
def _draw(plot: Plot) -> Drawing:
    raise NotImplementedError(type(plot))


@_draw.register
def _intervals(plot: IntervalPlot) -> Drawing:
    points, interval = plot.points, plot.interval
    frame = points.values.assign(group=points.groups, key=points.keys)
    if points.shares and (frame["group"].nunique() == 1 or frame["key"].nunique() > _MAX_PANELS):
        names = (frame["group"] + ": " + frame["key"]).str.removeprefix(": ")
        panels = [(points.heading, frame.assign(group=names))]
    else:
        panels = [(str(key), rows) for key, rows in frame.groupby("key", sort=False)]
    # The whole figure has to fit on a printed page.
    panels = panels[:_MAX_PANELS]
    room = _MAX_POINTS_DOWN // -(-len(panels) // 4)
    panels = [(title, rows.head(room)) for title, rows in panels]
    drawn = sum(len(rows) for _, rows in panels)
    height = 0.65 + 0.22 * max(len(rows) for _, rows in panels)
    figure, grid = _panels(len(panels), height, sharey=True, sharex=points.shares)
    for axes, (title, rows) in zip(grid, panels, strict=True):
        place = np.arange(len(rows))
        # An interval with no upper limit ends in an arrow, past everything else.
        unbounded = (rows["ci_lower"].notna() & rows["ci_upper"].isna()).to_numpy()
        far = 1.5 * rows[["estimate", "ci_lower", "ci_upper", "naive"]].max().max()
        upper = rows["ci_upper"].mask(unbounded, far)
        axes.hlines(place, rows["ci_lower"], upper, color=_BLUE, label=interval)
        axes.plot(upper[unbounded], place[unbounded], ">", color=_BLUE)
        axes.plot(rows["estimate"], place, "o", color=_BLUE, label="estimate", clip_on=False)
        hollow: dict[str, Any] = {"color": _ORANGE, "fillstyle": "none", "clip_on": False}
        axes.plot(rows["naive"], place, "D", label="naive", **hollow)
        axes.set_yticks(
            place, [_short(name, 60 if len(panels) == 1 else 32) for name in rows["group"]]
        )
        axes.set(ylim=(len(rows) - 0.4, -0.6), title=_short(title, 100 // min(len(panels), 4)))
        axes.tick_params(axis="y", length=0, pad=7)
        axes.tick_params(axis="x", labelbottom=True)
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        axes.grid(axis="x")
    if points.shares:
        grid[0].set_xlim(left=0)
    _legend(figure, grid[0])
    which = f"Each panel is one value of {points.heading}. " * (points.shares and len(panels) > 1)
    part = f"Drawn: {drawn} of the {len(frame)} rows below." * (drawn < len(frame))
    return Drawing(_svg(figure), which + part)


@_draw.register
def _convergence(plot: ConvergencePlot) -> Drawing:
    loglik, estimates = plot.loglik, plot.estimates
    figure, grid = _panels(1 + bool(estimates), 2.2)
    dots = "." if len(loglik) <= 60 else ""
    grid[0].plot(loglik, marker=dots, color="#333b45")
    grid[0].set_title("log-likelihood")
    for name, values in estimates.items():
        grid[1].plot(values, marker=dots, label=_short(name))
        grid[1].set_title("estimates")
    for axes in grid:
        axes.set_xlabel("iteration")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    if estimates:
        _legend(figure, grid[1])
    return Drawing(_svg(figure), plot.caption)


@_draw.register
def _tilt(plot: TiltPlot) -> Drawing:
    names, by_odds = plot.names, plot.by_odds
    figure, (axes,) = _panels(1, 2.6)
    odds = by_odds.columns.to_numpy(float)
    for name, values in zip(names, by_odds.to_numpy(), strict=True):
        axes.plot(odds, values, marker="o", label=_short(name))
    axes.axvline(1, color=_GREY, linestyle="--", zorder=0)
    axes.set(xscale="log", xlabel="odds multiplier (1: missing at random)", ylabel="share")
    axes.set_ylim(bottom=0)
    ticks = odds[:: -(-len(odds) // 10)]
    axes.set_xticks(ticks, [f"{each:g}" for each in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    _legend(figure, axes)
    return Drawing(_svg(figure), plot.caption)


@_draw.register
def _histograms(plot: Histograms) -> Drawing:
    values = plot.values
    figure, grid = _panels(len(values), 2.0, across=3)
    for axes, (name, (observed, filled, log)) in zip(grid, values.items(), strict=True):
        edges = _bin_edges(observed, filled, log)
        widths = np.diff(np.log(edges) if log else edges)
        heights = [np.histogram(each, edges)[0] / len(each) / widths for each in (observed, filled)]
        axes.stairs(heights[0], edges, fill=True, color=_GREY, label="observed")
        axes.stairs(heights[1], edges, color=_BLUE, linewidth=1.6, label="filled")
        axes.set(title=_short(name), yticks=[], xscale="log" if log else "linear")
        axes.spines["left"].set_visible(False)
        narrow = edges[-1] < 10 * edges[0]
        axes.xaxis.set_major_locator(
            LogLocator(numticks=4) if log and not narrow else MaxNLocator(4)
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    _legend(figure, grid[0])
    return Drawing(_svg(figure), plot.caption)


def _bin_edges(observed: Floats, filled: Floats, log: bool) -> Floats:
    """Bins over the middle 99% of the values, so that one outlier cannot flatten the rest."""
    low, high = np.quantile(np.concatenate([observed, filled]), [0.005, 0.995])
    high = high if high > low else low + max(abs(low), 1)
    edges = np.geomspace(low, high, 21) if log else np.linspace(low, high, 21)
    if (low >= 1 or not log) and (observed == observed.round()).all():
        # Whole numbers would otherwise fall unevenly between bins.
        edges = np.append(np.round(edges) - 0.5, np.round(high) + 0.5)
    return np.unique(edges)


def _panels(count: int, height: float, across: int = 4, **shared: Any) -> tuple[Figure, list[Axes]]:
    down = -(-count // across)
    figure = Figure(figsize=(_WIDTH, down * height + 0.35), layout="constrained")
    grid = list(figure.subplots(down, -(-count // down), squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def _legend(figure: Figure, axes: Axes) -> None:
    # Named outright, since matplotlib otherwise skips a label that starts with an underscore.
    drawn = [*axes.lines, *axes.collections, *axes.patches]
    named = [each for each in drawn if not str(each.get_label()).startswith("_child")]
    names = [str(each.get_label()) for each in named]
    across = max(1, 100 // (max(map(len, names)) + 8))
    figure.set_figheight(figure.get_figheight() + 0.18 * ((len(names) - 1) // across))
    figure.legend(named, names, loc="outside lower center", ncols=across)


def _short(text: str, limit: int = 36) -> str:
    return label(plain(text), limit=limit)


def _svg(figure: Figure) -> str:
    drawing = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(drawing, format="svg", metadata=no_metadata, transparent=True)
    markup = drawing.getvalue()
    return markup[markup.index("<svg") :]
