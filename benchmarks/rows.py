"""The lines of the table, and the check that both sides reached the same answer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .timing import Timing

HEADER = (
    "| Work | emfit | Baseline | Its cost | Ratio | At most | Result | Peak memory |\n"
    "|---|--:|---|--:|--:|--:|---|--:|"
)
# What counts as "linear" or "flat": the ratio that noise and the processor's caches may reach.
LEEWAY = 1.25


@dataclass(frozen=True)
class Row:
    work: str
    ours: float | None  # None here or in `theirs`: a program is not installed
    baseline: str
    theirs: float | None
    limit: float | None  # for ours / theirs
    peak: float | None = None
    in_bytes: bool = False

    def markdown(self, judged: bool) -> str:
        ratio, result = "", "not measured"
        if self.ours is not None and self.theirs is not None:
            ratio, result = _figures(self.ours / self.theirs), ""
            if judged and self.limit is not None:
                result = "met" if self.ours <= self.limit * self.theirs else "**missed**"
        cost = _megabytes if self.in_bytes else _seconds
        limit = "" if self.limit is None else f"{self.limit:g}"
        cells = (self.work, cost(self.ours), self.baseline, cost(self.theirs), ratio, limit, result)
        return f"| {' | '.join(cells)} | {_megabytes(self.peak)} |"


def versus(work: str, ours: Timing, baseline: str, theirs: Timing, limit: float | None) -> Row:
    return Row(work, ours.seconds, baseline, theirs.seconds, limit, ours.peak)


def beyond(whole: Timing, tiny: Timing) -> Timing:
    return Timing(whole.seconds - tiny.seconds, peak=whole.peak)


def more_groups(longest: Timing, whole: Timing, tiny: Timing) -> Row:
    """Whether a command on ten times the groups of `whole` takes ten times as long."""
    tenfold = Timing(10 * beyond(whole, tiny).seconds)
    work = "… ten times the groups, beyond tiny"
    return versus(work, beyond(longest, tiny), "10 × that", tenfold, LEEWAY)


def agree(what: str, ours: ArrayLike, theirs: ArrayLike, within: ArrayLike = 0) -> None:
    gap = np.abs(np.asarray(ours, dtype=float) - np.asarray(theirs, dtype=float))
    if not gap.size or not (gap <= within).all():
        raise SystemExit(f"The answers differ in {what}, by up to {gap.max(initial=0):.3g}.")


def _figures(number: float) -> str:
    """Three significant figures, with no exponent."""
    number = float(f"{number:.3g}")
    return f"{number:.{max(2 - math.floor(math.log10(abs(number) or 1)), 0)}f}"


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{_figures(seconds)} s"


def _megabytes(size: float | None) -> str:
    return "" if size is None else f"{_figures(size / 1e6)} MB"
