"""The answer without EM: no call means never."""

import numpy as np

from ..arrays import Floats
from ..counts.coarsening import normalised
from .model import Diary


def naive_shares(diary: Diary, counts: Floats) -> Floats:
    """(groups, cells). Blanks and conflicts follow the respondents with one class noted.

    Where nobody noted any of the classes that they allow, those classes are NaN.
    """
    noted, single = _noted(diary, counts)
    stranded = noted[:, :-1] * (single @ diary.notes.T == 0)
    shares = _divided(diary, noted, single)
    shares[:, :-1][stranded @ diary.notes > 0] = np.nan
    shares[noted.sum(axis=1) == 0] = np.nan
    return shares


def textbook_start(diary: Diary, counts: Floats) -> Floats:
    """The naive shares, except that a class seen only in blanks or conflicts starts above zero."""
    noted, single = _noted(diary, counts)
    return _divided(diary, noted, np.where(single > 0, single, 0.5))


def _noted(diary: Diary, counts: Floats) -> tuple[Floats, Floats]:
    """Counts over all windows (groups, notes + 1), and of each class noted alone."""
    noted = diary.by_window(counts).sum(axis=1)
    alone = diary.notes * (diary.notes.sum(axis=1, keepdims=True) == 1)
    return noted, noted[:, :-1] @ alone


def _divided(diary: Diary, noted: Floats, odds: Floats) -> Floats:
    """Divide each note's count among its classes in proportion to `odds`, or else evenly."""
    allowed = odds @ diary.notes.T
    per_odds = np.divide(noted[:, :-1], allowed, out=np.zeros_like(allowed), where=allowed > 0)
    evenly = noted[:, :-1] * (allowed == 0) / diary.notes.sum(axis=1)
    called = odds * (per_odds @ diary.notes) + evenly @ diary.notes
    return normalised(np.column_stack([called, noted[:, -1]]))
