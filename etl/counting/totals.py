"""Categories that are really the total of the others, as in a table of counts with its margins."""

import math
import re

import numpy as np

from emfit.arrays import Floats

from ..errors import DataError, private
from ..values.codes import Codebook, Coding

_TOTAL = re.compile(r"(.* )?(sub-?)?totals?(\W.*)?|(sum|all|both|overall)([ :].*)?", re.IGNORECASE)


def refuse_total_level(book: Codebook, coding: Coding, counts: Floats) -> None:
    """Stop at an undeclared level that is named like a total and counts as much as the rest."""
    if book.codes.levels is not None or len(coding.levels) < 3:
        return
    sums = np.bincount(coding.code, counts, len(coding.covers))
    for level, total in zip(coding.levels, sums, strict=False):
        with_and_without_unknown = (sums.sum() - total, sums[:-1].sum() - total)
        if _TOTAL.fullmatch(level) and any(
            rest > 0 and math.isclose(total, rest, rel_tol=1e-4)
            for rest in with_and_without_unknown
        ):
            named = f"{level!r}. If it is their total, add: "
            named += book.line("exclude", [*book.codes.exclude, level])
            if not level.isalpha():
                named = private(named, "<withheld>. If it is their total, `exclude` it.")
            raise DataError(
                f"One level of {book.name!r} counts as much as all the others: {named}\n"
                f"If it is a real level, list all the levels in {book.setting('levels')}."
            )
