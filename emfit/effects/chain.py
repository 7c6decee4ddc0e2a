"""A chain of logits, fitted to patterns with gaps: Ibrahim's (1990) method of weights.

    log-likelihood = Σ_patterns n log Σ_completions Π_columns p(level | the columns before)

A pattern's score is the mean of its completions' scores. The observed information is that of
complete records, less the variance of the score within each pattern (Louis, 1982). A group's
coefficients are the shared ones plus, for some, its own departure. All have normal priors.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from ..arrays import Floats, Ints, ratio
from ..checks import check_limit
from ..counts.linear import invert_lower
from ..grouping import ByGroup, totals
from ..loop import Progress
from .logit import MultinomialLogit, blocks_of, slices
from .specification import Specification
from .tree import Tier, Tree

MAX_PARAMETERS = 3_000
MAX_INFORMATION = 60_000_000
MAX_SCORES = 100_000_000
MAX_ITERATIONS = 200
# Newton's steps end when one would gain less log-likelihood than this.
_GAIN = 1e-12
_STEPS_FOR_EACH_INFORMATION = 8


@dataclass(frozen=True)
class Coefficients:
    """A vector in two parts."""

    shared: Floats  # (parameters, ...), or with a leading axis of groups
    own: Floats  # (groups, own parameters, ...)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.shared + other.shared, self.own + other.own)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.shared - other.shared, self.own - other.own)

    def __mul__(self, other: Self | float) -> Self:
        if isinstance(other, Coefficients):
            return type(self)(self.shared * other.shared, self.own * other.own)
        return type(self)(self.shared * other, self.own * other)

    def __matmul__(self, other: Self) -> float:
        return float(np.vdot(self.shared, other.shared) + np.vdot(self.own, other.own))


class LogitChain:
    def __init__(self, model: Specification, tree: Tree, n: Floats, linkages: int) -> None:
        """`n` (patterns,) are stacked over the `linkages`, so the priors count that many times."""
        self.tree, self.n = tree, n
        # Until the first gap, the columns' logits would not change any record's completions.
        whole = [len(tier.pattern) == len(n) for tier in tree.tiers]
        self.tiers = tree.tiers[(*whole, False).index(False) :]
        modelled = [tier for tier in self.tiers if model.columns[tier.column].levels > 1]
        _check_size(model, tree, modelled)
        self.links = {tier.column: MultinomialLogit(model, tier, tree.groups) for tier in modelled}
        priors = [link.priors for link in self.links.values()]
        self.parameters = dict(zip(self.links, slices(list(map(len, priors))), strict=True))
        shared, own = np.concatenate([np.empty((0, 2)), *priors]).T
        self.own = np.flatnonzero(own)
        self.precision = Coefficients(linkages / shared**2, linkages / own[self.own] ** 2)

    def by_group(self, coefficients: Coefficients) -> Floats:
        """Each group's whole coefficients, (groups, parameters, ...)."""
        shared, own = coefficients.shared, coefficients.own
        theta = shared + np.zeros((len(own), len(self.precision.shared), *own.shape[2:]))
        theta[:, self.own] += own
        return theta

    def start(self) -> Coefficients:
        """No slopes, and the intercepts of the records whose level is known."""
        shared = np.zeros(len(self.precision.shared))
        for column, link in self.links.items():
            tier = link.tier
            level = tier.level[tier.node]
            lowest, highest = (
                extreme.reduceat(level, np.flatnonzero(np.diff(tier.pattern, prepend=-1)))
                for extreme in (np.minimum, np.maximum)
            )
            known = (lowest == highest) & (lowest >= 0)
            seen = np.bincount(lowest[known], np.abs(self.n[known]), link.levels)
            first = self.parameters[column].start
            shared[first : first + link.levels - 1] = 2 * np.log(seen + 0.5) @ link.blocks[0].phi
        return Coefficients(shared, np.zeros((self.tree.groups, len(self.own))))

    def maximise(
        self,
        start: Coefficients,
        factors: Floats | float = 1.0,
        steps: int = MAX_ITERATIONS,
        progress: Progress | None = None,
    ) -> tuple["ChainPoint", int, bool]:
        """The maximum, the steps taken and whether they ended. See `ChainPoint` for the `factors`.

        The information costs far more than a gradient, so it is worked out only now and then. In
        between, the steps so far correct it, as in the method of Broyden, Fletcher, Goldfarb and
        Shanno.
        """
        point = ChainPoint(self, start, factors)
        history: list[tuple[Coefficients, Coefficients]]
        for step in range(steps):
            if progress:
                progress(step + 1, 0)
            if step % _STEPS_FOR_EACH_INFORMATION == 0:
                information, history = Information.of(point, exact=step > 0), []
            change = _corrected_step(information, history, point.gradient)
            if (gain := change @ point.gradient) < _GAIN:
                return point, step, True
            last, point = point, point.uphill(change, gain)
            moved, fall = point.coefficients - last.coefficients, last.gradient - point.gradient
            if moved @ fall > 0:
                history.append((moved, fall))
        return point, steps, False


