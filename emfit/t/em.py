"""Deterministic EM: its step, its start, and the steppers that speed and stop it in `emfit.loop`.

With r = ŷ − μ for a row whose gaps are at their centres,

    μ ← μ + Σ w r / Σ w,    Σ ← (Σ w (r − r̄)(r − r̄)ᵀ + Σ C) / n,

where r̄ is the change in μ. Each step returns the log-likelihood (groups,) at the parameters that it
was given, and the next parameters (groups, q).
"""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..loop import Step, iterate
from .blocks import Blocks
from .expectation import EStep
from .information import free_parameters, newton_step
from .parameters import Distribution, diagonal, unpack

# EM's own update of ν needs some ν² steps, so above this ν is found from the likelihood.
_CRAWLING_DF = 50.0
_THINNING = 24
# Newton's step costs a few passes at 10 variables, and hundreds at 100.
_PATIENCE, _MOST_FOR_NEWTON = 6, 50


def ecme_step(sample: Blocks, at: Distribution, estimate_df: bool) -> tuple[Floats, Floats]:
    """First ν climbs the likelihood. Dividing by Σ w in place of n is parameter expansion."""
    given = EStep.of(sample, at)
    df = given.tails.best_df(steps=1) if estimate_df else at.df
    total, shift, squares = given.moments(df)
    scatter = (squares + given.gap_scatter()) / total[:, None, None]
    return given.loglik, sample.pack(at.location + shift, scatter, df)


def em_step(sample: Blocks, at: Distribution, estimate_df: bool) -> tuple[Floats, Floats]:
    """The step of Liu and Rubin (1995), in which the weights and the next ν come from this ν."""
    given = EStep.of(sample, at)
    df = given.tails.em_df() if estimate_df else at.df
    crawling = estimate_df & (at.df > _CRAWLING_DF)
    if crawling.any():
        df = np.where(crawling, given.tails.best_df(), df)
    _, shift, squares = given.moments(np.where(crawling, df, at.df))
    scatter = (squares + given.gap_scatter()) / sample.n[:, None, None]
    return given.loglik, sample.pack(at.location + shift, scatter, df)


def robust_start(sample: Blocks, df: Floats) -> Floats:
    """Medians and quartiles, which are 0 and 1 in standardised units, and no correlation."""
    return sample.pack(np.zeros(1), np.eye(sample.variables), df)


def warm_start(sample: Blocks, start: Floats, estimate_df: bool) -> Floats:
    """For one large group, the fit of a thinned sample, which saves several passes over it all."""
    if len(sample.blocks) < 4:
        return start
    thinned = sample.thinned(_THINNING)
    if thinned.together.min() < 20 * sample.variables:
        return start
    stepper = Accelerated(thinned, estimate_df, tolerance=1)
    # Its maximum is several of its own standard errors from the one that is wanted.
    stepper.tolerance = 2 * np.sqrt(stepper.rows / thinned.n).item()
    run = iterate(stepper, start, max_iterations=20)
    return run.parameters if run.converged.all() else start


def textbook_start(sample: Blocks, df: Floats) -> Floats:
    """Each variable's observed mean and variance, and no correlation."""
    count = diagonal(sample.together)
    mean = sum(np.nansum(block.values, 2) for block in sample.blocks) / count
    square = sum(np.nansum(block.values**2, 2) for block in sample.blocks) / count
    return sample.pack(mean, (square - mean**2)[:, None] * np.eye(sample.variables), df)


class _Stepper:
    """Keeps the rows of the groups that are still active, and measures steps."""

    def __init__(self, sample: Blocks, estimate_df: bool, tolerance: float) -> None:
        self.sample, self.estimate_df, self.tolerance = sample, estimate_df, tolerance
        self.groups = np.arange(len(sample.n))

    def narrow(self, groups: Ints) -> Blocks:
        self.sample = self.sample.take(np.searchsorted(self.groups, groups))
        self.groups = groups
        return self.sample

    @property
    def rows(self) -> Floats:
        """Small groups are cheap, so they are fitted as closely as one of a million rows."""
        return np.where(self.sample.n < 10_000, 1e6, self.sample.n)

    def change(self, before: Floats, after: Floats) -> Floats:
        """`after` − `before`, with ν on the log scale."""
        change = after - before
        change[:, -1] = np.log(after[:, -1] / before[:, -1]) if self.estimate_df else 0
        return change

    def moved(self, parameters: Floats, change: Floats) -> Floats:
        """The inverse of `change`."""
        moved = parameters + change
        if self.estimate_df:
            moved[:, -1] = self.sample.within_limits(parameters[:, -1] * np.exp(change[:, -1]))
        return moved

    def length(self, change: Floats, at: Distribution) -> Floats:
        """The size of a change, in the standard errors that complete normal rows would give."""
        location, scatter, log_df = unpack(change)
        squares = ((at.root @ location[:, :, None]) ** 2).sum((1, 2))
        squares += ((at.root @ scatter @ at.root.mT) ** 2).sum((1, 2)) / 2
        # ν may have a huge standard error, so its relative change counts too.
        return np.sqrt(self.rows * squares + (30 * log_df) ** 2)

    def close(self, length: Floats, steps_left: Floats, at: Distribution) -> Bools:
        """Whether all the steps to come, of which the next has `length`, add up to little."""
        rounding = 1e-15 * self.sample.variables * np.sqrt(self.rows) / at.unexplained
        return (length * steps_left < self.tolerance) | (length < rounding)


