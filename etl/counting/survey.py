"""The survey design: its columns in a GROUP BY, and the checks on what comes back."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, FromClause, Label, case, func

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import Design

from ..database.portable import ONE, ZERO, flag
from ..errors import DataError, plural, source_values
from ..sources.reader import Reader, Source
from ..values.categories import Categories, categorise, combine
from .amounts import Amount, doubles


class DesignKeys(Protocol):
    @property
    def weight(self) -> str | None: ...
    @property
    def psu(self) -> str | None: ...
    @property
    def strata(self) -> str | None: ...
    @property
    def fpc(self) -> str | None: ...
    @property
    def single_unit(self) -> str: ...
    @property
    def subsample(self) -> bool: ...
    @property
    def match_case(self) -> bool: ...
    @property
    def design_columns(self) -> list[str]: ...


@dataclass(frozen=True)
class Survey:
    """An analysis's survey design. Without one, it adds nothing to a query."""

    settings: DesignKeys

    @property
    def key_columns(self) -> list[str]:
        """The labels of the columns to group by."""
        return [*self._places, *["outside"] * self.settings.subsample]

    @property
    def _places(self) -> dict[str, str]:
        """The job's names of the stratum and the unit, by their labels in the query."""
        named = {"stratum": self.settings.strata, "unit": self.settings.psu}
        return {label: name for label, name in named.items() if name is not None}

    @property
    def _weight(self) -> Amount | None:
        name = self.settings.weight
        return None if name is None else Amount("w", name, "weight")

    @property
    def _fpc(self) -> Amount | None:
        return None if self.settings.fpc is None else Amount("fpc", self.settings.fpc, "fpc")

    def selected(self, reader: Reader, source: Source) -> list[Label[Any]]:
        """The design's columns, for the subquery that is then grouped by `key_columns`."""
        columns = [reader.exact(source, name).label(label) for label, name in self._places.items()]
        if self._weight and self.settings.subsample:
            columns.append(flag(source.column(self._weight.name).is_(None)).label("outside"))
        return [*columns, *(each.selected(source) for each in (self._weight, self._fpc) if each)]

    def sums(self, rows: FromClause, times: ColumnElement[Any] | None = None) -> list[Label[Any]]:
        """The weights' sums, and the records with any. Each of `rows` is `times` records."""
        if self._weight is None:
            return []
        weight = self._weight.value(rows)
        total = weight if times is None else weight * times
        with_weight = func.sum(case((weight > ZERO, ONE if times is None else times)))
        return [
            func.sum(total).label("weight_sum"),
            func.sum(total * weight).label("weight_squares"),
            with_weight.label("with_weight"),
            *self._weight.witnesses(rows),
            *(self._fpc.witnesses(rows) if self._fpc else ()),
        ]

    def outside(self, counts: pd.DataFrame) -> Bools:
        """The entries that lie outside the subsample."""
        if not self.settings.subsample:
            return np.zeros(len(counts), dtype=bool)
        return doubles(counts["outside"]) > 0

    def design(
        self, counts: pd.DataFrame, rows: Floats, n: Floats, linkages: int = 1
    ) -> Design | None:
        """The design of all the entries of `counts`, each of `rows` rows and `n` records.

        Pass excluded entries too, and `take` the rest: a domain keeps the whole design's units.
        """
        if not self.settings.design_columns:
            return None
        weight = squares = with_weight = n
        inside = ~self.outside(counts)
        if self._weight:
            self._check_weights(self._weight, counts[inside], rows[inside])
            weight, squares = doubles(counts["weight_sum"]), doubles(counts["weight_squares"])
            with_weight = doubles(counts["with_weight"])
        strata = self._numbered(counts, rows, inside, "stratum", self.settings.match_case)
        # Units are identifiers, so case tells them apart, and their numbers may restart by stratum.
        units = self._numbered(counts, rows, inside, "unit", match_case=True)
        stratum = strata.index if strata else np.zeros(len(counts), dtype=np.int64)
        # Outside a subsample a row may lack its place in the design, and then adds no unit.
        placed = (stratum >= 0) & (units.index >= 0 if units else True)
        stratum = np.maximum(stratum, 0)
        if units:
            unit, example = combine([stratum, placed * (units.index + 1)], len(counts))
            sizes = np.bincount(stratum[example], placed[example]).astype(float)
        else:
            unit, sizes = None, np.bincount(stratum, n * placed).astype(float) / linkages
        sampled = self._sampled(counts[inside], rows[inside], stratum[inside], sizes, strata)
        alone = (sizes > 0) & (sizes <= 1) & (sampled < 1)
        if alone.any() and self.settings.single_unit == "refuse":
            raise self._single_unit_error(strata, np.bincount(stratum, rows).astype(float), alone)
        if self.settings.single_unit == "certainty":
            sampled[alone] = 1
        return Design(
            weight, stratum, sizes, unit, None if units else squares, with_weight, sampled
        )

    def _check_weights(self, weight: Amount, counts: pd.DataFrame, rows: Floats) -> None:
        blank = (rows - doubles(counts[f"{weight.label}_known"])).sum()
        if blank == rows.sum():
            raise DataError(f"The weight column {weight.name!r} is NULL in every row.")
        if blank:
            raise DataError(
                f"The weight column {weight.name!r} is NULL in {plural(blank, 'row')}. If it is "
                "the weight of a subsample, leave those rows out but keep their sampling units in "
                "the design, with subsample = true. Otherwise fill it in."
            )
        weight.check(counts, rows)

    def _numbered(
        self, counts: pd.DataFrame, rows: Floats, inside: Bools, label: str, match_case: bool
    ) -> Categories | None:
        if (name := self._places.get(label)) is None:
            return None
        found = categorise(name, counts[label], rows, match_case)
        if missing := rows[inside & (found.index < 0)].sum():
            raise DataError(
                f"The design column {name!r} is NULL or blank in {plural(missing, 'row')}. Fill it "
                "in, or leave those rows out in the source."
            )
        return found

    def _sampled(
        self,
        counts: pd.DataFrame,
        rows: Floats,
        stratum: Ints,
        sizes: Floats,
        strata: Categories | None,
    ) -> Floats:
        """The share of each stratum's units that were drawn. As in R, `fpc` may be that share."""
        if self._fpc is None:
            return np.zeros(len(sizes))
        self._fpc.check(counts, rows)
        least, most = doubles(counts["fpc_min"]), doubles(counts["fpc_max"])
        given = np.zeros(len(sizes))
        given[stratum] = most
        subject = f"The fpc column {self._fpc.name!r}"
        in_stratum = np.bincount(stratum, rows).astype(float)
        if (varies := (least != most) | (most != given[stratum])).any():
            raise DataError(
                f"{subject} differs within {self._named(strata, in_stratum, stratum[varies])}. It "
                "is the number of sampling units in the whole stratum, so give all its rows one."
            )
        if (given <= 1).all():
            return given
        if (short := np.unique(stratum[most < sizes[stratum] - 1e-6])).size:
            raise DataError(
                f"{subject} is below the number of sampling units drawn in "
                f"{self._named(strata, in_stratum, short)}. It is the number in the whole stratum: "
                "correct it, or check `psu` and `strata`."
            )
        return np.minimum(np.divide(sizes, given, out=np.zeros(len(sizes)), where=given > 0), 1)

    def _single_unit_error(
        self, strata: Categories | None, rows: Floats, alone: Bools
    ) -> DataError:
        cause = "only one sampling unit, so its variance cannot be estimated"
        if strata is None:
            return DataError(f"The design has {cause}. Check `psu`, or leave it out.")
        named = self._named(strata, rows, np.flatnonzero(alone))
        return DataError(
            f"In {named} there is {cause}. If a filter dropped the other units, use `by` or "
            "`exclude` instead, which keep the whole design. If the unit was certain to be drawn, "
            'set `single_unit` to "certainty". Otherwise the cautious choice is '
            'single_unit = "centre".'
        )

    def _named(self, strata: Categories | None, rows: Floats, chosen: Ints) -> str:
        if strata is None:
            return "the sample"
        values = source_values({strata.values[at]: rows[at] for at in np.unique(chosen)})
        return f"the stratum {values} of {self.settings.strata!r}"
