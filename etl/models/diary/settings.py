"""The keys of a diary analysis, and what can be checked without any data."""

import datetime
import re
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from emfit.diary.model import MAX_CLASSES, NEVER, Arrivals

from ...counting.groups import GROUP_CODES
from ...errors import JobError, listed, nearest
from ...outputs.standard import CLASS_REACH
from ...sources.roles import Roles
from ...sources.specs import SourceSpec
from ...validation import Flag, OneOrMore
from ...values.categories import fold, spell
from ...values.codes import Code, Codebook
from ..base import Naive
from ..counted import CountAnalysis

# The codes that a respondent noted travel as the bits of one 64-bit integer.
_MAX_CODES = 60

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


def _is_numeral(given: object) -> bool:
    return isinstance(given, str) and given.strip().replace(".", "", 1).isdecimal()


class DiarySettings(CountAnalysis):
    naive: ClassVar[Naive] = Naive("the diaries as they stand", "the diaries as they stand give")

    roster: SourceSpec = Field(
        description="A source with a row for everyone who returned a diary, calls or none."
    )
    respondent: str | Annotated[list[str], Field(min_length=1)] = Field(
        description="The column or columns that name a respondent, in both roster and calls."
    )
    frequency: Annotated[str, Flag("COLUMN")] = Field(
        description="The column with the planned frequency noted with a call."
    )
    subject: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column that says who or what a call was for, such as a company."
    )
    classes: dict[str, Positive] = Field(
        min_length=1,
        max_length=MAX_CLASSES,
        description="Each class's period in days; `never` is added.",
    )
    window_days: Annotated[Positive | str | None, Flag("DAYS")] = Field(
        None, description="The days recorded: a number, or a roster column."
    )
    arrivals: Annotated[Arrivals | None, Flag()] = Field(
        None,
        description="How calls are spread in time: `regular`, `random`, or `observed` from repeat "
        "calls; left out, it is `observed` with a `date`, and otherwise `regular`.",
    )
    detection: dict[str, Annotated[Positive, Field(le=1)]] | None = Field(
        None, description="Each class's chance of showing up in the diary, in place of `arrivals`."
    )
    rate_days: Positive = Field(28, description="The number of days that rates are stated for.")
    universe: Annotated[Positive | str | None, Flag("N")] = Field(
        None,
        description="The population to project to: a number or, as groups from `by` need, "
        "a roster column with each group's own.",
    )

    date: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column with each call's date; one day's rows are then one call."
    )
    start: Annotated[datetime.date | str | None, Flag("DATE")] = Field(
        None, description="The first day of the diary: a date, or a roster column."
    )
    # These two only confirm what a check found, so changing them needs no rebuild.
    quiet_days: int = Field(
        3,
        ge=0,
        exclude=True,
        description="How many days may pass before the first call, or after the last.",
    )
    one_subject: OneOrMore[Code] = Field(
        [],
        exclude=True,
        description="Merged subjects whose noted frequency is that of all their names together.",
    )
    wave: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column, in both roster and calls, that names a panel's wave."
    )

    @classmethod
    def keys_to_read_link(cls, where: str) -> dict[str, Any]:
        raise JobError(f"{where}: a diary takes no linkages, so it cannot read a link.")

    def roles(self) -> Roles:
        books = [self.frequency_book(), *([self.codebook(self.subject)] if self.subject else [])]
        return super().roles().coded(books, [*self.diary_key, self.psu, self.strata])

    @property
    def timing(self) -> Arrivals:
        """`arrivals`, or its default."""
        return self.arrivals or ("regular" if self.date is None else "observed")

    @property
    def respondent_columns(self) -> list[str]:
        return [self.respondent] if isinstance(self.respondent, str) else self.respondent

    @property
    def diary_key(self) -> list[str]:
        """The columns that name one diary."""
        return self.respondent_columns + ([] if self.wave is None else [self.wave])

    @property
    def roster_groups(self) -> list[str]:
        return self.by if self.wave is None else [*self.by, self.wave]

    @property
    def class_names(self) -> list[str]:
        return [spell(name) for name in self.classes]

    @property
    def class_reaches(self) -> list[str]:
        """The statistics for the share called on at least as often as each class."""
        return [f"{CLASS_REACH}{name}" for name in self.class_names]

    @property
    def hidden_statistics(self) -> tuple[str, ...]:
        """The classes' shares say as much as their reaches, unless `compare` names those."""
        named = (name for name in self.class_reaches if any(x.names(name) for x in self.compare))
        return tuple({*self.class_reaches} - {*named})

    @property
    def group_columns(self) -> list[str]:
        return self.roster_groups + ([] if self.subject is None else [self.subject])

    def detection_chances(self) -> list[float] | None:
        if self.detection is None:
            return None
        chances = {self._key(name): chance for name, chance in self.detection.items()}
        return [chances[self._key(name)] for name in self.classes]

    def frequency_book(self) -> Codebook:
        """The frequency's codes. Its levels are the classes, then `never`, which no call may be."""
        book = self.codebook(self.frequency)
        given = {self._key(name): codes for name, codes in (book.codes.level_codes() or {}).items()}
        levels: dict[str, list[Code]] = {
            name: given.get(self._key(name), [name]) for name in self.class_names
        }
        allowed = {self._key(code) for code in (*self.unknown, *book.codes.unknown)}
        allowed |= {self._key(code) for code in book.codes.exclude}
        levels[NEVER] = [code for code in given.get(NEVER, []) if self._key(code) not in allowed]
        codes = book.codes.model_copy(update={"levels": levels})
        return replace(book, codes=codes, places={} if given else {"levels": "`classes`"})

    def _key(self, value: object) -> str:
        return fold(value, self.match_case)

    @field_validator("window_days", "universe", mode="before")
    @classmethod
    def _text_names_a_column(cls, given: Any) -> Any:
        if _is_numeral(given):
            raise ValueError(f"text names a roster column. For a number, write {given} unquoted.")
        return given

    @field_validator("classes", mode="before")
    @classmethod
    def _periods_may_be_text(cls, given: Any) -> Any:
        """The command line keeps 30.40 as text, since a code may need its zeros."""
        if not isinstance(given, dict):
            return given
        return {name: float(days) if _is_numeral(days) else days for name, days in given.items()}

    @field_validator("start", mode="before")
    @classmethod
    def _start_is_a_day(cls, given: Any) -> Any:
        if isinstance(given, datetime.datetime):
            return given.date()
        if isinstance(given, str | int | float) and re.fullmatch(r"[\d\s/.-]+", str(given)):
            try:
                return datetime.date.fromisoformat(str(given).strip())
            except ValueError:
                raise ValueError("write a date as 2024-03-31, or name a roster column.") from None
        return given

    @model_validator(mode="after")
    def _start_opens_a_window(self) -> Self:
        if self.start is not None and (self.date is None or self.window_days is None):
            raise ValueError(
                "`start` needs `date`, the column with each call's date, and `window_days`."
            )
        return self

    @model_validator(mode="after")
    def _classes_are_distinct(self) -> Self:
        keys = [self._key(name) for name in self.classes]
        if NEVER in map(str.casefold, keys):
            raise ValueError("classes: `never` is always added, and has no period. Leave it out.")
        if len(set(keys)) < len(keys) or any(not key or "|" in key for key in keys):
            raise ValueError("classes: each class needs a name of its own, without a '|' in it.")
        codes = self.codes_of(self.frequency)
        self._require_classes(f"codes.{self.frequency}.levels", codes.level_codes() or {}, NEVER)
        for code, names in codes.partial.items():
            self._require_classes(f"codes.{self.frequency}.partial.{code}", names)
        if len(keys) + len(codes.partial) > _MAX_CODES:
            raise ValueError(f"classes and partial codes are limited to {_MAX_CODES} in all.")
        return self

    @model_validator(mode="after")
    def _detection_is_known(self) -> Self:
        if self.detection is None:
            if self.window_days is None:
                raise ValueError(
                    "the key 'window_days' is missing. Give the days recorded, as a number or a "
                    "roster column, or each class's chance in `detection`."
                )
            return self
        if isinstance(self.window_days, str):
            raise ValueError(
                "`detection` cannot go with a `window_days` column, because one chance cannot hold "
                "for diaries of different lengths. Use `arrivals`, or one analysis for each length."
            )
        self._require_classes("detection", self.detection)
        if sorted(map(self._key, self.detection)) != sorted(map(self._key, self.classes)):
            raise ValueError(f"detection: give one chance for each of {listed(self.classes, 12)}.")
        return self

    def _require_classes(self, setting: str, names: Any, *also: str) -> None:
        known = {*map(self._key, self.classes), *also}
        for name in names:
            if self._key(name) not in known:
                raise ValueError(
                    f"{setting}: {listed([name])} is not one of the classes. "
                    f"{nearest(spell(name), self.classes)}"
                )

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        coded = [self.frequency] if self.subject is None else [self.frequency, self.subject]
        for name, codes in self.codes.items():
            if not self.outside_by([name]):
                codes.refuse_others(name, "a `by` column of a diary", *GROUP_CODES)
            others = self.group_columns if codes.is_label_alone else self.by
            if name.casefold() not in map(str.casefold, [*coded, *others]):
                raise ValueError(
                    f"codes: {name!r} is not the frequency, the subject or in `by`. "
                    f"{nearest(name, coded)}"
                )
        if self.subject is not None and self.codes_of(self.subject).partial:
            raise ValueError(f"codes.{self.subject}.partial: a subject cannot be partly known.")
        # One column of several, such as a region within which numbers restart, may be in `by`.
        grouping = self.by if len(self.respondent_columns) == 1 else []
        for name in self.respondent_columns:
            if name.casefold() in map(str.casefold, [*grouping, *coded, self.wave or ""]):
                raise ValueError(
                    f"{name!r} identifies respondents, so it cannot also be the frequency, the "
                    "subject, the wave or in `by`. Name another column."
                )
        if self.wave is not None and not self.outside_by([self.wave]):
            raise ValueError(f"each wave is a group already. Leave {self.wave!r} out of `by`.")
        return self
