"""What summaries and reports are made of. All text here is raw: whoever shows it must escape it."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Floats

from ..values.categories import spell

NO_VALUE = "-"
WITHHELD_TEXT = "*"  # in place of a figure
_NEGLIGIBLE = 1e-6
MAX_LINES = 8  # in one plot
_LARGE = {9: "billion", 6: "million"}


class Unit(StrEnum):
    """What kind of number an estimate is, which decides how it is written and drawn."""

    SHARE = "share"
    FRACTION = "fraction"  # a percentage that is no share of records, and may be negative
    POINTS = "points"  # a difference of shares
    RATIO = "ratio"
    NUMBER = "number"

    @property
    def is_percent(self) -> bool:
        return self not in (Unit.RATIO, Unit.NUMBER)

    @property
    def factor(self) -> float:
        """From an estimate to the figure that is written."""
        return 100 if self.is_percent else 1

    @property
    def suffix(self) -> str:
        return "%" if self in (Unit.SHARE, Unit.FRACTION) else ""

    def spell(self, value: Any) -> str:
        """For a reader: a share as a percentage, and about three digits of anything else."""
        if pd.isna(value):
            return NO_VALUE
        if self.is_percent:
            return percent(value).removesuffix("%") + self.suffix
        if not 0.1 <= abs(value) < 1e12:
            return number(value)
        return f"{value:,.{2 - _digits_past_units(value, 2)}f}"


@dataclass(frozen=True)
class Digits:
    """Writes an estimate and its limits, to no more digits than the interval supports."""

    unit: Unit
    symbol: str = ""  # the job's `unit`, such as "$" or "days"
    decimals: int = 99  # at most; −2 rounds to hundreds

    def __call__(self, value: Any) -> str:
        usual = self.unit.spell(value)
        if usual == NO_VALUE or "e" in usual or not math.isfinite(value):
            return usual
        size = abs(float(value)) * self.unit.factor
        most = len(usual.removesuffix("%").partition(".")[2])
        decimals = min(most, self.decimals)
        if size:
            first = -math.floor(math.log10(size))  # the decimals that show one digit
            if self.unit is Unit.RATIO:
                decimals = min(max(decimals, first + 1), first + 2)
            # Rounding must not make something look like nothing, or like everything.
            if round(size, decimals) == 0:
                decimals = first
            elif self.unit is Unit.SHARE and round(size, decimals) >= 100 > size:
                decimals = most
            decimals = min(decimals, most)
        size, word = round(size, decimals), self.unit.suffix
        for power, name in _LARGE.items():
            if size >= 10**power and decimals + power <= 2:
                size, decimals, word = size / 10**power, decimals + power, f" {name}"
                break
        figure = f"{self.prefix}{size:,.{max(decimals, 0)}f}{word}"
        return f"-{figure}" if value < 0 < size else figure

    @property
    def prefix(self) -> str:
        return self.symbol if is_currency(self.symbol) else ""

    @property
    def word(self) -> str:
        """The unit, unless each figure shows it."""
        if self.unit is Unit.POINTS:
            return "points"
        return "" if self.prefix else self.symbol

    def worded(self, value: Any) -> str:
        return f"{self(value)} {self.word}".strip().replace(" %", "%")


class Standing(Enum):
    STATED = auto()  # a finding
    LISTED = auto()  # asked for, and given in the table
    CONTEXT = auto()  # stands beside the others on a page, and only for all records together


@dataclass(frozen=True)
class Series:
    """One quantity that a reader would quote, in every group."""

    name: str  # reads on after "The", as in "share with belt = Y"
    rows: pd.DataFrame  # of a result table: one for each group, with the estimate's columns
    unit: Unit
    symbol: str = ""
    standing: Standing = Standing.STATED
    axis: str = ""  # series may share a plot where this and their units are the same
    null: float | None = None  # the value that means no difference
    decimals: int = 99  # at most, where there is no interval to go by
    said: Callable[[pd.Series], Iterable[str]] | None = None  # a row, if not as "The name is"

    def digits(self, rows: pd.DataFrame | pd.Series) -> Digits:
        """Down to the second digit of the usual margin of error in `rows`, which may be one row."""
        estimate, low, high = (
            np.asarray(rows[name], float).ravel() for name in ("estimate", "ci_lower", "ci_upper")
        )
        margins = np.fmin(estimate - low, high - estimate) * self.unit.factor
        if not len(margins := margins[(margins > _NEGLIGIBLE) & np.isfinite(margins)]):
            return Digits(self.unit, self.symbol, self.decimals)
        return Digits(self.unit, self.symbol, 1 - math.floor(math.log10(np.median(margins))))

    @property
    def heading(self) -> str:
        word = Digits(self.unit, self.symbol).word
        return f"{self.name} ({word})" if word else self.name


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # the leading columns that hold text; the rest hold numbers
    note: str = ""
    totals: bool = False  # the last row is a total


Columns = Iterable[tuple[str, Sequence[str]]]  # each one's heading and cells


def table_of(title: str, labels: Columns, values: Columns, note: str = "") -> Table:
    labels = list(labels)
    header, cells = zip(*labels, *values, strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), len(labels), note)


@dataclass(frozen=True)
class SideBySide:
    tables: Sequence[Table]


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str = ""
    caption: str = ""


@dataclass(frozen=True)
class ConvergencePlot(Plot):
    """The log-likelihood and, beside it, any `estimates`. Each is indexed by iteration."""

    loglik: pd.Series
    estimates: Mapping[str, pd.Series]


@dataclass(frozen=True)
class TiltPlot(Plot):
    """One line for each row of `by_odds`, whose columns are the odds."""

    names: Sequence[str]
    by_odds: pd.DataFrame


@dataclass(frozen=True)
class Histograms(Plot):
    """For each variable: its observed values, its filled values, and whether to use a log axis."""

    values: Mapping[str, tuple[Floats, Floats, bool]]


@dataclass(frozen=True)
class EstimatesPlot(Plot):
    names: Sequence[str]  # one for each row of `values`
    values: pd.DataFrame  # estimate, ci_lower, ci_upper, naive
    unit: Unit
    interval: str  # its name, such as "95% interval"
    axis: str = ""  # what the names are
    symbol: str = ""
    naive: str = "naive"  # what the naive values are called


@dataclass(frozen=True)
class ForestPlot(EstimatesPlot):
    """Estimates one below another or, if they are too many to name, as a curve by rank."""

    line: tuple[str, float] | None = None  # a value to read them against, after its name


@dataclass(frozen=True)
class TrendPlot(EstimatesPlot):
    """Periods from left to right. `values` also has each row's `place` and its `line`."""