class ChainPoint:
    """The chain at some coefficients. Each completion's chance is multiplied by its `factors`."""

    def __init__(
        self, chain: LogitChain, coefficients: Coefficients, factors: Floats | float = 1.0
    ) -> None:
        self.chain, self.coefficients, self.factors = chain, coefficients, factors
        tree, theta = chain.tree, chain.by_group(coefficients)
        self.p: dict[int, Floats] = {}  # for each link, (contexts, levels)
        log_p = np.zeros(len(chain.tiers[0].group if chain.tiers else tree.group))
        for tier in chain.tiers:
            log_p = log_p[tier.context]
            if link := chain.links.get(tier.column):
                own = link.log_probabilities(theta[:, chain.parameters[tier.column]])
                self.p[tier.column] = np.exp(own)
                log_p += link.at_nodes(own)
        chance = np.exp(log_p)[tree.cell] * factors
        q = totals(tree.pattern, chance)
        self.posterior = ratio(chance, q[tree.pattern])  # of each completion
        self.loglik = chain.n * np.log(q + 1e-300)  # of each pattern
        self.objective = self.loglik.sum() - coefficients @ (coefficients * chain.precision) / 2

    @cached_property
    def gradient(self) -> Coefficients:
        chain = self.chain
        scores = self.score_totals(self._divided(chain.n)[:, None])[:, :, 0]
        return (
            Coefficients(scores.sum(0), scores[:, chain.own]) - self.coefficients * chain.precision
        )

    def uphill(self, change: Coefficients, gain: float) -> "ChainPoint":
        """The step is halved until it gains. A tiny gain would be lost in rounding error."""
        for length in 0.5 ** np.arange(30):
            point = ChainPoint(self.chain, self.coefficients + change * length, self.factors)
            if point.objective > self.objective or gain < 1e-4:
                break
        return point

    def score_totals(self, weights: Floats) -> Floats:
        """Σ weights · score over each group's cells: (cells, Q) to (groups, parameters, Q)."""
        chain = self.chain
        result = np.empty((chain.tree.groups, len(chain.precision.shared), weights.shape[1]))
        for tier in reversed(chain.tiers):
            if link := chain.links.get(at := tier.column):
                result[:, chain.parameters[at]] = link.score_totals(self.p[at], weights)
            if tier is not chain.tiers[0]:
                weights = tier.summed(weights)
        return result

    def scores_times(self, directions: Floats) -> Floats:
        """Each cell's score times its group's `directions` (groups, parameters, Q): (cells, Q)."""
        chain = self.chain
        roots = chain.tiers[0].group if chain.tiers else chain.tree.group
        total = np.zeros((len(roots), directions.shape[2]))
        for tier in chain.tiers:
            total = total.take(tier.context, axis=0)
            if link := chain.links.get(at := tier.column):
                total += link.scores_times(self.p[at], directions[:, chain.parameters[at]])
        return total

    def information(self, observed: bool) -> Floats:
        """(groups, parameters, parameters): that of complete records, or else the `observed`."""
        chain, tree, size = self.chain, self.chain.tree, len(self.chain.precision.shared)
        result = np.zeros((tree.groups, size, size))
        # Each node's records: all of them, and those that were divided.
        records, divided = self._divided(chain.n), self._divided(chain.n * tree.has_gaps * observed)
        # For each node, the scores of the later links, summed over its divided records.
        later = np.empty((len(records), 0))
        for tier in reversed(chain.tiers):
            below = later
            later = tier.summed(below)
            if link := chain.links.get(tier.column):
                own, p = chain.parameters[tier.column], self.p[tier.column]
                expected = p * link.by_level(records).sum(1, keepdims=True)
                result[:, own, own] = link.score_squares(p, expected - link.by_level(divided))
                if observed and below.size:
                    result[:, own, own.stop :] = -link.score_totals(p, below)
                    result[:, own.stop :, own] = result[:, own, own.stop :].mT
                if observed:
                    later = np.hstack([link.context_scores(p, link.by_level(divided)), later])
            records, divided = tier.summed(records), tier.summed(divided)
        if observed and size:
            # A matrix times its own transpose takes half the time. A few weights may be negative.
            for sign in (1, -1) if (chain.n < 0).any() else (1,):
                gaps = np.flatnonzero(tree.has_gaps & (np.sign(chain.n) == sign))
                scores = self._scores(gaps) * np.sqrt(np.abs(chain.n[gaps, None]))
                result += sign * ByGroup(tree.pattern_group[gaps], tree.groups).products(
                    scores, scores
                )
        return result

    def _divided(self, n: Floats) -> Floats:
        tree = self.chain.tree
        return totals(tree.cell, self.posterior * n[tree.pattern], len(tree.group))

    def _scores(self, patterns: Ints) -> Floats:
        """(patterns, parameters)."""
        chain, chance = self.chain, self.posterior
        scores = np.empty((len(patterns), len(chain.precision.shared)))
        for tier, before in zip(chain.tiers[::-1], [*chain.tiers[-2::-1], None], strict=True):
            if link := chain.links.get(at := tier.column):
                chances = tier.matrix(chance)[patterns]
                scores[:, chain.parameters[at]] = link.mean_scores(self.p[at], chances)
            if before:
                chance = totals(tier.stem, chance, len(before.node))
        return scores