class Textbook(_Stepper):
    """EM as Liu and Rubin (1995) give it."""

    def __init__(self, sample: Blocks, estimate_df: bool, tolerance: float) -> None:
        super().__init__(sample, estimate_df, tolerance)
        self.last_length = np.full(len(sample.n), np.nan)

    def __call__(self, parameters: Floats, groups: Ints, /) -> Step:
        at = Distribution.at(parameters)
        loglik, following = em_step(self.narrow(groups), at, self.estimate_df)
        length = self.length(self.change(parameters, following), at)
        # Steps shrink geometrically, so their rate tells how far there is still to go.
        steps_left = 1 / np.maximum(1 - length / self.last_length[groups], 0)
        self.last_length[groups] = length
        return Step(loglik, self.close(length, steps_left, at), following)


class Accelerated(_Stepper):
    """Parameter-expanded ECME inside SQUAREM (Varadhan and Roland, 2008): three passes a step.

    From EM's `first` change and the `second` difference of two, it leaps by 2 s first + s² second,
    where the stride s is the ratio of their lengths. A leap that loses likelihood is dropped.
    Where so much is missing that this still crawls, every other leap is Newton's instead.
    Without that, a whole run takes two thirds longer where a variable is seen in 1% of the rows.
    """

    def __init__(self, sample: Blocks, estimate_df: bool, tolerance: float) -> None:
        super().__init__(sample, estimate_df, tolerance)
        self.longest_allowed = np.full(len(sample.n), 4.0)
        # A stride is about 1 / (1 − EM's rate). A leap hides the slow direction, so remember it.
        self.longest_taken = np.ones(len(sample.n))
        self.damping = np.ones(len(sample.n))
        self.steps = 0
        self.last_leap: tuple[Floats, Floats, Floats] | None = None  # with its step's results

    def __call__(self, parameters: Floats, groups: Ints, /) -> Step:
        sample, at = self.narrow(groups), Distribution.at(parameters)
        if self.last_leap and np.array_equal(self.last_leap[0], parameters):
            _, loglik, once = self.last_leap
        else:
            loglik, once = ecme_step(sample, at, self.estimate_df)
        first = self.change(parameters, once)
        length = self.length(first, at)
        converged = self.close(length, self.longest_taken[groups], at)
        if (converged | np.isnan(loglik)).all():
            return Step(loglik, converged, once)

        loglik_once, twice = ecme_step(sample, Distribution.at(once), self.estimate_df)
        second = self.change(once, twice) - first
        stride = np.fmin(np.fmax(length / self.length(second, at), 1), self.longest_allowed[groups])
        move = 2 * stride[:, None] * first + stride[:, None] ** 2 * second
        newton_move = self._newton_move(at)
        newton = np.isfinite(newton_move.sum(1))
        if newton.any():
            move[newton] = newton_move[newton]
            stride[newton] = (self.length(move, at) / length)[newton]
        leap = self.moved(parameters, move)
        loglik_leap, landed = ecme_step(sample, Distribution.at(leap), self.estimate_df)
        gained = loglik_leap >= loglik_once - 1e-14 * np.abs(loglik_once)
        self._learn(stride, newton, gained)
        # A leap that is already close needs no further step, and so no further pass.
        self.last_leap, left = (leap, loglik_leap, landed), self.change(leap, landed)
        arrived = self.close(self.length(left, at), self.longest_taken[groups], at)
        # But a ν at its limit must be exactly there.
        arrived &= (left[:, -1] == 0) | sample.df_is_free(landed[:, -1])
        landed = np.where(arrived[:, None], leap, landed)
        unaccelerated = np.where(np.isnan(loglik_once)[:, None], once, twice)
        return Step(loglik, converged, np.where(gained[:, None], landed, unaccelerated))

    def _learn(self, stride: Floats, newton: Bools, gained: Bools) -> None:
        """Allow longer leaps after one that gained, and shorter ones after one that lost."""
        groups, allowed = self.groups, self.longest_allowed[self.groups]
        revised = np.where(gained, np.maximum(allowed, 4 * stride), np.maximum(stride / 2, 1))
        self.longest_allowed[groups] = np.where(newton, allowed, revised)
        damping = np.clip(self.damping[groups] * np.where(gained, 2, 0.25), 1e-3, 1)
        self.damping[groups[newton]] = damping[newton]
        self.longest_taken[groups] = np.maximum(self.longest_taken[groups], stride * gained)

    def _newton_move(self, at: Distribution) -> Floats:
        """In the terms of `change`. NaN where it is not Newton's turn, or there is no such step."""
        self.steps += 1
        free = free_parameters(self.sample, at.df, self.estimate_df)
        if (
            self.steps <= _PATIENCE
            or self.steps % 2 == 0
            or self.sample.variables > _MOST_FOR_NEWTON
        ):
            return np.full(free.shape, np.nan)
        move = newton_step(self.sample, at, free) * self.damping[self.groups, None]
        move[:, -1] /= at.df
        return move
