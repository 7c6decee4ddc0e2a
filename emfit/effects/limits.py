"""Intervals, from the variance that `std_error` reports. docs/methods/effects.md has the formulas.

One estimate gets `share_limits` or `amount_limits`. An effect compares two means, as `Pairs` does.
The rest carry the limits of such a comparison to a measure that is not quite one.
"""

import numpy as np

from ..arrays import Floats, only_where, positive, ratio
from ..counts import tuning
from ..counts.linearised import Linearised
from ..counts.pairs import Pairs, odds_ratio
from ..counts.quantity import Quantity, Scale
from ..counts.skewness import RecordKinds, skewed_limits
from ..counts.variance import NIL, Variance, critical_value, score_limits
from .layout import Layout, complete_variance


def share_limits(
    part: Linearised,
    layout: Layout,
    seen: Floats,
    quantity: Quantity,
    value: Floats,
    variance: Variance,
) -> tuple[Floats, Floats]:
    """For any quantity of the categories' shares, whose variance is at least that of complete data.

    A share or a risk gets Wilson's. A ratio, or a mean under a log link, gets limits that are
    symmetric in the log. Where some cell has few records, or few are `seen` in it in all the
    groups, both get those of `counts.skewness` instead.
    """
    scale, counts, table = quantity.scale, part.counts, part.table_for(quantity)
    records = positive(counts.by_group(counts.fitted))[:, None] / counts.linkages
    complete = complete_variance(layout, table, quantity.gradient(table)) / records
    multiple = np.broadcast_to(variance.multiple(part.confidence), value.shape)
    least = np.maximum(variance.total, complete)
    lower, upper = score_limits(scale, value, value, least, multiple)
    shown, filled = (layout.over_strata(x) * records for x in (seen, table[:, layout.shares]))
    # Gaps are filled by what all the groups show together.
    all_shown, all_filled = np.nansum([shown, filled], axis=1, keepdims=True)
    is_guessed, possible = all_shown < tuning.WELL_FILLED, layout.over_strata(layout.possible) > 0
    if (thin := ((is_guessed | (filled < tuning.WELL_FILLED)) & possible).any(1)).any():
        stands_for = np.where(is_guessed, (all_filled + 1) / (all_shown + 1), 1)[0]
        effect = Variance(complete, least, None).design_effect(counts.kish_effect[:, None])
        given = (each[thin] for each in (table, records, effect, multiple))
        lower[thin], upper[thin] = _thin_limits(layout, quantity, stands_for, *given)
        # Those run to an end of the range where only pseudo-records hold the estimate off it. But
        # here the other records and groups do, and the variance says how firmly.
        low, high = scale.interval(value, multiple * np.sqrt(least))
        lower = np.where((lower == scale.low) & (low > scale.low), low, lower)
        upper = np.where((upper == scale.high) & (high < scale.high), high, upper)
    known = ~np.isnan(variance.total)
    return only_where(known, np.minimum(lower, value)), only_where(known, np.maximum(upper, value))


def _thin_limits(
    layout: Layout,
    quantity: Quantity,
    stands_for: Floats,
    table: Floats,
    records: Floats,
    effect: Floats,
    multiple: Floats,
) -> tuple[Floats, Floats]:
    """Each slot is a kind of record. Gaps and any design multiply their variance by `effect`.

    A few records that happen to agree show too small an effect. So it is at least what follows from
    how many completed records each of theirs `stands_for`.
    """
    nearby, pseudo = layout.smoothed(table, records)
    slopes = quantity.gradient(nearby)[..., layout.shares].mT
    moves = (slopes - nearby[:, None, layout.shares] @ slopes) / records[:, None]
    kinds = RecordKinds(moves, np.maximum(table[:, layout.shares], 0) * records, pseudo)
    squares = (kinds.records + pseudo)[:, :, None] * moves**2
    own = squares.sum(1)
    effect = np.maximum(effect, ratio((stands_for[:, None] * squares).sum(1), own))
    return skewed_limits(
        kinds, quantity.scale, quantity.value(nearby), effect * own, effect, multiple
    )


def amount_limits(
    scale: Scale, value: Floats, error: Floats, skewness: Floats, df: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """Student's, in the log for an amount that cannot be negative.

    On the side of its skew it gains the term of Cornish and Fisher, skewness · (2 z² + 1) / 6.
    """
    student, normal = critical_value(confidence, df), critical_value(confidence)
    extra = skewness * (2 * normal**2 + 1) / 6
    lower, _ = scale.interval(value, (student + np.maximum(-extra, 0)) * error)
    _, upper = scale.interval(value, (student + np.maximum(extra, 0)) * error)
    return lower, upper


def conditional_limits(means: Pairs, value: Floats, error: Floats) -> Floats:
    """Of a regression's odds ratio, from those of the odds ratio of its two standardised means."""
    x, y = means.first.estimate, means.second.estimate
    with np.errstate(all="ignore"):
        marginal, limits = np.log(np.divide(*odds_ratio(x, y))), means.ratio_limits(odds_ratio)
        spread = means.error(1 / (x * (1 - x)), 1 / (y * (1 - y)))
        carried = _carried(marginal, spread, np.log(limits), np.log(value), error / value)
        return np.where(np.isnan(carried), limits, np.exp(carried))


def attributable_limits(means: Pairs, value: Floats, error: Floats, factor: Floats) -> Floats:
    """From those of the difference. If that never varies, they are its own times the `factor`."""
    limits, spread = means.difference_limits(), means.error()
    carried = _carried(means.gap, spread, limits, value, error)
    return np.where(spread**2 > NIL, carried, limits * factor)


def fraction_limits(means: Pairs, f: Floats, error: Floats, factor: Floats) -> Floats:
    """From those of the ratio R to the odds f / (1 − f), which for two levels are p (R − 1).

    If either mean is zero, they are those of the difference times the `factor`.
    """
    x, y = positive(means.first.estimate), positive(means.second.estimate)
    spread, limits = means.error(1 / y, x / y**2), means.ratio_limits()
    with np.errstate(all="ignore"):
        odds = _carried(x / y - 1, spread, limits - 1, f / (1 - f), error / (1 - f) ** 2)
        carried = 1 - 1 / np.maximum(1 + odds, 0)
    plain = np.minimum(means.difference_limits() * factor, 1)
    return np.where((spread > 0) & (f < 1), carried, plain)


def _carried(first: Floats, spread: Floats, limits: Floats, value: Floats, error: Floats) -> Floats:
    """The `limits` (2, ...) of the `first` measure, carried to another that is zero where it is.

    The curve from one to the other is the power law that passes through zero and through the two
    estimates, where its slope is the ratio of their standard errors, `error / spread`.
    """
    with np.errstate(all="ignore"):
        slope, share = error / spread, limits / first
        carried = value * np.sign(share) * np.abs(share) ** (slope * first / value)
        carried = np.where(np.abs(first) < 1e-6 * spread, limits * slope, carried)
    return only_where(np.isfinite(value + slope), carried)
