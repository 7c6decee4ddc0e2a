"""What a variable's values mean: a level, one of several levels, unknown, or leave the row out."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pydantic import (
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    field_validator,
    model_validator,
)

from emfit.arrays import Bools, Floats, Ints
from emfit.crosstab.checks import MAX_LEVELS

from ..errors import DataError, JobError, is_code, listed, nearest, plural, private, source_values
from ..validation import OneOrMore, Settings
from .advice import plain, toml_key, toml_line
from .categories import as_number, categorise, fold, spell
from .markers import BLANK_WORDS

Code = StrictStr | StrictBool | StrictInt | StrictFloat | date
Bound = StrictInt | StrictFloat

NOT_ASKED = "not asked"  # the level of a question outside its `asked_if`

# More strays than this suggest the wrong column, whose values may be names or identifiers.
_MAX_QUOTED_STRAYS = 30


class Labelled(Settings):
    """A `codes.VAR` table for a column that has no codes."""

    label: str | None = Field(
        default=None,
        exclude=True,
        description="The variable's name for readers, in summaries and reports.",
    )

    labels: dict[str, str] = Field(
        default={},
        exclude=True,
        description='Its levels in readers\' words, as in `{ N = "unhelmeted riders" }`.',
    )
    unit: str = Field(
        default="", exclude=True, description='A number\'s unit for readers, as `"$"` or `"days"`.'
    )

    @field_validator("labels", "recode", mode="before", check_fields=False)
    @classmethod
    def _codes_are_spelt(cls, given: Any) -> Any:
        """A key is text in TOML, and may be a number in Python."""
        return {spell(x): y for x, y in given.items()} if isinstance(given, Mapping) else given

    @property
    def is_label_alone(self) -> bool:
        """Whether it holds only words for readers, which no result depends on."""
        return bool(self.model_fields_set) and not self.has_meanings

    @property
    def has_meanings(self) -> bool:
        """Whether it holds more than words for readers."""
        return bool(self.model_fields_set - {*Labelled.model_fields})


class Codes(Labelled):
    """One `codes.VAR` table of the job file."""

    levels: list[Code] | dict[str, OneOrMore[Code]] | None = Field(
        default=None,
        description="The levels in order, or each level with the codes that stand for it.",
    )
    unknown: OneOrMore[Code] = Field(default=[], description="Values that mean not known.")
    exclude: OneOrMore[Code] = Field(
        default=[], description="Values whose rows are left out and counted."
    )
    partial: dict[str, list[Code]] = Field(
        default={},
        description="Values that narrow the level down, each with the levels that it allows.",
    )
    ranges: dict[str, tuple[Bound, Bound]] = Field(
        default={},
        description="Levels from numbers, each from its first number up to but not its second.",
    )
    real: OneOrMore[Code] = Field(
        default=[], description="Values that look like missing markers but are answers."
    )

    asked_if: dict[str, OneOrMore[Code]] | None = Field(
        default=None,
        description="The values of other columns for which this one exists, as in "
        '`{ ever_smoked = "Yes" }`. `{}` says that it exists for all, so its blanks are gaps.',
    )
    recode: dict[str, Bound] = Field(
        default={}, description="Codes that stand for another number, as in `{ 88 = 0 }`."
    )

    @model_validator(mode="after")
    def _recodes_are_numbers(self) -> Self:
        others = {fold(code, False) for code in (*self.unknown, *self.exclude)}
        for code, value in self.recode.items():
            if not math.isfinite(value):
                raise ValueError(f"recode.{code} should be a finite number.")
            if fold(code, False) in others:
                raise ValueError(f"{code} is in `recode`, and is unknown or excluded. Keep one.")
        return self

    @model_validator(mode="after")
    def _ranges_are_apart(self) -> Self:
        end, before = -math.inf, ""
        for name, (low, high) in sorted(self.ranges.items(), key=lambda each: each[1]):
            if not low < high:
                raise ValueError(
                    f"ranges.{name} is empty. Its second number is not included, so the one "
                    "value 5 is [5, 6]."
                )
            if low < end:
                raise ValueError(f"ranges.{before} and ranges.{name} overlap. Keep them apart.")
            end, before = high, name
        return self

    @model_validator(mode="after")
    def _partials_are_partial(self) -> Self:
        for code, levels in self.partial.items():
            if len(set(levels)) < 2:
                raise ValueError(
                    f"partial.{code} needs two levels or more. List other codes in `levels`."
                )
        return self

    def refuse_others(self, name: str, use: str, *keys: str) -> None:
        """For validators: a column with this `use` takes only these `keys`, and readers' words."""
        if others := sorted(self.model_fields_set - {*keys, *Labelled.model_fields}):
            raise ValueError(
                f"codes.{toml_key(name)}.{others[0]}: {name!r} is {use}, so it takes only "
                f"{', '.join(f'`{key}`' for key in keys)} and `label`."
            )

    def level_codes(self) -> dict[str, list[Code]] | None:
        """Each declared level with the codes that stand for it."""
        if self.levels is None and not self.ranges:
            return None
        if isinstance(self.levels, dict):
            levels = {spell(level): codes for level, codes in self.levels.items()}
        else:
            levels = {spell(level): [level] for level in self.levels or ()}
        # A range's name is a code like any other, and is a level where no list takes it.
        taken = {fold(code, False) for code in self.named()}
        own = (spell(name) for name in self.ranges if fold(name, False) not in taken)
        return levels | {name: [*levels.get(name, ()), name] for name in own}

    def named(self) -> list[Code]:
        """Every value that these codes list."""
        lists = self.levels.values() if isinstance(self.levels, dict) else [self.levels or []]
        of_levels = [code for codes in lists for code in codes]
        return [*of_levels, *self.partial, *self.unknown, *self.exclude, *self.recode]


