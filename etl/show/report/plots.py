"""The report's figures, as SVG to put inside the page."""

import textwrap
from functools import singledispatch

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from emfit.arrays import Floats

from ...outputs.blocks import (
    ConvergencePlot,
    Digits,
    EstimatesPlot,
    ForestPlot,
    Histograms,
    Plot,
    TiltPlot,
    TrendPlot,
    Unit,
)
from .canvas import BLUE, GREY, ORANGE, Drawing, legend, mark, new_figure, shortened, styled

_MAX_NAMED = 70  # as many as fit on a printed page
_MAX_RANKS = 1000
_MAX_BANDS = 4
_INK = "#333b45"


@styled()
def draw(plot: Plot) -> Drawing:
    return _draw(plot)


@singledispatch
def _draw(plot: Plot) -> Drawing:
    raise NotImplementedError(type(plot))


def _whiskers(axes: Axes, rows: pd.DataFrame, interval: str, naive: str) -> None:
    """The estimates one below another, from the top."""
    place = np.arange(len(rows))
    lower, upper = _limits(rows, axes.get_xscale() == "log")
    axes.hlines(place, lower, upper, color=BLUE, label=interval)
    # An interval with no limit on one side ends in an arrow, past everything else.
    for ends, given, arrow in ((lower, rows["ci_lower"], "<"), (upper, rows["ci_upper"], ">")):
        beyond = (ends.notna() & (ends != given)).to_numpy()
        axes.plot(ends[beyond], place[beyond], arrow, color=BLUE)
    axes.plot(rows["estimate"], place, "o", color=BLUE, label="estimate", clip_on=False)
    if rows["naive"].notna().any():
        axes.plot(
            rows["naive"], place, "D", label=naive, color=ORANGE, fillstyle="none", clip_on=False
        )


def _limits(rows: pd.DataFrame, log: bool) -> tuple[pd.Series, pd.Series]:
    """The limits, with an end that the axis can show in place of one that it cannot."""
    values = rows[["estimate", "ci_lower", "ci_upper", "naive"]]
    lower, upper = rows["ci_lower"], rows["ci_upper"]
    upper = upper.mask(lower.notna() & upper.isna(), 1.5 * values.max().max())
    return (lower.mask(lower <= 0, values[values > 0].min().min() / 1.5) if log else lower), upper


def _drawable(plot: EstimatesPlot) -> pd.DataFrame:
    """A ratio of zero has no place on a log axis."""
    if plot.unit is not Unit.RATIO:
        return plot.values
    points = plot.values[["estimate", "naive"]].where(lambda values: values > 0)
    return plot.values.assign(estimate=points["estimate"], naive=points["naive"])


@_draw.register
def _forest(plot: ForestPlot) -> Drawing:
    is_named = len(plot.names) <= _MAX_NAMED
    figure, axes = _listed(plot) if is_named else _by_rank(plot)
    axis, line = (axes.xaxis, axes.axvline) if is_named else (axes.yaxis, axes.axhline)
    if plot.line:
        line(plot.line[1], label=plot.line[0], color=_INK, linewidth=0.9, linestyle="--")
    word = "log scale" if plot.unit is Unit.RATIO else Digits(plot.unit, plot.symbol).word
    axis.set_label_text(shortened(word))
    mark(axis, plot.unit, plot.symbol)
    legend(figure, axes)
    return Drawing(figure, plot.caption)


