"""Records as the model of who has a partner sees them: A's by their kind, and B's by their class.

Every column numbers its levels from 0, and a gap is a level.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..grouping import distinct
from . import tuning
from .comparing import EXACT, Field


@dataclass(frozen=True)
class Classes:
    records: int  # of A
    others: int  # of B
    # A's variables, (records,). One that came from an earlier link is (its linkages, records).
    own: Sequence[Ints] = ()
    other: Sequence[Ints] = ()  # B's, (others,)
    fields: Sequence[Ints] = ()  # A's matching fields, as `field_levels` gives them


class Kinds:
    """The combinations of `Classes` that occur."""

    def __init__(self, classes: Classes) -> None:
        self.records, self.others = classes.records, classes.others
        example, self.y = combinations(classes.other, classes.others)  # each B's class
        self.classes = len(example)
        self.other = [each[example] for each in classes.other]  # each (classes,)

        one_version = np.zeros((1, self.records), int)
        shaped, *columns = np.broadcast_arrays(one_version, *classes.own, *classes.fields)
        flat = [each.ravel() for each in columns]
        example, x = combinations(flat, shaped.size)
        self.x = x.reshape(shaped.shape)  # each A's kind, (versions, records)
        self.kinds = len(example)
        levels = [each[example] for each in flat]  # each (kinds,)
        self.own, self.fields = levels[: len(classes.own)], levels[len(classes.own) :]


def number_levels(values: Floats) -> Ints:
    """Of an analysis variable that is a number, with NaN for a gap."""
    return _cut(values, tuning.CUTS)


def field_levels(field: Field) -> Ints:
    """Of A's values. Those that are compared exactly have no order, so they go by frequency."""
    if list(field.levels) != [EXACT]:
        return _cut(field.a, tuning.FIELD_CUTS)
    is_known = ~np.isnan(field.a)
    _, index = np.unique(field.a, return_inverse=True)
    rank = np.argsort(np.argsort(-np.bincount(index, is_known), kind="stable"))
    return is_known * (1 + np.minimum(rank, tuning.COMMONEST)[index])


def combinations(columns: Sequence[Ints], size: int) -> tuple[Ints, Ints]:
    """An entry that shows each combination of the `columns`, and each entry's combination."""
    return distinct(np.zeros(size, dtype=np.int64), *columns)


def _cut(values: Floats, quantiles: Sequence[float]) -> Ints:
    is_known = ~np.isnan(values)
    cuts = np.unique(np.quantile(values[is_known], quantiles) if is_known.any() else [])
    return is_known * (1 + cuts.searchsorted(values))
