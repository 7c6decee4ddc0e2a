"""Who has a partner, and of what class: the part of a pair's odds that the analysis variables give.

An A record of kind x has a partner of class y with chance P[x, y] / (1 + Σ_y P[x, y]), and B holds
a Poisson number of unlinked records of class y, with mean λ_y. So a pair's odds have the factor
P[x, y] / λ_y.

P is a product of terms φ, one for each column of A with each variable of B. Every φ has a gamma
prior. Given ρ_x ~ Gamma(records of kind x) / (1 + Σ_y P), its posterior is a gamma too:

    φ ~ Gamma(a + its links) / (a + Σ ρ_x P / φ)

A term of two variables is what an analysis asks about, so its a is small and fixed. The others, for
the matching fields and for all of A's variables crossed, learn their a, and so fade where the data
show nothing.

The terms say only which kinds a class's links go to. How many it has is set by its share linked,
s_y ~ Beta(c μ, c (1 − μ)). This learns its c too. If each class had a share of its own, their prior
would outweigh weak evidence, and pull the links towards half of B.

A parameter that only links can use, and whose prior is vague, counts against them by up to half a
link, which is given back. One whose prior is learnt costs nothing, and is given nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from ..arrays import Floats, Ints
from ..grouping import sparse
from . import tuning
from .classes import Kinds, combinations

_LEAST = 1e-6  # records, so that no odds are infinite


class Rates:
    """P and λ. They start where a `share` of the smaller file is linked."""

    def __init__(self, kinds: Kinds, share: float, parameters: int, random: Generator) -> None:
        """`parameters` are the others that only links can use."""
        self._sizes, self._parameters, self._random = np.bincount(kinds.y), parameters, random
        mix, links = self._sizes / kinds.others, share * min(kinds.records, kinds.others)
        self._mean_shares = np.array([links, kinds.others - links]) / kinds.others  # μ and 1 − μ
        self.unlinked = mix * (kinds.others - links)
        self.linked = np.tile(mix * links / (kinds.records - links), (kinds.kinds, 1))

        by_class = [np.zeros(kinds.classes, int), *kinds.other]
        example, crossed = combinations(kinds.own, kinds.kinds)
        by_row = [_Grouping(each[example], is_asked=True) for each in kinds.own]
        if len(by_row) > 1:
            by_row.append(_Grouping.by_row(crossed))
        self._variables = _Terms(crossed, by_row, by_class)
        # These matter less to the estimates, so they take turns.
        self._fields = cycle([_Terms(x, [_Grouping.by_row(x)], by_class) for x in kinds.fields])

    def draw(self, x: Ints, y: Ints, of_kind: Ints) -> None:
        """Given the kind and class of each link, and the records `of_kind`."""
        random, links = self._random, np.bincount(y, minlength=len(self._sizes))
        rho = random.standard_gamma(of_kind) / (1 + self.linked @ np.ones(len(links)))
        for terms in (self._variables, *islice(self._fields, 1)):
            expected = terms.summed(rho, self.linked)
            expected *= random.standard_gamma(links) / expected.sum(0)
            self.linked *= terms.redrawn(x, y, expected, random).take(terms.row, axis=0)
        linked, self.unlinked = self._drawn_shares(links) * random.standard_gamma(self._sizes)
        given_back = tuning.GIVEN_BACK * (self._parameters + self._variables.parameters)
        self.linked *= (1 + given_back / (len(y) + given_back + 1)) * linked / (rho @ self.linked)

    def _drawn_shares(self, links: Ints) -> Floats:
        """s and 1 − s, (2, classes). c and μ are drawn first, with s integrated out."""
        random, counts = self._random, np.array([links, self._sizes - links])
        choices = 4 * np.array(tuning.LEARNT_SHAPES)  # log odds of a half then vary as log φ does
        priors = choices[:, None, None] * self._mean_shares[:, None]
        loglik = _log_rising(priors, counts).sum(1) - _log_rising(choices[:, None], self._sizes)
        c = _chosen(choices, loglik.sum(1), random)
        fresh = [_fresh(*each, random) for each in zip(c * self._mean_shares, counts, strict=True)]
        self._mean_shares = random.dirichlet(np.add(fresh, 1))
        drawn = random.standard_gamma(counts + c * self._mean_shares[:, None]) + _LEAST
        return drawn / drawn.sum(0)


class _Grouping(NamedTuple):
    level: Ints  # (rows,)
    is_asked: bool  # by analyses, so that its a is fixed

    @classmethod
    def by_row(cls, row: Ints) -> "_Grouping":
        return cls(np.arange(row.max() + 1), is_asked=False)


@dataclass(frozen=True)
class _Term:
    cell: Ints  # for every row and class
    phi: Floats  # (cells,)
    is_asked: bool
    cells: int  # that occur
    free: int  # parameters beyond the simpler terms'


class _Terms:
    """The terms of P that depend on a kind only through its `row`."""

    def __init__(self, row: Ints, by_row: Sequence[_Grouping], by_class: Sequence[Ints]) -> None:
        self.row, self._shape = row, (row.max() + 1, len(by_class[0]))
        kinds = np.arange(len(row))
        self._sum: Any = sparse(np.ones(len(row)), row, kinds, (self._shape[0], len(row)))
        self._terms = []
        for (rows, is_asked), classes in product(by_row, by_class):
            cell = (rows[:, None] * (classes.max() + 1) + classes).ravel()
            free = (len(set(rows)) - 1) * max(len(set(classes)) - 1, 1)
            self._terms.append(_Term(cell, np.ones(cell.max() + 1), is_asked, len(set(cell)), free))
        self.parameters = 0.0  # how many of the asked terms' free ones the links determine

    def summed(self, rho: Floats, linked: Floats) -> Floats:
        """Σ ρ P, (rows, classes)."""
        self._sum.data = rho[self._sum.indices]
        return self._sum @ linked

    def redrawn(self, x: Ints, y: Ints, expected: Floats, random: Generator) -> Floats:
        """Draw each term in turn, and give the factor (rows, classes) by which P changes."""
        links = np.bincount(self.row[x] * self._shape[1] + y, minlength=expected.size)
        change, self.parameters = np.ones(expected.size), 0.0
        for term in self._terms:
            n = np.bincount(term.cell, links).astype(float)
            exposure = np.bincount(term.cell, expected.ravel() * change) / term.phi
            if term.is_asked:
                a = tuning.ASKED_SHAPE
                from_data = exposure / (a + exposure)
                self.parameters += term.free * float(from_data @ from_data) / term.cells
            else:
                a = _drawn_shape(n, exposure, random)
            drawn = random.standard_gamma(a + n) / (a + exposure)
            change *= (drawn / term.phi)[term.cell]
            term.phi[:] = drawn
        return change.reshape(self._shape)


def _drawn_shape(n: Floats, exposure: Floats, random: Generator) -> float:
    """a, by the negative binomial likelihood that is left when φ is integrated out."""
    shapes = np.array(tuning.LEARNT_SHAPES)
    a = shapes[:, None]
    loglik = _log_rising(a, n) + a * np.log(a) - (a + n) * np.log(a + exposure)
    return _chosen(shapes, loglik.sum(1), random)


def _fresh(weight: float, counts: Ints, random: Generator) -> int:
    """How many of the records were drawn from μ itself, and not after others of their class.

    In Pólya's urn, one that follows j others was with chance weight / (weight + j).
    """
    before = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return int(np.sum(random.random(len(before)) * (weight + before) <= weight))


def _log_rising(a: Floats, n: Floats | Ints) -> Floats:
    return gammaln(a + n) - gammaln(a)


def _chosen(choices: Floats, loglik: Floats, random: Generator) -> float:
    return choices[np.argmax(loglik + random.gumbel(size=len(choices)))]
