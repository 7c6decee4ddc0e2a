"""The Gibbs sampler of Gutman, Afendulis and Zaslavsky's joint model of links and variables.

A pair's odds of being a link are

    w = F · Π_fields m[level] · P[x, y] / λ_y

with F and the levels from `comparing`, and P and λ from `rates`. A sweep draws the links given the
odds (`matching`), and then m, P and λ given the links.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import stdtrit

from ..arrays import Floats, Ints
from ..checks import check_limit, check_whole
from ..loop import Progress
from ..results import Estimates
from ..streams import stream
from . import tuning
from .classes import Classes, Kinds
from .comparing import Candidates
from .matching import NONE, Matching
from .rates import Rates

MAX_LINKAGES = 200
MAX_CELLS = 20_000_000
MAX_SWEEPS = 1_700  # of each chain, by default

# Two chains start far apart: with these shares of the smaller file linked.
_STARTS = (0.7, 0.97)
_APART = 10  # the fewest sweeps between two linkages
_PARTS = 10  # of a chain's run, which are to be nearly independent
_TRADE_EVERY = 4


@dataclass(frozen=True)
class LinkCounts:
    """The number of links, which is what the chains are slowest to forget."""

    runs: Floats  # (chains, sweeps)

    @property
    def mean(self) -> float:
        return float(self.runs.mean())

    @property
    def r_hat(self) -> float:
        """Gelman and Rubin's ratio, against all of the count's doubt, Poisson's included."""
        unsure = self.runs.var(1).mean() + self.mean + 1
        return float(np.sqrt(1 + self.runs.mean(1).var(ddof=1) / unsure))

    @property
    def has_mixed(self) -> bool:
        return self.r_hat <= tuning.MIXED

    @property
    def is_enough(self) -> bool:
        """Whether the linkages can be pooled as if they were independent."""
        unsure = self.runs.var() + self.mean + 1
        return self.has_mixed and self._carried_over <= tuning.CARRIED_OVER * unsure

    def reach(self, confidence: float) -> float:
        """Half the width of an interval. The runs are worth only so many independent draws."""
        variance = self.runs.var()
        correlation = max(self._carried_over / variance, 0) if variance else 0
        draws = max(len(self.runs) * _PARTS * (1 - correlation) / (1 + correlation), 2)
        return stdtrit(draws - 1, (1 + confidence) / 2) * np.sqrt(variance * (1 + 1 / draws))

    @property
    def _carried_over(self) -> float:
        """The covariance from one part of a run to the next."""
        centred, lag = self.runs - self.mean, self.runs.shape[1] // _PARTS
        return float(np.mean(centred[:, lag:] * centred[:, :-lag]))


@dataclass(frozen=True)
class LinkFit:
    partner: Ints  # (linkages, A's records), a record of B or NONE
    links: LinkCounts
    m: list[Floats]  # for each field, the mean chance of each level in a true pair
    linked: Floats  # (pairs,), the share of the linkages that have each pair
    most: int  # links that there could be
    sweeps: int  # of each chain
    sureness: float  # the chance that the other chain has a link too

    @property
    def is_guesswork(self) -> bool:
        return self.sureness < tuning.LEAST_SURE

    def count(self, confidence: float) -> Estimates:
        """The number of links, (1,). `naive` takes the pairs that are more likely than not."""
        mean, reach = self.links.mean, self.links.reach(confidence)
        limits = np.clip([mean - reach, mean + reach], 0, self.most)
        found = [mean, self.links.runs.std(), *limits, np.sum(self.linked > 0.5)]
        return Estimates(*np.array(found)[:, None])


