"""What a diary can show about a respondent, and the chance of each pattern in each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats, Ints, normalised, ratio
from ..errors import InputError

Timing = Literal["regular", "random"]
Arrivals = Literal["regular", "random", "observed"]

NEVER = "never"
MAX_CLASSES = 50
MAX_WINDOWS = 1_000


@dataclass(frozen=True)
class Logs:
    """What a respondent can have logged: a pattern, with its detail. Arrays have shape (logs,)."""

    pattern: Ints
    calls: Floats
    days: Floats  # the diary's length; NaN where it is not known


@dataclass(frozen=True)
class Diary:
    """A diary's classes, window lengths and notes. Its cells are the classes, then `never`.

    A note is what a respondent's calls say of the class: one class, several, or all of them where
    the frequency is blank. Each window has a pattern for each note, and then one for "no call".
    """

    periods: Floats  # (classes,), days between calls
    # (windows, classes), the chance of at least one call in the window. With None, each group's
    # comes from its repeat calls, and its diaries of all lengths form one window.
    detection: Floats | None
    notes: Bools  # (notes, classes), the classes that each note allows
    detail: Logs | None = None  # where given, counts are of these in place of the patterns

    def __post_init__(self) -> None:
        classes = len(self.periods)
        if not 1 <= classes <= MAX_CLASSES:
            raise InputError(f"A diary needs from 1 to {MAX_CLASSES} classes, not {classes}.")
        _positive(self.periods, "Periods")
        chances = np.ones((1, classes)) if self.detection is None else self.detection
        if chances.shape[1:] != (classes,) or self.notes.shape[1:] != (classes,):
            raise InputError(
                f"Detection chances and notes need one value for each of the {classes} classes."
            )
        if not ((chances > 0) & (chances <= 1)).all():
            raise InputError(
                "Detection chances must be above 0 and at most 1: a class that never shows up "
                "cannot be told from `never`."
            )
        if self.windows > MAX_WINDOWS:
            raise InputError(
                f"The diaries have {self.windows:,} different lengths, past the limit of "
                f"{MAX_WINDOWS:,}. Round them to whole days."
            )

    @property
    def classes(self) -> int:
        return len(self.periods)

    @property
    def windows(self) -> int:
        return 1 if self.detection is None else len(self.detection)

    @property
    def patterns(self) -> int:
        return self.windows * (len(self.notes) + 1)

    @cached_property
    def logs(self) -> Logs:
        """What the counts are of. Without `detail`, a respondent with any call has one."""
        pattern = np.arange(self.patterns)
        called = pattern % (len(self.notes) + 1) < len(self.notes)
        return self.detail or Logs(pattern, called.astype(float), np.full(self.patterns, np.nan))

    @cached_property
    def alone(self) -> Floats:
        """`notes`, with only those left that name one class."""
        return 1.0 * self.notes * (self.notes.sum(axis=1, keepdims=True) == 1)

    def kernel(self, detection: Floats | None = None) -> Floats:
        """(..., patterns, cells): `γ` at the classes that a note allows, and `1 − γ` for no call.

        `detection` (..., windows, classes) takes the place of the diary's own.
        """
        by_window = self.outcome_kernel() @ self.outcomes(detection)
        return by_window.reshape(*by_window.shape[:-3], self.patterns, -1)

    def outcome_kernel(self) -> Floats:
        """(notes + 1, classes + 1): each pattern from "called in class i" and "no call"."""
        kernel = np.pad(self.notes.astype(float), (0, 1))
        kernel[-1, -1] = 1
        return kernel

    def outcomes(self, detection: Floats | None = None) -> Floats:
        """(..., windows, classes + 1, cells): the chance of "called in class i" and of no call."""
        chances = self.detection if detection is None else detection
        assert chances is not None
        seen = np.insert(chances, self.classes, 0, axis=-1)
        outcomes = seen[..., None] * np.eye(self.classes + 1)
        outcomes[..., -1, :] = 1 - seen
        return outcomes

    def by_pattern(self, counts: Floats) -> Floats:
        """`counts` (groups, logs) summed to (groups, patterns)."""
        sums = np.zeros((self.patterns, len(counts)))
        np.add.at(sums, self.logs.pattern, counts.T)
        return sums.T

    def by_window(self, counts: Floats) -> Floats:
        """`counts` (groups, patterns) as (groups, windows, notes + 1)."""
        return counts.reshape(len(counts), self.windows, len(self.notes) + 1)


def detection_chances(
    periods: ArrayLike, window_days: ArrayLike, arrivals: Timing = "regular"
) -> Floats:
    """(windows, classes): the chance that a class has at least one call within a window."""
    expected = _positive(window_days, "Window lengths")[:, None] / _positive(periods, "Periods")
    if arrivals not in ("regular", "random"):
        raise InputError(f"arrivals must be 'regular' or 'random' here, not {arrivals!r}.")
    return np.minimum(expected, 1) if arrivals == "regular" else -np.expm1(-expected)


def notes_of(classes: int, conflicts: Sequence[Sequence[int]] = ()) -> Bools:
    """The notes of each single class, then blank, then each of `conflicts`."""
    notes = np.zeros((classes + 1 + len(conflicts), classes), dtype=bool)
    np.fill_diagonal(notes, True)
    notes[classes] = True
    for row, noted in zip(notes[classes + 1 :], conflicts, strict=True):
        if len(set(noted)) < 2 or not set(noted) <= set(range(classes)):
            raise InputError(
                f"The conflict {noted} must list two or more classes, numbered 0 to {classes - 1}."
            )
        row[list(noted)] = True
    return notes


def naive_shares(diary: Diary, n: Floats) -> Floats:
    """The answer without EM, (groups, cells): no call means never, and unclear notes follow the
    clear ones. `n` is (groups, patterns).

    Where nobody noted any of the classes that a blank or a conflict allows, they are NaN.
    """
    noted = diary.by_window(n).sum(axis=1)
    called = noted[:, :-1]
    stranded = called * (called @ diary.alone @ diary.notes.T == 0)
    shares = normalised(np.column_stack([divided(diary, called), noted[:, -1]]))
    shares[:, :-1][stranded @ diary.notes > 0] = np.nan
    shares[noted.sum(axis=1) == 0] = np.nan
    return shares


def textbook_start(diary: Diary, n: Floats) -> Floats:
    """The naive shares, except that a class seen only in blanks or conflicts starts above zero."""
    noted = diary.by_window(n).sum(axis=1)
    single = noted[:, :-1] @ diary.alone
    called = divided(diary, noted[:, :-1], np.where(single > 0, single, 0.5))
    return normalised(np.column_stack([called, noted[:, -1]]))


def divided(diary: Diary, noted: Floats, odds: Floats | None = None) -> Floats:
    """Amounts by note (groups, notes) as amounts by class (groups, classes).

    Each is divided in proportion to `odds`, by default the amounts with one class noted, or evenly
    where those are all zero.
    """
    odds = noted @ diary.alone if odds is None else odds
    allowed = odds @ diary.notes.T
    evenly = noted * (allowed == 0) / diary.notes.sum(axis=1)
    return odds * (ratio(noted * (allowed > 0), allowed) @ diary.notes) + evenly @ diary.notes


def divided_slopes(diary: Diary, noted: Floats, slopes: Floats) -> Floats:
    """The chain rule through `divided`: slopes by class (groups, classes, Q) as slopes by note."""
    notes, odds = diary.notes.astype(float), (noted @ diary.alone)[:, :, None]
    allowed = notes @ odds
    evenly = notes @ slopes / notes.sum(axis=1, keepdims=True)
    direct = np.where(allowed > 0, ratio(notes @ (odds * slopes), allowed), evenly)
    per_odds = ratio(noted[:, :, None] * (allowed > 0), allowed)
    through_odds = (notes.T @ per_odds) * slopes - notes.T @ (per_odds * direct)
    return direct + diary.alone @ through_odds


def _positive(days: ArrayLike, what: str) -> Floats:
    values = np.atleast_1d(np.asarray(days, dtype=float))
    if values.ndim != 1 or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{what} must be numbers of days above 0.")
    return values
