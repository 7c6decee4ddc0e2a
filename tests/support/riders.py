"""Synthetic riders with known effects, whose gaps depend on their charges."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

SCENARIOS = ("shifted", "spreads", "zeros")


class Riders(NamedTuple):
    """Level 1 is exposed, old and died."""

    exposed: np.ndarray
    old: np.ndarray
    died: np.ndarray
    charges: np.ndarray

    @property
    def categories(self):
        return np.column_stack(self[:3])


def riders(random, n, scenario="shifted", place=0.0):
    """`place` is what the riders of one sampling unit share."""
    old = random.random(n) < 0.4
    exposed = random.random(n) < expit(-0.6 + 0.8 * old + 0.4 * place)
    died = random.random(n) < expit(-1.9 + 0.7 * exposed + 0.6 * old + place * (exposed - 0.3) / 2)
    centre = 9.5 + 0.5 * exposed + 0.3 * old + 0.3 * died + 0.15 * place * exposed
    if scenario == "zeros":
        billed = random.random(n) > 0.25 - 0.1 * exposed
        charges = billed * random.gamma(0.8, np.exp(centre))
    else:
        sigma = 1.0 if scenario == "shifted" else 0.8 + 0.4 * exposed
        charges = random.lognormal(centre, sigma)
    return Riders(exposed.astype(int), old.astype(int), died.astype(int), charges)


def with_gaps(random, full):
    """About half the exposures go, more often where charges are high, and a tenth of the ages."""
    categories = full.categories
    high = np.clip(np.log(full.charges + 1000) - 9.8, -2, 2)
    categories[random.random(len(high)) < expit(high), 0] = -1
    categories[random.random(len(high)) < 0.1, 1] = -1
    return categories


def tabulated(categories, levels=2):
    """Counts with a last index for unknown, which is −1 in `categories`."""
    counts = np.zeros([levels + 1] * categories.shape[1])
    np.add.at(counts, tuple(categories.T), 1)
    return counts