@dataclass(frozen=True)
class Information:
    """Inverted by blocks, since groups meet only in the shared coefficients.

    With A a group's own block and C its block with the shared ones, `follows` is A⁻¹ C: how far its
    own coefficients fall when the shared ones rise.
    """

    own_inverse: Floats  # (groups, own, own)
    follows: Floats  # (groups, own, parameters)
    shared_inverse: Floats  # (parameters, parameters), of the shared block less Σ Cᵀ A⁻¹ C

    @classmethod
    def of(cls, point: ChainPoint, exact: bool = True) -> Self:
        """Away from the maximum it may not be positive. Then less is taken off for the gaps."""
        chain = point.chain
        if not exact:
            return cls._inverted(chain, point.information(observed=False))
        observed = point.information(observed=True)
        try:
            return cls._inverted(chain, observed)
        except np.linalg.LinAlgError:
            complete = point.information(observed=False)
        for lost in (0.99, 0.9, 0.7):
            try:
                return cls._inverted(chain, lost * observed + (1 - lost) * complete)
            except np.linalg.LinAlgError:
                continue
        return cls._inverted(chain, complete)

    def solve(self, gradient: Coefficients) -> Coefficients:
        """The inverse times the `gradient`, which is Newton's step."""
        shared = gradient.shared - np.einsum("gop,go->p", self.follows, gradient.own)
        shared = self.shared_inverse @ shared
        own = np.einsum("gij,gj->gi", self.own_inverse, gradient.own) - self.follows @ shared
        return Coefficients(shared, own)

    @classmethod
    def _inverted(cls, chain: LogitChain, by_group: Floats) -> Self:
        cross = by_group[:, chain.own]
        own_inverse = _positive_inverse(cross[:, :, chain.own] + np.diag(chain.precision.own))
        follows = own_inverse @ cross
        shared = by_group.sum(0) + np.diag(chain.precision.shared)
        shared -= np.tensordot(cross, follows, ([0, 1], [0, 1]))
        return cls(own_inverse, follows, _positive_inverse(shared[None])[0])


def _corrected_step(
    information: Information,
    history: list[tuple[Coefficients, Coefficients]],
    gradient: Coefficients,
) -> Coefficients:
    """`history` has each earlier step with the fall in the gradient along it."""
    if not history:
        return information.solve(gradient)
    moved, fall = history[-1]
    along = (moved @ gradient) / (moved @ fall)
    step = _corrected_step(information, history[:-1], gradient - fall * along)
    return step + moved * (along - (fall @ step) / (moved @ fall))


def _positive_inverse(matrix: Floats) -> Floats:
    """Raises LinAlgError unless it is positive definite."""
    root = invert_lower(np.linalg.cholesky(matrix).astype(float, copy=False))
    return root.mT @ root


def _check_size(model: Specification, tree: Tree, tiers: list[Tier]) -> None:
    """The largest arrays have a link's predictors and later scores for each context and level."""
    parameters = largest = 0
    for tier in reversed(tiers):
        blocks = [
            (phi.shape[1], sum(_predictors(model, others) for others, _ in terms))
            for phi, terms in blocks_of(model, tier.column, tree.groups)
        ]
        width = parameters + sum(predictors for _, predictors in blocks)
        largest = max(largest, len(tier.group) * model.columns[tier.column].levels * width)
        parameters += sum(map(prod, blocks))
    largest = max(largest, int(tree.has_gaps.sum()) * parameters)
    remedy = "Use fewer columns or groups, or merge levels."
    for size, limit, what in (
        (parameters, MAX_PARAMETERS, "The model that fills the gaps has {} parameters"),
        (
            tree.groups * parameters**2,
            MAX_INFORMATION,
            "The groups times the squared parameters are {}",
        ),
        (largest, MAX_SCORES, "Filling the gaps would take {} numbers at once"),
    ):
        check_limit(size, limit, what, remedy)


def _predictors(model: Specification, columns: list[int]) -> int:
    return prod(model.columns[at].features(len(columns) + 1).shape[1] for at in columns)
