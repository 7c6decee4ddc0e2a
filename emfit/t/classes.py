"""Classes of donors: the parts of a group within which one prediction orders the rows well.

One prediction can put unlike rows side by side: the dead, whose stays are short, fall among badly
hurt survivors. So the donors are split in two where a 0/1 predictor sets them far apart, or else
where the rows on one side of a cut stray from the trends by more than chance explains. Each side
is then treated in the same way.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from ..arrays import Floats, Ints
from . import tuning
from .blocks import Block
from .donors import DonorPool, Donors
from .model import TModel
from .target import ENOUGH_ROWS, Cuts, Predictors, Target
from .trends import trusted

# With fewer donors than this outside a pile, a search costs time and seldom finds a split.
_WORTH_A_SEARCH = 40
# A misfit that so many of them do not show is slight, and left to the trends.
_ENOUGH_FOR_A_SEARCH = 2500


class DonorClasses:
    """The rows of `blocks`, as donors of each variable. `keep` holds the classes once made."""

    def __init__(self, blocks: Iterable[Block], model: TModel, keep: bool) -> None:
        self.blocks, self.model, self.keep = blocks, model, keep
        self._kept: dict[int, DonorClass] = {}

    def of(self, j: int) -> "DonorClass":
        if j in self._kept:
            return self._kept[j]
        whole = DonorClass(DonorPool.of(Target(self.model, j, self.predictors)))
        if self.keep:
            self._kept[j] = whole
        return whole

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors(self.blocks, self.model)


class DonorClass:
    """A `pool` of donors. Each of its groups is left whole, or split by its own predictor."""

    def __init__(self, pool: DonorPool, depth: int = 0) -> None:
        self.target = pool.target
        self.variable, self.cut = _best_splits(pool, depth)
        self.split = split = np.flatnonzero(self.variable >= 0)
        self.whole = Donors(pool) if len(split) < len(pool.groups) else None
        self.sides: list[DonorClass] = []
        if len(split):
            cells = pool.groups[split, None], pool.rows[split], self.variable[split, None]
            above = self.target.predictors.values[cells] > self.cut[split, None]
            self.sides = [DonorClass(pool.part(split, side), depth + 1) for side in (~above, above)]

    def sort(self, group: Ints, predictors: Floats) -> Iterator[tuple[Donors, Ints, Ints]]:
        """The donors of each class, which of the gaps are its own, and their groups in its pool.

        `group` (gaps,) and the standardised `predictors` (gaps, p) are those of some gaps.
        """
        variable = self.variable[group]
        if self.whole and len(stays := np.flatnonzero(variable < 0)):
            yield self.whole, stays, group[stays]
        above = predictors[np.arange(len(group)), variable] > self.cut[group]
        for side, is_on_side in zip(self.sides, (~above, above), strict=False):
            goes = np.flatnonzero(is_on_side & (variable >= 0))
            for donors, some, own in side.sort(
                self.split.searchsorted(group[goes]), predictors[goes]
            ):
                yield donors, goes[some], own


def _best_splits(pool: DonorPool, depth: int) -> tuple[Ints, Floats]:
    """(groups,): the predictor to split by, or −1 for none, and where."""
    groups, off = len(pool.groups), pool.off.sum(1)
    searched = off >= _WORTH_A_SEARCH
    if depth == tuning.MOST_SPLITS or not searched.any():
        return np.full(groups, -1), np.zeros(groups)
    pool = pool.thinned(max(off.min() // _ENOUGH_FOR_A_SEARCH, pool.rows.shape[1] // ENOUGH_ROWS))
    cuts = pool.target.predictors.cuts
    places = cuts.places[pool.groups]
    sides = pool.points().predictors.mT.copy()[:, :, None] > places[..., None]
    above = sides.reshape(groups, -1, sides.shape[3]).astype(float)

    upper = np.vecdot(above, pool.known[:, None].astype(float))
    fewer = np.minimum(upper, pool.known.sum(1, keepdims=True) - upper).reshape(places.shape)
    allowed = (fewer >= tuning.LEAST_IN_CLASS) & searched[:, None, None]
    allowed[:, pool.target.j] = False

    # A few donors on one side of a wide gulf cannot show that their matches differ.
    jump = np.abs(pool.target.score_slopes * cuts.gulf)[pool.groups, :, None]
    apart = np.where(allowed & (jump > tuning.LEVELS_APART), jump, 0)
    misfit = np.zeros(places.shape)
    for residual, weight in _residuals(pool):
        misfit += _misfit(above, trusted(pool.score), residual, weight).reshape(places.shape)
    straying = np.where(allowed & (misfit > _critical_misfit(pool, cuts)), misfit, 0)

    merit = np.where(apart.any((1, 2), keepdims=True), apart, straying)
    variable, cut = np.divmod(merit.reshape(groups, -1).argmax(1), places.shape[2])
    return np.where(merit.any((1, 2)), variable, -1), places[np.arange(groups), variable, cut]


def _critical_misfit(pool: DonorPool, cuts: Cuts) -> Floats:
    """(groups, p, 1): Bonferroni's, with the chance shared between predictors, then between cuts.

    Each trend has two degrees of freedom.
    """
    _, p, most = cuts.places.shape
    chances = tuning.SPLIT_CHANCE / max(p - 1, 1) / np.arange(1, most + 1)
    with_one, with_two = chdtri([[2], [4]], chances)[:, cuts.count[pool.groups, :, None] - 1]
    return np.where(pool.piled[:, None, None], with_two, with_one)


def _residuals(pool: DonorPool) -> Iterator[tuple[Floats, Floats]]:
    """For each trend, how every row strays from it, and that row's weight.

    A size's residual is bounded, so that a few outliers are no sign of a class.
    """
    off, count = pool.off, pool.off.sum(1, keepdims=True)
    strays = np.where(off, pool.trends.residuals, 0)
    strays = (strays - strays.sum(1, keepdims=True) / count) * off
    yield np.tanh(strays * count / (2 * np.abs(strays).sum(1, keepdims=True))), off.astype(float)
    if pool.trends.odds:
        chance, counted = pool.trends.chances, pool.known & pool.piled[:, None]
        yield (off - chance) * counted, chance * (1 - chance) * counted


def _misfit(above: Floats, x: Floats, residual: Floats, weight: Floats) -> Floats:
    """(groups, cuts): the score test's χ² for a line in x on each side of a cut, against one line.

    That is what the lines explain of the residuals, over their dispersion. `above` is
    (groups, cuts, n), and the other arrays are (groups, n).
    """
    terms = np.stack([weight, weight * x, weight * x * x, residual, residual * x], axis=1)
    whole, upper = terms.sum(2, keepdims=True), terms @ above.mT
    gain = _explained(upper) + _explained(whole - upper) - _explained(whole)
    dispersion = (np.vecdot(residual, residual)[:, None] - _explained(whole)) / whole[:, 0]
    return np.nan_to_num(gain / dispersion, posinf=0)


def _explained(sums: Floats) -> Floats:
    """The squares of e that a line in x explains, from Σ (w, wx, wx², e, ex) (groups, 5, cuts)."""
    w, wx, wxx, e, ex = sums.transpose(1, 0, 2)
    return e**2 / w + (ex - e * wx / w) ** 2 / (wxx - wx**2 / w + tuning.SLOPE_RIDGE)
