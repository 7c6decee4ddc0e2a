"""The survey design: its columns in a GROUP BY, and the checks on what comes back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, FromClause, Label, case, func, literal_column

from emfit.arrays import Floats, Ints
from emfit.counts.sums import Design

from ..errors import DataError, listed, plural
from ..values.categories import Categories, categorise, combine
from .amounts import Amount, doubles

if TYPE_CHECKING:
    from ..sources.reader import Reader, Source


class DesignKeys(Protocol):
    weight: str | None
    psu: str | None
    strata: str | None
    match_case: bool

    @property
    def design_columns(self) -> list[str]: ...


@dataclass(frozen=True)
class Survey:
    """An analysis's `weight`, `psu` and `strata`. With none of them, it adds nothing to a query."""

    settings: DesignKeys

    @property
    def key_columns(self) -> dict[str, str]:
        """The job's names of the columns to group by, by their labels in the query."""
        named = {"stratum": self.settings.strata, "unit": self.settings.psu}
        return {label: name for label, name in named.items() if name is not None}

    @property
    def _weight(self) -> Amount | None:
        name = self.settings.weight
        return None if name is None else Amount("w", name, "weight")

    def selected(self, reader: "Reader", source: "Source") -> list[Label[Any]]:
        """The design's columns, for the subquery that is then grouped by `key_columns`."""
        keys = [reader.exact(source, name).label(label) for label, name in self.key_columns.items()]
        return [*keys, self._weight.selected(source)] if self._weight else keys

    def sums(
        self, reader: "Reader", rows: FromClause, times: ColumnElement[Any] | None = None
    ) -> list[Label[Any]]:
        """The weights' sums, and the records with any. Each of `rows` is `times` records."""
        if self._weight is None:
            return []
        weight = self._weight.value(reader, rows)
        total = weight if times is None else weight * times
        has_weight = weight > literal_column("0")
        with_weight = func.sum(case((has_weight, literal_column("1") if times is None else times)))
        return [
            func.sum(total).label("weight_sum"),
            func.sum(total * weight).label("weight_squares"),
            with_weight.label("with_weight"),
            *self._weight.witnesses(rows),
        ]

    def design(
        self, counts: pd.DataFrame, rows: Floats, n: Floats, linkages: int = 1
    ) -> Design | None:
        """The design of all the entries of `counts`, each of `rows` rows and `n` records.

        Pass excluded entries too, and `take` the rest: a domain keeps the whole design's units.
        """
        if not self.settings.design_columns:
            return None
        weight = squares = with_weight = n
        if self._weight:
            self._weight.check(counts, rows)
            weight, squares = doubles(counts["weight_sum"]), doubles(counts["weight_squares"])
            with_weight = doubles(counts["with_weight"])
        strata = self._numbered(counts, rows, "stratum", self.settings.match_case)
        stratum = strata.index if strata else np.zeros(len(counts), dtype=np.int64)
        # Units are identifiers, so case tells them apart, and their numbers may restart by stratum.
        if units := self._numbered(counts, rows, "unit", match_case=True):
            unit, example = combine([stratum, units.index], len(counts))
            sizes = np.bincount(stratum[example]).astype(float)
            design = Design(weight, stratum, sizes, unit, None, with_weight)
        else:
            sizes = np.bincount(stratum, n) / linkages
            design = Design(weight, stratum, sizes, None, squares, with_weight)
        if (lonely := np.flatnonzero((sizes > 0) & (sizes <= 1))).size:
            raise self._lonely_error(strata, lonely)
        return design

    def _numbered(
        self, counts: pd.DataFrame, rows: Floats, label: str, match_case: bool
    ) -> Categories | None:
        if (name := self.key_columns.get(label)) is None:
            return None
        found = categorise(name, counts[label], rows, match_case)
        if missing := rows[found.index < 0].sum():
            raise DataError(
                f"The design column {name!r} is NULL or blank in {plural(missing, 'row')}. Fill it "
                "in, or leave those rows out in the source."
            )
        return found

    def _lonely_error(self, strata: Categories | None, lonely: Ints) -> DataError:
        cause = "only one sampling unit, so its variance cannot be estimated"
        if strata is None:
            return DataError(f"The design has {cause}. Check `psu`, or leave it out.")
        return DataError(
            f"The stratum {listed(strata.values[lonely].tolist())} of {self.settings.strata!r} has "
            f"{cause}. Merge it with a similar stratum in the source. If a filter dropped its "
            "other units, use `by` or `exclude` instead, which keep the whole design."
        )
