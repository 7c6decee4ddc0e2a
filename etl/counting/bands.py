"""A number of the model in a GROUP BY: its band as one more key, and its sums within each band."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import FromClause, Label, case, func

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import OutcomeSums
from emfit.effects.bins import (
    BAND_OF_ONE,
    BAND_RATIO,
    BAND_STRIDE,
    MISSING_BAND,
)

from ..database.portable import ZERO, Expression, as_double, floor, ln, number
from ..errors import DataError
from ..sources.reader import Source
from ..values.codes import Codebook
from ..values.number_codes import may_hide_codes
from ..values.suspects import number_suspects, refuse_suspects
from . import replicates
from .amounts import Amount, doubles
from .numbers import candidate


@dataclass(frozen=True)
class Banded:
    """The column that `book` names. Only its own codes apply to it."""

    book: Codebook
    label: str  # its name inside the query
    role: str  # what the job uses it for

    @property
    def amount(self) -> Amount:
        return Amount(self.label, self.book.name, self.role, required=False)

    @property
    def band_label(self) -> str:
        return f"{self.label}_band"

    def keys(self, source: Source, fineness: int, apart: bool) -> list[Label[Any]]:
        """What to group by. Keeping each possible code `apart` doubles the cost of a scan."""
        band = self.band(source, number(fineness)).label(self.band_label)
        if not apart:
            return [band]
        code = candidate(as_double(source.column(self.book.name)))
        return [band, code.label(f"{self.label}_code")]

    def may_hide_codes(self, counts: pd.DataFrame) -> bool:
        """If so, `read` needs a scan that keeps them apart. Text is for `amount` to refuse."""
        witnesses = (counts[f"{self.label}_{name}"] for name in ("min", "max", "known"))
        return may_hide_codes(*(doubles(pd.to_numeric(x, errors="coerce")) for x in witnesses))

    def bands_in(self, counts: pd.DataFrame) -> Ints:
        return counts[self.band_label].to_numpy(float, na_value=MISSING_BAND).astype(np.int64)

    def band(self, source: Source, fineness: Expression) -> Expression:
        """As `emfit.effects.bins.band_of`, but NULL where the outcome is."""
        y, stride = as_double(source.column(self.book.name)), float(BAND_STRIDE)

        def of_size(size: Expression) -> Expression:
            steps = floor(ln(size) / number(math.log(BAND_RATIO)) * fineness)
            return steps + fineness * number(stride + BAND_OF_ONE) - number(stride)

        return case((y > ZERO, of_size(y)), (y < ZERO, -of_size(-y)), (y == ZERO, ZERO))

    def sums(
        self, rows: FromClause, mass: Expression | None, weight: Expression | None
    ) -> list[Label[Any]]:
        """Each of `rows` stands for `mass`. `weight` is given where each is its own unit."""
        y = as_double(rows.c[self.amount.label])
        total = y if mass is None else mass * y
        sums = {"total": total, "squares": total * y}
        if weight is not None:
            sums |= {f"reweighted_{name}": weight * each for name, each in sums.items()}
        return [func.sum(each).label(f"{self.label}_{name}") for name, each in sums.items()]

    def read(
        self, counts: pd.DataFrame, not_asked: Bools, set_aside: Bools, linkages: int
    ) -> OutcomeSums:
        """Of entries that `amount` has checked.

        Whatever they hold, those `not_asked` are zero, and those `set_aside` are gaps.
        """
        asked, subject = ~not_asked, self.amount.subject
        band = np.where(set_aside, MISSING_BAND, self.bands_in(counts) * asked)
        if (band[asked] == MISSING_BAND).all() and asked.any():
            raise DataError(f"{subject} is empty: no row has a value. Check the source.")
        used = asked & ~set_aside

        def summed(name: str) -> Floats:
            return doubles(counts[f"{self.label}_{name}"]) * used

        records = summed("known") / linkages
        refuse_suspects([number_suspects(self.book, summed("min"), summed("max"), records)])
        names = ["total", "squares"]
        # Without weights, a design's records all have a weight of one.
        prefix = "reweighted_" if f"{self.label}_reweighted_total" in counts else ""
        sums = OutcomeSums(band, *map(summed, names), *(summed(prefix + name) for name in names))
        if not np.isfinite(sums.squares.sum()):
            raise DataError(f"{subject} is too large to square. Rescale it.")
        by_replicate = replicates.read_sums(counts, self.label) * used[:, None]
        return replace(sums, replicate_totals=by_replicate) if by_replicate.size else sums
