"""The survey design: its columns in a GROUP BY, and the checks on what comes back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, FromClause, Label, case, func

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import Counts, Design

from ..database.portable import ONE, ZERO, flag
from ..errors import DataError, JobError, plural, source_values
from ..sources.reader import Reader, Source
from ..values.advice import toml_line
from ..values.categories import Categories, categorise, combine
from .amounts import Amount, doubles
from .replicates import ReplicateWeights, likely_replicates, offered_replicates, weight_sums

# Calibration leaves a few weights a little below zero. Past this share, of the rows or of the
# whole weight, they are something else.
_MOST_NEGATIVE = 0.05
_NEGATIVE_CODE = re.compile(r"-9*[0-9]")


class DesignKeys(Protocol):
    weight: str | None
    psu: str | None
    strata: str | None
    fpc: str | None
    single_unit: Literal["refuse", "certainty", "centre"]
    subsample: bool
    replicates: ReplicateWeights | Literal[False] | None
    match_case: bool

    @property
    def design_columns(self) -> list[str]: ...


@dataclass(frozen=True)
class Survey:
    """An analysis's survey design. Without one, it adds nothing to a query."""

    settings: DesignKeys

    @property
    def key_columns(self) -> list[str]:
        """The labels of the columns to group by."""
        return [*self._places, "outside"] if self.settings.subsample else [*self._places]

    @property
    def _places(self) -> dict[str, str]:
        """The job's names of the stratum and the unit, by their labels in the query."""
        named = {"stratum": self.settings.strata, "unit": self.settings.psu}
        return {label: name for label, name in named.items() if name is not None}

    @property
    def _weight(self) -> Amount | None:
        name = self.settings.weight
        return None if name is None else Amount("w", name, "weight", required=False)

    @property
    def _fpc(self) -> Amount | None:
        return None if self.settings.fpc is None else Amount("fpc", self.settings.fpc, "fpc")

    @property
    def _looks_for_replicates(self) -> bool:
        """Whether the job is weighted and says nothing of its design."""
        settings = self.settings
        return settings.replicates is None and not self._places and settings.weight is not None

    def replicate_columns(self, names: Sequence[str]) -> list[str]:
        """Those of a source's `names` that the job uses as replicates, or may have overlooked."""
        weight = self.settings.weight or ""
        if self._looks_for_replicates:
            return [*chain(*likely_replicates(names, weight).values())]
        return self.settings.replicates.among(names, weight) if self.settings.replicates else []

    def selected(self, reader: Reader, source: Source) -> list[Label[Any]]:
        """The design's columns, for the subquery that is then grouped by `key_columns`."""
        columns = [reader.exact(source, name).label(label) for label, name in self._places.items()]
        if self._weight and self.settings.subsample:
            columns.append(flag(source.column(self._weight.name).is_(None)).label("outside"))
        columns += (each.selected(source) for each in (self._weight, self._fpc) if each)
        weight = self.settings.weight or ""
        if self.settings.replicates:
            columns += self.settings.replicates.selected(source, weight)
        if self._looks_for_replicates and (found := offered_replicates(reader, source, weight)):
            raise JobError(
                f"{source.label} has replicate weights, and standard errors without them would "
                "ignore the survey's design. Check the method in its documentation, and add: "
                f"{toml_line('replicates', found)}\nTo leave them unused, add: replicates = false",
                {"replicates": found},
            )
        return columns

    def sums(self, rows: FromClause, times: ColumnElement[Any] | None = None) -> list[Label[Any]]:
        """The weights' sums, and the records with any. Each of `rows` is `times` records."""
        if self._weight is None:
            return []
        weight = self._weight.value(rows)
        total = weight if times is None else weight * times
        with_weight = func.sum(case((weight != ZERO, ONE if times is None else times)))
        return [
            func.sum(total).label("weight_sum"),
            func.sum(total * weight).label("weight_squares"),
            with_weight.label("with_weight"),
            func.sum(case((weight < ZERO, ONE))).label("negative_rows"),
            *self._weight.witnesses(rows),
            *(weight_sums(rows, weight, times) if self.settings.replicates else ()),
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
        given = self.settings.replicates
        return Design(
            weight,
            stratum,
            sizes,
            unit,
            None if units else squares,
            with_weight,
            sampled,
            given.read(counts, inside) if given else None,
        )

    def check_replicates(self, reader: Reader, source: Source) -> list[str]:
        """Any note on the replicates' method."""
        given = self.settings.replicates
        return given.check(reader, source, self.settings.weight or "") if given else []

    def notes(self, counts: pd.DataFrame) -> list[str]:
        if not (self._weight and (negative := doubles(counts["negative_rows"]).sum())):
            return []
        return [
            f"The weight {self._weight.name!r} is negative in {plural(negative, 'row')}, as "
            "calibration can make it. It was used as it is."
        ]

    def check_signs(self, counts: Counts) -> None:
        """No model has a maximum where the records of one kind weigh less than nothing."""
        if not (counts.weight < 0).any():
            return
        kind, _ = combine([counts.group, counts.pattern], len(counts.n))
        if (np.bincount(kind, counts.weight) < 0).any():
            raise DataError(
                f"The weights in {self.settings.weight!r} sum to less than zero for some "
                "combination of values, whose share would be negative. Use fewer groups or "
                "levels, or set the negative weights to 0 in a source query."
            )

    def _check_weights(self, weight: Amount, counts: pd.DataFrame, rows: Floats) -> None:
        blank = (rows - doubles(counts[f"{weight.label}_known"])).sum()
        if blank == rows.sum():
            raise DataError(f"The weight column {weight.name!r} is NULL in every row.")
        if blank:
            raise DataError(
                f"The weight column {weight.name!r} is NULL in {plural(blank, 'row')}. If it is "
                "the weight of a subsample, leave those rows out but keep their sampling units in "
                "the design, with subsample = true. Otherwise fill it in.",
                {"subsample": True},
            )
        weight.check(counts, rows)
        negative, least = doubles(counts["negative_rows"]), doubles(counts["w_min"])
        ends = np.unique(least[negative > 0])
        is_code = len(ends) == 1 and _NEGATIVE_CODE.fullmatch(f"{ends[0]:g}")
        is_common = negative.sum() > _MOST_NEGATIVE * rows.sum()
        is_heavy = -(negative @ least) > _MOST_NEGATIVE * abs(doubles(counts["weight_sum"]).sum())
        if is_code or is_common or is_heavy:
            raise DataError(
                f"The weight column {weight.name!r} holds negative values in "
                f"{plural(negative.sum(), 'row')}, which look like codes or errors and not the "
                "few that calibration leaves. Correct them, or leave those rows out in the source."
            )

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
            'single_unit = "centre".',
            {"single_unit": "centre"},
        )

    def _named(self, strata: Categories | None, rows: Floats, chosen: Ints) -> str:
        if strata is None:
            return "the sample"
        values = source_values({strata.values[at]: rows[at] for at in np.unique(chosen)})
        return f"the stratum {values} of {self.settings.strata!r}"
