"""One link of the chain: a multinomial logit for a column, given the columns before it.

    log p(l | context) = Σ_blocks x(context)ᵀ B φ(l) − log Z(context)

Here x holds the features of the earlier columns, φ those of the level l, and Z sums over l. So
the score of a node is `x ⊗ (φ(l) − φ̄)`, with φ̄ the mean of φ in its context. A category needs
one block. A number's intercepts are free in every bin, while its slopes are smooth.

Each group has its own copy of the coefficients, (groups, parameters).
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, chunks
from ..grouping import ByGroup
from .specification import Prior, Specification
from .tree import SILENT, Tier


class LogitBlock(NamedTuple):
    x: slice  # its columns of x
    phi: Floats  # (levels, features)
    parameters: slice


# The columns of a term besides the one that is modelled, and its prior.
Terms = list[tuple[list[int], Prior]]


def blocks_of(model: Specification, column: int, groups: int) -> list[tuple[Floats, Terms]]:
    """Each φ of the column's logit, with the terms that use it."""
    own, earlier = model.columns[column], set(model.order[: model.order.index(column) + 1])
    by_size: dict[int, Terms] = {}
    for term, prior in model.terms.items():
        varies = all(model.columns[at].levels > 1 for at in term)
        if column in term and term <= earlier and varies:
            others, prior = sorted(term - {column}), prior if groups > 1 else Prior(prior.shared)
            if own.bins and not others and prior.own:
                # A group shifts the bins' intercepts along a smooth curve.
                by_size.setdefault(2, []).append(([], Prior(prior.own, prior.own)))
                prior = Prior(prior.shared)
            by_size.setdefault(len(term) if own.bins else 1, []).append((others, prior))
    return [(own.features(size), terms) for size, terms in sorted(by_size.items())]