Block = Note | Table
Item = Block | SideBySide | Plot


class Heading(StrEnum):
    """The sections of the report, in order."""

    ANSWER = "Results"
    OVERALL = "Overall"
    GROUPS = "By group"
    ASKED = ""  # reads on from the section before
    EFFECTS = "Effects"
    CONTRASTS = "Comparisons"
    ESTIMATES = "Estimates"
    ACCURACY = "How far the reports can be trusted"
    OUTCOME = "The outcome by category"
    TOTALS = "Totals"
    MISSING = "What was missing"
    SENSITIVITY = "Sensitivity to gaps that are not random"
    SIMULATED = "Simulated crosstab"
    FILLED = "Filled against observed values"
    CONVERGENCE = "Convergence"
    FLAGGED = "Flagged groups"
    FIT = "Notes on the fit"
    WITHHELD = "What was withheld"
    METHODS = "Methods"


@dataclass(frozen=True)
class Section:
    title: Heading
    items: Sequence[Item]


def number(value: Any) -> str:
    """About as many digits as a reader can use."""
    if pd.isna(value):
        return NO_VALUE
    size = abs(value)
    if size >= 1e12 or 0 < size < 0.01:
        return f"{value:#.2g}"
    return f"{value:,.{3 - _digits_past_units(value, 3)}f}"


def _digits_past_units(value: float, most: int) -> int:
    """0 for a size below 10, 1 for one below 100, and so on up to `most`."""
    return min(len(str(int(abs(value)))) - 1, most)


def fixed(value: Any, decimals: int = 3) -> str:
    return NO_VALUE if pd.isna(value) else f"{value:.{decimals}f}"


def count(value: Any) -> str:
    """A count, which averaging over linkages or the source itself may have made fractional."""
    if pd.isna(value):
        return NO_VALUE
    if value < 1:
        return f"{value:.2g}"
    return f"{value:.1f}".removesuffix(".0") if value < 100 else f"{value:,.0f}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if value == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    """One decimal, or more where that would hide how far a share is from none or all."""
    if pd.isna(part) or not whole > 0:
        return NO_VALUE
    return f"{round(part / whole, 8) + 0.0:.{share_decimals(part / whole) - 2}%}"


def share_decimals(share: float) -> int:
    size, short = abs(share), 1 - share
    if _NEGLIGIBLE < size < 0.01:
        return 1 - math.floor(math.log10(size))
    return -math.floor(math.log10(short)) if _NEGLIGIBLE < short < 0.001 else 3


def p_value(p: float) -> str:
    return NO_VALUE if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def stated_p(p: float) -> str:
    """For a sentence: "p = 0.012" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def label(value: Any, null: str = "NULL", limit: int = 60) -> str:
    text = null if pd.isna(value) else spell(value)
    if len(text) <= limit:
        return text
    # Long labels tend to differ at one end or the other.
    return f"{text[: limit // 2]}...{text[3 - limit // 2 :]}"


def labels(frame: pd.DataFrame, null: str = "NULL") -> list[str]:
    """Each row's values as one label."""
    return [" / ".join(label(value, null) for value in row) for row in frame.to_numpy(object)]


def is_currency(symbol: str) -> bool:
    """A currency's sign, as in $ or US$, stands before the figure."""
    return bool(symbol) and unicodedata.category(symbol[-1]) == "Sc"


def sentence(text: str) -> str:
    """With a capital, unless it starts with a name that has its own, or with a column's."""
    first, _, rest = text.partition(" ")
    is_name = rest.startswith("= ") or "_" in first or first != first.lower()
    return text if is_name else text[:1].upper() + text[1:]


def in_words(items: Iterable[object], limit: int = 8) -> str:
    """A list for a sentence, as in "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words[limit - 1 :] = [f"{len(words) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
