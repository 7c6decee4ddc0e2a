"""The answer without EM: no call means never, and unclear notes follow the clear ones."""

import numpy as np

from ..arrays import Floats
from ..counts.coarsening import normalised, ratio
from .model import Diary


def naive_shares(diary: Diary, n: Floats) -> Floats:
    """(groups, cells), from the counts `n` (groups, patterns).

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