class _Chain:
    """It has burnt in by the time that it is made."""

    def __init__(self, pairs: Candidates, kinds: Kinds, start: float, random: Generator) -> None:
        self._pairs, self._kinds, self._random = pairs, kinds, random
        self._y, self._sweeps = kinds.y[pairs.b], 0
        self._rates = Rates(kinds, start, sum(len(field.levels) for field in pairs.fields), random)
        self.matching = Matching(pairs.a, pairs.b, kinds.records, kinds.others, random)
        self._set_m([field.starting_m for field in pairs.fields])
        self.use_version(0)
        self.matching.aim(self.odds)
        for _ in range(_APART):
            self.matching.offer(self.odds)
        for sweep in range(1, tuning.BURN_IN + 1):
            self.sweep()
            if sweep in (_APART, tuning.BURN_IN):
                self.matching.aim(self.odds)

    def use_version(self, linkage: int) -> None:
        """Take A's variables from this linkage of an earlier link, if they came from one."""
        self._x = self._kinds.x[linkage % len(self._kinds.x)]
        self._of_kind = np.bincount(self._x, minlength=self._kinds.kinds)

    def odds(self, at: Ints) -> Floats:
        """w, of these pairs."""
        pairs, rates, y = self._pairs, self._rates, self._y[at]
        agreement = pairs.factor[at] * self._by_pattern[pairs.pattern[at]]
        return agreement * rates.linked[self._x[pairs.a[at]], y] / rates.unlinked[y]

    def sweep(self) -> int:
        """Returns the number of links."""
        pairs, matching = self._pairs, self.matching
        matching.offer(self.odds)
        self._sweeps += 1
        if self._sweeps % _TRADE_EVERY == 0:
            matching.trade(matching.rivals(), self.odds)
        links = matching.links
        self._rates.draw(self._x[pairs.a[links]], self._y[links], self._of_kind)
        of_pattern = np.bincount(pairs.pattern[links], minlength=len(pairs.patterns))
        self._set_m(
            [
                self._random.dirichlet(np.bincount(level, of_pattern, field.gap + 1)[:-1] + 0.5)
                for field, level in zip(pairs.fields, pairs.patterns.T, strict=True)
            ]
        )
        return len(links)

    def _set_m(self, m: list[Floats]) -> None:
        self.m, self._by_pattern = m, np.ones(len(self._pairs.patterns))
        for chances, level in zip(m, self._pairs.patterns.T, strict=True):
            self._by_pattern *= np.append(chances, 1)[level]


def draw_linkages(
    pairs: Candidates,
    classes: Classes,
    linkages: int = 20,
    seed: int = 0,
    max_sweeps: int | None = None,
    progress: Progress | None = None,
) -> LinkFit:
    """Two chains share the `linkages`.

    While those lie too close, every other one is drawn again, further on, so that the sweeps
    between them double.
    """
    check_whole("linkages", linkages, 2, MAX_LINKAGES)
    kinds = Kinds(classes)
    what = "The kinds of record in one file times the classes in the other are {}"
    check_limit(
        kinds.kinds * kinds.classes, MAX_CELLS, what, "Use fewer variables, or merge levels."
    )
    chains = [_Chain(pairs, kinds, start, stream(seed, f"links from {start}")) for start in _STARTS]
    each = -(-linkages // len(chains))
    apart = _APART * _PARTS // min(each, _PARTS)
    counts: list[list[int]] = [[] for _ in chains]
    drawn, m = {}, {}  # by linkage
    due = oldest_first = list(range(each))
    while True:
        for done, (at, place) in enumerate(product(range(len(chains)), due), 1):
            chain, linkage = chains[at], at * each + place
            chain.use_version(linkage)
            counts[at] += [chain.sweep() for _ in range(apart)]
            drawn[linkage], m[linkage] = chain.matching.links, chain.m
            if progress:
                progress(done, len(chains) * len(due))
        links, sweeps = LinkCounts(np.array(counts, dtype=float)), tuning.BURN_IN + len(counts[0])
        due, apart = oldest_first[::2], 2 * apart
        oldest_first = oldest_first[1::2] + due
        if links.is_enough or sweeps + len(due) * apart > (max_sweeps or MAX_SWEEPS):
            break

    partner = np.full((linkages, classes.records), NONE)
    for linkage, row in enumerate(partner):
        row[pairs.a[drawn[linkage]]] = pairs.b[drawn[linkage]]
    in_order = list(drawn.values())
    one, other = (
        np.bincount(np.concatenate(own), minlength=len(pairs.a)) / each
        for own in (in_order[:each], in_order[each:])
    )
    linked = (one + other) / 2
    means = [np.mean(draws, axis=0) for draws in zip(*m.values(), strict=True)]
    sureness = float(one @ other) / max(linked.sum(), 1)
    most = min(classes.records, classes.others)
    return LinkFit(partner, links, means, linked, most, sweeps, sureness)