class MultinomialLogit:
    def __init__(self, model: Specification, tier: Tier, groups: int) -> None:
        self.tier, self.levels = tier, model.columns[tier.column].levels
        blocks = blocks_of(model, tier.column, groups)
        xs = [[_predictors(model, tier, others) for others, _ in terms] for _, terms in blocks]
        self.x = np.hstack([each for block in xs for each in block])  # (contexts, columns)
        widths = [sum(each.shape[1] for each in block) for block in xs]
        sizes = [width * phi.shape[1] for width, (phi, _) in zip(widths, blocks, strict=True)]
        self.blocks = [
            LogitBlock(x, phi, parameters)
            for x, (phi, _), parameters in zip(slices(widths), blocks, slices(sizes), strict=True)
        ]
        # (parameters, 2), as in a `Prior`.
        self.priors = np.concatenate(
            [
                np.tile(prior, (x.shape[1] * phi.shape[1], 1))
                for block, (phi, terms) in zip(xs, blocks, strict=True)
                for x, (_, prior) in zip(block, terms, strict=True)
            ]
        )
        self._by_group = ByGroup(tier.group, groups)
        self._heard = np.flatnonzero(tier.level != SILENT)
        self._place = (tier.context * self.levels + tier.level)[self._heard]

    def log_probabilities(self, theta: Floats) -> Floats:
        """(contexts, levels)."""
        # With the levels first, the sums over them are sums of long rows.
        log_odds = np.where(self.tier.possible, self._log_odds(theta[:, :, None])[:, :, 0], -1e3)
        log_odds = np.ascontiguousarray(log_odds.T)
        log_odds -= log_odds.max(0)
        return (log_odds - np.log(np.exp(log_odds).sum(0))).T

    def at_nodes(self, values: Floats) -> Floats:
        """(contexts, levels, ...) to (nodes, ...). A silent node gets zero."""
        found = values.reshape(-1, *values.shape[2:]).take(self._place, axis=0)
        if len(found) == len(self.tier.level):
            return found
        result = np.zeros((len(self.tier.level), *values.shape[2:]))
        result[self._heard] = found
        return result

    def by_level(self, values: Floats) -> Floats:
        """(nodes, ...) to (contexts, levels, ...)."""
        result = np.zeros((len(self.x) * self.levels, *values.shape[1:]))
        result[self._place] = values if len(values) == len(self._heard) else values[self._heard]
        return result.reshape(len(self.x), self.levels, *values.shape[1:])

    def scores_times(self, p: Floats, directions: Floats) -> Floats:
        """Each node's score times its group's `directions` (groups, parameters, Q): (nodes, Q)."""
        change = self._log_odds(directions)
        return self.at_nodes(change - np.einsum("cl,clq->cq", p, change)[:, None])

    def score_totals(self, p: Floats, weights: Floats) -> Floats:
        """Σ weights · score over each group's nodes: (nodes, Q) to (groups, parameters, Q)."""
        residuals = self.by_level(weights)
        residuals -= p[:, :, None] * np.einsum("clq->cq", residuals)[:, None]
        totals = self._by_group.products(self.x, residuals.reshape(len(p), -1))
        totals = totals.reshape(len(totals), -1, *residuals.shape[1:])
        parts = [each.phi.T @ totals[:, each.x] for each in self.blocks]
        return np.hstack([each.reshape(len(each), -1, weights.shape[1]) for each in parts])

    def context_scores(self, p: Floats, weights: Floats) -> Floats:
        """Σ weights · score over each context: (contexts, levels) to (contexts, parameters)."""
        return self._crossed(weights - p * weights.sum(1, keepdims=True))

    def score_squares(self, p: Floats, weights: Floats) -> Floats:
        """Σ weights · score scoreᵀ, from (contexts, levels): (groups, parameters, parameters)."""
        weighted = (weights[:, :, None] * self.x[:, None]).reshape(len(p), -1)
        by_level = self._by_group.products(self.x, weighted)
        by_level = by_level.reshape(len(by_level), -1, self.levels, self.x.shape[1]).swapaxes(2, 3)

        def squares(a: LogitBlock, b: LogitBlock) -> Floats:
            features = (a.phi[:, :, None] * b.phi[:, None]).reshape(self.levels, -1)
            own = by_level[:, a.x, b.x]
            both = own.reshape(-1, self.levels) @ features
            both = both.reshape(*own.shape[:3], a.phi.shape[1], b.phi.shape[1]).swapaxes(2, 3)
            return both.reshape(len(own), own.shape[1] * a.phi.shape[1], -1)

        result = np.block([[squares(a, b) for b in self.blocks] for a in self.blocks])
        # With W = Σ w φ, Σ w (φ − φ̄)(φ − φ̄)ᵀ is Σ w φ φᵀ less this and its transpose.
        half = self._crossed(weights - p * weights.sum(1, keepdims=True) / 2)
        centring = self._by_group.products(self._crossed(p), half)
        return result - centring - centring.mT

    def mean_scores(self, p: Floats, chances: Any) -> Floats:
        """The sparse `chances` (rows, nodes) times the nodes' scores: (rows, parameters)."""
        context, level, parts = self.tier.context[self._heard], self.tier.level[self._heard], []
        if len(level) < chances.shape[1]:
            chances = chances[:, self._heard]
        for block in self.blocks:
            centred, x = block.phi[level] - (p @ block.phi)[context], self.x[:, block.x]
            for some in chunks(x.shape[1], centred.size + 1, 4_000_000):
                scores = x[context, some, None] * centred[:, None]
                parts.append(chances @ scores.reshape(len(level), -1))
        return np.hstack(parts)

    def _log_odds(self, theta: Floats) -> Floats:
        """(groups, parameters, Q) to (contexts, levels, Q)."""
        groups, _, count = theta.shape
        by_level = np.hstack(
            [
                each.phi @ theta[:, each.parameters].reshape(groups, -1, each.phi.shape[1], count)
                for each in self.blocks
            ]
        )
        log_odds = self._by_group.times(self.x, by_level.reshape(groups, self.x.shape[1], -1))
        return log_odds.reshape(len(self.x), self.levels, count)

    def _crossed(self, weights: Floats) -> Floats:
        """x ⊗ Σ weights · φ: (contexts, levels) to (contexts, parameters)."""
        parts = (self.x[:, each.x, None] * (weights @ each.phi)[:, None] for each in self.blocks)
        return np.hstack([each.reshape(len(weights), -1) for each in parts])


def slices(sizes: list[int]) -> list[slice]:
    """End to end."""
    return [slice(*each) for each in pairwise(accumulate(sizes, initial=0))]


def _predictors(model: Specification, tier: Tier, columns: list[int]) -> Floats:
    """(contexts, products of one feature of each of the `columns`)."""
    x = np.ones((len(tier.group), 1))
    for at in columns:
        own = model.columns[at].features(len(columns) + 1)[tier.given[:, at]]
        x = (x[:, :, None] * own[:, None]).reshape(len(x), -1)
    return x