def _listed(plot: ForestPlot) -> tuple[Figure, Axes]:
    """One named row for each estimate."""
    is_few = len(plot.names) < 20
    names = [shortened(name, 110 if is_few else 50) for name in plot.names]
    names = [textwrap.fill(name, 58) for name in names]
    each = (0.36 if "\n" in "".join(names) else 0.24) if is_few else 0.135
    figure, (axes,) = new_figure(1, 0.5 + each * len(names))
    axes.set_xscale("log" if plot.unit is Unit.RATIO else "linear")
    _whiskers(axes, _drawable(plot), plot.interval, plot.naive)
    axes.set_yticks(np.arange(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=7)
    axes.tick_params(axis="x", labeltop=not is_few)
    return figure, axes


def _by_rank(plot: ForestPlot) -> tuple[Figure, Axes]:
    figure, (axes,) = new_figure(1, 2.8)
    axes.set_yscale("log" if plot.unit is Unit.RATIO else "linear")
    rank = np.unique(np.linspace(0, len(plot.names) - 1, _MAX_RANKS).round().astype(int))
    rows = _drawable(plot).iloc[rank]
    lower, upper = _limits(rows, plot.unit is Unit.RATIO)
    # One path for all the intervals keeps the page small.
    ends = np.column_stack([lower, upper, np.full(len(rank), np.nan)]).ravel()
    width = min(300 / len(rank), 1.6)
    axes.plot((rank + 1).repeat(3), ends, color=GREY, linewidth=width, label=plot.interval)
    axes.plot(rank + 1, rows["estimate"], color=BLUE, label="estimate")
    axes.set(xlabel=f"{shortened(plot.axis)}, by rank", xlim=(0, len(plot.names) + 1))
    return figure, axes


@_draw.register
def _trend(plot: TrendPlot) -> Drawing:
    figure, (axes,) = new_figure(1, 2.6)
    axes.set_yscale("log" if plot.unit is Unit.RATIO else "linear")
    lines = _drawable(plot).sort_values("place", kind="stable").groupby("line", sort=False)
    for name, rows in lines:
        dots = "o" if len(rows) <= 40 else ""
        (line,) = axes.plot(
            rows["place"],
            rows["estimate"],
            marker=dots,
            markersize=4,
            label=shortened(str(name)) or "estimate",
        )
        if len(lines) <= _MAX_BANDS:
            limits = _limits(rows, plot.unit is Unit.RATIO)
            axes.fill_between(
                rows["place"], *limits, color=line.get_color(), alpha=0.15, linewidth=0
            )
        if len(lines) == 1 and rows["naive"].notna().any():
            axes.plot(
                rows["place"], rows["naive"], "D", label=plot.naive, color=ORANGE, fillstyle="none"
            )
    ticks = sorted(dict(zip(plot.values["place"], plot.names, strict=True)).items())
    places, names = zip(
        *ticks[:: -(-len(ticks) * (max(map(len, plot.names)) + 3) // 110)], strict=True
    )
    axes.set_xticks(places, map(shortened, names))
    axes.set_xlabel(shortened(plot.axis))
    mark(axes.yaxis, plot.unit, plot.symbol)
    legend(figure, axes)
    has_bands = len(lines) <= _MAX_BANDS and plot.values["ci_lower"].notna().any()
    bands = f"Bands are {plot.interval}s. " if has_bands else ""
    return Drawing(figure, bands + plot.caption)


@_draw.register
def _convergence(plot: ConvergencePlot) -> Drawing:
    loglik, estimates = plot.loglik, plot.estimates
    figure, grid = new_figure(2 if estimates else 1, 2.2)
    dots = "." if len(loglik) <= 60 else ""
    grid[0].plot(loglik, marker=dots, color=_INK)
    grid[0].set_title("log-likelihood")
    for name, values in estimates.items():
        grid[1].plot(values, marker=dots, label=shortened(name))
        grid[1].set_title("estimates")
    for axes in grid:
        axes.set_xlabel("iteration")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    if estimates:
        legend(figure, grid[1])
    return Drawing(figure, plot.caption)


@_draw.register
def _tilt(plot: TiltPlot) -> Drawing:
    names, by_odds = plot.names, plot.by_odds
    figure, (axes,) = new_figure(1, 2.6)
    odds = by_odds.columns.to_numpy(float)
    for name, values in zip(names, by_odds.to_numpy(), strict=True):
        axes.plot(odds, values, marker="o", label=shortened(name))
    axes.axvline(1, color=GREY, linestyle="--", zorder=0)
    axes.set(xscale="log", xlabel="odds multiplier (1: missing at random)", ylabel="share")
    axes.set_ylim(bottom=0)
    ticks = odds[:: -(-len(odds) // 10)]
    axes.set_xticks(ticks, [f"{each:g}" for each in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    mark(axes.yaxis, Unit.SHARE)
    legend(figure, axes)
    return Drawing(figure, plot.caption)


@_draw.register
def _histograms(plot: Histograms) -> Drawing:
    values = plot.values
    figure, grid = new_figure(len(values), 2.0, across=3)
    for axes, (name, (observed, filled, log)) in zip(grid, values.items(), strict=True):
        edges = _bin_edges(observed, filled, log)
        widths = np.diff(np.log(edges) if log else edges)
        heights = [np.histogram(each, edges)[0] / len(each) / widths for each in (observed, filled)]
        axes.stairs(heights[0], edges, fill=True, color=GREY, label="observed")
        axes.stairs(heights[1], edges, color=BLUE, linewidth=1.6, label="filled")
        axes.set(title=shortened(name), yticks=[], xscale="log" if log else "linear")
        axes.spines["left"].set_visible(False)
        narrow = edges[-1] < 10 * edges[0]
        axes.xaxis.set_major_locator(
            LogLocator(numticks=4) if log and not narrow else MaxNLocator(4)
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    legend(figure, grid[0])
    return Drawing(figure, plot.caption)


def _bin_edges(observed: Floats, filled: Floats, log: bool) -> Floats:
    """Bins over the middle 99% of the values, so that one outlier cannot flatten the rest."""
    low, high = np.quantile(np.concatenate([observed, filled]), [0.005, 0.995])
    high = high if high > low else low + max(abs(low), 1)
    edges = np.geomspace(low, high, 21) if log else np.linspace(low, high, 21)
    if (low >= 1 or not log) and (observed == observed.round()).all():
        # Whole numbers would otherwise fall unevenly between bins.
        edges = np.append(np.round(edges) - 0.5, np.round(high) + 0.5)
    return np.unique(edges)
