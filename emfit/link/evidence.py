"""Checks on the evidence for pairs, which the sampler takes on trust."""

import numpy as np

from ..arrays import Ints
from . import tuning
from .classes import combinations
from .comparing import Candidates
from .matching import NONE
from .sampler import LinkFit


def nearly_tells(first: Ints, second: Ints) -> bool:
    """Whether agreement on two columns of a file would count twice. Their gaps are negative."""
    known = (first >= 0) & (second >= 0)

    def couples(*columns: Ints) -> float:
        """Of records that agree on all of them."""
        _, values = combinations([each[known] for each in columns], known.sum())
        n = np.bincount(values).astype(float)
        return float(n @ (n - 1) / 2)

    if (alike := couples(first)) < tuning.FEWEST_COUPLES:
        return False
    by_chance = couples(second) / couples()
    return couples(first, second) / alike - by_chance > tuning.TELLS * (1 - by_chance)


def is_cut(pairs: Candidates, fit: LinkFit) -> bool:
    """Whether many links are within a factor of ten of the lowest score. As many lie below it."""
    weakest = pairs.factor < 10 * pairs.factor.min()
    return bool(fit.linked[weakest].sum() > tuning.AT_THE_CUT * fit.linked.sum())


def is_off_scale(pairs: Candidates, fit: LinkFit, others: int) -> bool:
    """Whether the scores are all too low or too high. B has so many `others`.

    A wrong pair falls on any B alike. If true pairs are taken for wrong ones, they fall on the
    unlinked Bs, which then have more strong rivals than the linked; and the other way about.
    """
    records, links = fit.partner.shape[1], fit.links.mean
    odds = pairs.factor * links / (records * max(others - links, 1))
    strength, rivals, is_linked = odds / (1 + odds), [], []
    for partner in fit.partner:
        rivals.append(np.bincount(pairs.b, strength * (partner[pairs.a] != pairs.b), others))
        is_linked.append(np.bincount(partner[partner != NONE], minlength=others) > 0)
    strong, linked = np.array(rivals), np.array(is_linked)
    if linked.all() or not linked.any():
        return False
    low, high = sorted(strong[side].mean() for side in (linked, ~linked))
    error = strong.std() / np.sqrt(others * linked.var())
    return bool(high - low > tuning.CLEAR * error and high > tuning.LARGE * low)
