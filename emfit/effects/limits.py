"""Intervals under a completion: those of `counts.skewness`, with the pseudo-records in the table.

A few large outcomes can make most of a variance, which is then itself uncertain. So a quantity of
the outcome takes Student's quantile, on Satterthwaite's degrees of freedom.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats, only_where
from ..counts.coarsening import ratio
from ..counts.fitted import NIL, Variance
from ..counts.quantity import Quantity
from ..counts.skewness import Influence, lasting_share, skewed_reach
from .divided import Moves, over_records
from .layout import known_share
from .statistics import Median

if TYPE_CHECKING:
    from .completion import CompletionRun

# Over a step in θ this short, the division is as good as linear.
_STRAIGHT = 0.1


class Limits:
    def __init__(self, run: "CompletionRun") -> None:
        self.run, self.pseudo, own = run, run.pseudo_records, run.kinds.pseudo
        # Each kind's mean outcome. A pseudo-record has the median.
        self.y = np.ones_like(self.pseudo)
        if bins := run.layout.bins:
            self.y = ratio(run.sums[1], run.sums[0])
            self.y[:, own] = np.interp(bins.middle + 0.5, *bins.knots)
        self.sums, self.nearby, self.lasting = run.sums, run.divided, np.zeros_like(self.pseudo)
        if self.pseudo.any():
            added = np.array([self.pseudo * self.y**power for power in range(len(run.sums))])
            self.sums = run.sums + added
            self.nearby = run.divide_by(run.weights, self.sums)
            scores, inverse = run.linearised.scores, run.linearised.inverse
            leverage = self.pseudo[:, own] * np.vecdot(scores[:, own] @ inverse, scores[:, own])
            # Under few parameters no cell draws incomplete records to itself.
            self.lasting[:, own] = np.where(
                run.smooth, 1, lasting_share(self.pseudo[:, own] / run.counts.linkages, leverage)
            )

    def of(self, quantity: Quantity, value: Floats, variance: Variance) -> tuple[Floats, Floats]:
        run, share = self.run, known_share(quantity, self.run.table)
        multiple = np.broadcast_to(variance.multiple(run.confidence), value.shape)
        # The records whose outcomes are averaged. One of them gives no interval.
        records = None
        if share is not None:
            records = share * run.sums[0].sum(1, keepdims=True) / run.counts.linkages
            multiple = np.maximum(multiple, self._student(only_where(records > 1.5, records - 1)))
        if isinstance(quantity, Median):
            return self._of_median(quantity, multiple)
        centre, scale = quantity.value(self.nearby.table), quantity.scale
        stretch = scale.derivative(centre)
        stretch = np.nan_to_num(stretch, posinf=0, neginf=0)
        slopes = np.nan_to_num(run.gradient(quantity, self.nearby.table))
        effect, (below, above) = self._design_effect(variance), np.empty((2, *value.shape))
        for batch in run.batches(slopes):
            whole = run.moves(self.nearby, slopes[:, :, batch]).times(stretch[:, batch])
            moves, own = self._influence(whole)
            reach = multiple[:, batch]
            if records is not None:
                # Outcomes that are all alike say nothing of how far the next could differ.
                fourth = over_records(run.sums[0], (moves * moves) ** 2) * run.counts.linkages
                df = only_where(own > NIL, np.maximum(ratio(2 * own**2, fourth + NIL**2), 2))
                reach = np.maximum(reach, self._student(df))
            below[:, batch], above[:, batch] = skewed_reach(
                Influence(moves, run.sums[0], self.pseudo, self.lasting),
                scale,
                own * effect[:, batch],
                effect[:, batch],
                reach,
            )
            if records is not None:
                errors = multiple[:, batch] * np.sqrt(effect[:, batch])
                for side, sign in ((below, -1), (above, 1)):
                    # The records' skew can shorten a side, but not to less than θ's own error.
                    straight = np.maximum(side[:, batch] ** 2, errors**2 * whole.of_fit)
                    bend = self._bend(quantity, batch, whole, sign * errors)
                    side[:, batch] = np.sqrt(straight + bend)
        with np.errstate(invalid="ignore"):
            lower, upper = (scale.inverse(scale.link(centre) + each) for each in (-below, above))
        return np.minimum(lower, value), np.maximum(upper, value)

    def _of_median(self, quantity: Median, multiple: Floats) -> tuple[Floats, Floats]:
        run = self.run
        slopes = np.nan_to_num(run.slopes(quantity.below))
        parts = (run.moves(run.divided, slopes[:, :, at]) for at in run.batches(slopes))
        own = np.hstack([self._influence(each)[1] for each in parts])
        reach = multiple * np.sqrt(own * self._design_effect(run.variance(quantity.below)))
        lower, upper = (quantity.quantile(run.table, 0.5 + each) for each in (-reach, reach))
        return only_where(~np.isnan(reach), lower), only_where(~np.isnan(reach), upper)

    def _influence(self, moves: Moves) -> tuple[Floats, Floats]:
        """Each kind's, and the variance in a simple random sample.

        Records that θ fits closely understate its error, so that counts for at least what the
        information says.
        """
        at_mean = moves.at(self.y)
        seen = over_records(self.run.division.n, moves.through_fit**2)
        own = moves.variance(self.run.sums) + over_records(self.pseudo, at_mean**2)
        return at_mean, own + np.maximum(moves.of_fit - seen, moves.prior)

    def _bend(self, quantity: Quantity, batch: slice, moves: Moves, errors: Floats) -> Floats:
        """What the squared reach gains if θ is really moved by so many `errors`, (groups, Q).

        The largest outcomes may all go to one cell at the fitted θ, and then have no slope in it.
        """
        run, link, linear = self.run, quantity.scale.link, errors**2 * moves.of_fit
        steps = (
            moves.response * np.nan_to_num(ratio(errors, np.sqrt(np.abs(moves.of_fit))))[:, None]
        )
        centre, gains = link(quantity.value(self.nearby.table))[:, batch], np.zeros_like(linear)
        for at in np.flatnonzero(np.abs(steps).max((0, 1)) > _STRAIGHT):
            theta = run.theta + steps[:, :, at] * (moves.of_fit[:, at, None] > NIL)
            table = run.divide_by(run.weights_at(theta), self.sums).table
            with np.errstate(invalid="ignore"):
                moved = link(quantity.value(table))[:, batch][:, at] - centre[:, at]
                gains[:, at] = np.fmax(moved**2 - linear[:, at], 0)
        return gains

    def _student(self, df: Floats) -> Floats:
        return np.asarray(Variance(df, df, df).multiple(self.run.confidence))

    def _design_effect(self, variance: Variance) -> Floats:
        """For what has no variance of its own, it is that of copying the records."""
        counts, measured = self.run.counts, variance.model > NIL
        copies = np.full(measured.shape, float(counts.linkages))
        if counts.design is not None:
            copies = only_where(self.run.sampling.df[:, None] > 0, copies)
        return np.divide(variance.total, variance.model, out=copies, where=measured)