@dataclass(frozen=True)
class Coding:
    """A column in terms of codes: first the levels, then the partial codes, then unknown."""

    levels: tuple[str, ...]
    partials: tuple[str, ...]
    covers: Bools  # (codes, levels), the levels that each code allows
    code: Ints  # (entries,)
    notes: tuple[str, ...]

    def labels(self, code: Ints) -> "pd.Categorical[Any]":
        """The codes as text, with NULL for unknown."""
        names = [*self.levels, *self.partials]
        return pd.Categorical.from_codes(np.where(code < len(names), code, -1), pd.Index(names))


@dataclass(frozen=True)
class Codebook:
    """All that the job says about one column."""

    name: str
    codes: Codes
    unknown: Sequence[Code]  # the analysis's own list, which this column's codes override
    match_case: bool
    real: Sequence[Code] = ()  # the analysis's own list
    places: Mapping[str, str] = field(default_factory=dict)  # of keys that are not in `codes.VAR`

    @property
    def all_unknown(self) -> list[Code]:
        return [*self.unknown, *self.codes.unknown]

    def excluded(self, column: pd.Series) -> Bools:
        """Which entries of `column` are to be left out."""
        return self.holds(column, self.codes.exclude)

    def holds(self, column: pd.Series, codes: Sequence[Code]) -> Bools:
        """Which entries of `column` are one of `codes`, or in a range that is."""
        if not codes:
            return np.zeros(len(column), dtype=bool)
        index, values = pd.factorize(self.ranged(column))
        keys = self.keys(codes)
        # The last place is NULL's, which `exclude = [""]` leaves out with the blanks.
        found = [bool(self.keys([value]) & keys) for value in [*values.tolist(), ""]]
        return np.array(found)[index]

    def ranged(self, column: pd.Series) -> pd.Series:
        """`column` recoded, with its range's name for each number that has no code of its own."""
        if not (self.codes.ranges or self.codes.recode):
            return column
        index, values = pd.factorize(column)
        recode = {self._key(code): value for code, value in self.codes.recode.items()}
        recoded = [recode.get(self._key(value), value) for value in values.tolist()]
        numbers = np.array([as_number(value) for value in recoded], dtype=float)
        numbers[np.isin(numbers, self.own_numbers())] = np.nan
        named = np.array([*recoded, None], dtype=object)
        for name, (low, high) in self.codes.ranges.items():
            named[:-1][(numbers >= edge(low)) & (numbers < edge(high))] = name
        return pd.Series(named[index], dtype=object)

    def meant(self) -> list[Code]:
        """The values that the job names, and that no guess about a file may therefore change."""
        # NA means the same whether it is declared unknown or read as a blank.
        named = [code for code in self.codes.named() if code not in self.codes.unknown]
        named += [code for code in self.all_unknown if fold(code, False) not in BLANK_WORDS]
        return [*named, *self.real, *self.codes.real]

    def own_numbers(self) -> list[float]:
        """The numbers that are codes, and so in no range."""
        codes = (
            code for code in (*self.codes.named(), *self.unknown) if code not in self.codes.ranges
        )
        return [number for number in map(as_number, codes) if math.isfinite(number)]

    def decode(self, column: pd.Series, rows: Floats) -> Coding:
        """Code the entries of `column`, none of them excluded, each standing for `rows` rows."""
        if infer_dtype(column) == "bytes":
            column = column.map(spell, na_action="ignore")
        found = categorise(self.name, self.ranged(column), rows, self.match_case)
        values = found.values.tolist()
        found_rows = np.bincount(found.index + 1, rows, len(values) + 1)[1:].astype(float)
        levels = self.codes.level_codes() or self._found_levels(values, found_rows)
        meanings = self._meanings(levels)
        lookup = np.array([self._find(value, meanings) for value in [*values, ""]])
        if (strays := np.flatnonzero(lookup < 0)).size:
            raise self._stray_error({plain(values[at]): found_rows[at] for at in strays}, levels)
        names = tuple(levels)
        covers = np.zeros((len(names) + len(self.codes.partial) + 1, len(names)), dtype=bool)
        np.fill_diagonal(covers, True)
        for row, (code, allowed) in enumerate(self.codes.partial.items(), len(names)):
            setting = f"{self.setting('partial')}.{code}"
            covers[row, [self.level_index(names, level, setting) for level in allowed]] = True
        covers[-1] = True
        notes = (*found.notes, *self.idle_labels(names))
        return Coding(names, tuple(self.codes.partial), covers, lookup[found.index], notes)

    def idle_labels(self, levels: Sequence[object]) -> Iterator[str]:
        """A note on `labels` that name none of the `levels`, where some level is left without.

        It cannot be an error, since a level may well be absent from one partition.
        """
        if not self.codes.labels:
            return
        present = {self._key(each) for each in (*levels, *self.codes.partial, NOT_ASKED)}
        idle = [each for each in self.codes.labels if self._key(each) not in present]
        labelled = self.keys(self.codes.labels)
        bare = [spell(each) for each in levels if self._key(each) not in labelled]
        if idle and bare:
            yield (
                f"{self.setting('labels')} has {listed(idle)}, which is not a level here, and has "
                f"no label for {listed(bare)}. Check its spelling."
            )

    def level_index(self, levels: Sequence[str], level: Code, setting: str) -> int:
        """The place among `levels` of the `level` that the job's `setting` names."""
        places = {self._key(known): at for at, known in enumerate(levels)}
        # Some backends store a boolean as 0 or 1, and a job must run on all of them.
        flags = {str(at): places[key] for at, key in enumerate(("false", "true")) if key in places}
        if (place := self._find(level, flags | places)) < 0:
            choices = nearest(spell(level), levels)
            if self.codes.levels is None and any(len(known) > 3 for known in levels):
                choices = private(choices, f"List its levels in {self.setting('levels')}.")
            raise JobError(
                f"{setting}: {listed([level])} is not a level of {self.name!r}. {choices}"
            )
        return place

    def _key(self, value: object) -> str:
        return fold(value, self.match_case)

    def keys(self, values: Iterable[object]) -> set[str]:
        return {key for value in values for key in self._aliases(value)}

    def _aliases(self, value: object) -> list[str]:
        # Some backends store a boolean as 0 or 1.
        return [self._key(value), *([str(int(value))] if isinstance(value, bool) else [])]

    def _find(self, value: object, places: dict[str, int]) -> int:
        return next((places[key] for key in self._aliases(value) if key in places), -1)

    def setting(self, key: str) -> str:
        return self.places.get(key) or f"codes.{toml_key(self.name)}.{key}"

    def advice(self, key: str, declared: Iterable[object], found: Mapping[Any, float]) -> str:
        """The line that lists values `found` in the source, each with its rows, as well."""
        line = toml_line(self.setting(key), [*declared, *found])
        if all(is_code(value, rows) for value, rows in found.items()):
            return line
        return private(line, f"{self.setting(key)} = <withheld>")

    def _meanings(self, levels: dict[str, list[Code]]) -> dict[str, int]:
        """The code for each folded value."""
        partials = [[code] for code in self.codes.partial]
        unknown = len(levels) + len(partials)
        declared: dict[str, int] = {}
        lists: list[Sequence[Code]] = [*levels.values(), *partials]
        for meaning, values in enumerate([*lists, self.codes.unknown, self.codes.exclude]):
            for value in values:
                if any(declared.setdefault(k, meaning) != meaning for k in self._aliases(value)):
                    raise JobError(
                        f"{listed([value])} has two meanings in the codes of {self.name!r}. Keep "
                        "one, or set match_case = true if letter case tells them apart.",
                        {"match_case": True},
                    )
        if len(self.keys([*levels, *self.codes.partial])) < unknown:
            raise JobError(
                f"Two levels or partial codes of {self.name!r} share a name. Rename one."
            )
        # A level's name stands for it too, unless it could be mistaken for a numeric code.
        names = {self._key(name): at for at, name in enumerate(levels) if not name.isdigit()}
        return {**names, **dict.fromkeys(["", *self.keys(self.unknown)], unknown), **declared}

    def _found_levels(self, values: list[Code], rows: Floats) -> dict[str, list[Code]]:
        not_levels = self.keys([*self.all_unknown, *self.codes.partial])
        found = {spell(value): value for value in values if not self.keys([value]) & not_levels}
        if len(found) > MAX_LEVELS:
            raise DataError(
                f"{self.name!r} has {len(found):,} different values, past the limit of "
                f"{MAX_LEVELS:,} levels. Is it an identifier or a measurement? Leave it out, "
                "or group its values in the source."
            )
        if len(found) < 2:
            count = rows[[spell(value) in found for value in values]].sum()
            only = dict.fromkeys(found.values(), count)
            seen = f"only the level {source_values(only)}, in {plural(count, 'row')}"
            raise DataError(
                f"{self.name!r} has {seen if found else 'no known value'}. Declare its levels: "
                f"{self.advice('levels', [], only | {'…': 0})}\n"
                'If a blank means "no", as in a checkbox, list "" among the codes of that level: '
                f'{self.setting("levels")} = {{ N = [""], Y = ["Y"] }}'
            )
        return {level: [value] for level, value in found.items()}

    def _stray_error(self, strays: dict[object, float], levels: Iterable[str]) -> DataError:
        outside = (
            f"in {plural(sum(strays.values()), 'row')}, outside the declared {listed(levels, 8)}"
        )
        if self.codes.ranges and not any(math.isnan(as_number(value)) for value in strays):
            return DataError(
                f"{self.name!r} holds {source_values(strays)} in "
                f"{plural(sum(strays.values()), 'row')}, outside every range. Widen "
                f"{self.setting('ranges')}, or list the values, or the name of a new range that "
                f"holds them, in {self.setting('unknown')} or {self.setting('exclude')}."
            )
        if len(strays) > _MAX_QUOTED_STRAYS:
            return DataError(
                f"{self.name!r} holds {len(strays):,} different values {outside}. "
                "Check that it is the right column."
            )
        return DataError(
            f"{self.name!r} holds {source_values(strays)} {outside}. If that is a real value, "
            f"list it in {self.setting('levels')}.\n"
            "If it means not known, add: "
            f"{self.advice('unknown', self.codes.unknown, strays)}\n"
            f"To leave those rows out, list it in {self.setting('exclude')}.",
            {self.setting("unknown"): [*self.codes.unknown, *strays]},
        )


def as_stored(codes: Iterable[object]) -> list[float]:
    """The numbers among `codes`, each also as a column of four bytes would hold it."""
    numbers = [x for x in map(as_number, codes) if math.isfinite(x)]
    return sorted({*numbers, *(float(np.float32(x)) for x in numbers if x % 1)})


def edge(bound: float) -> float:
    """Where a range starts or ends, such that a four-byte 0.08 is not below 0.08."""
    return float(min(bound, float(np.float32(bound))) if abs(bound) < 1e7 else bound)
