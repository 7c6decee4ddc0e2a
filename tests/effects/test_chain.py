"""The chain of logits, against a general optimiser and against numerical derivatives."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from emfit import Effect, InputError, pool
from emfit.counts.contrasts import Compared
from emfit.counts.overall import Together
from emfit.counts.quantity import Cells, Total
from emfit.counts.sums import OutcomeSums
from emfit.crosstab import Tilt
from emfit.effects import tuning
from emfit.effects.completion import Completion
from emfit.effects.fitted import FittedChain
from emfit.effects.measures import measures
from emfit.effects.specification import AskedIf
from emfit.effects.statistics import outcome_statistics
from support.records import fit_records, lose
from support.riders import riders

DEATH, COST = Effect(0, 0, (1, 1), [2, 3]), Effect(0, 0, None, [2])


def test_the_maximum_is_that_of_a_general_optimiser():
    """An auxiliary a, and then x given a, in two groups. Each level is coded ±½."""
    random = np.random.default_rng(0)
    group, a = random.integers(2, size=(2, 400))
    x = 1 * (random.random(400) < expit(a + group - 1))
    a, x = lose(random, a, 0.2), lose(random, x, 0.3 + 0.2 * a)

    def chances(theta):
        """(records, a, x)."""
        first, second = theta[0] + theta[3:5][group], theta[1] + theta[5:7][group]
        joint = np.empty((400, 2, 2))
        for i, j in product((0, 1), repeat=2):
            given = second + theta[2] * (i - 0.5)
            joint[:, i, j] = np.exp(log_expit((2 * i - 1) * first) + log_expit((2 * j - 1) * given))
            joint[:, i, j] *= (a != 1 - i) & (x != 1 - j)
        return joint

    errors = np.array([tuning.INTERCEPT] * 2 + [tuning.SLOPE] + [tuning.OWN_INTERCEPT] * 4)

    def loss(theta):
        return ((theta / errors) ** 2).sum() / 2 - np.log(chances(theta).sum((1, 2))).sum()

    joint = chances(minimize(loss, np.zeros(7), tol=1e-8).x)
    exposed = joint[:, :, 1].sum(1) / joint.sum((1, 2))
    fit = fit_records([x], categories=[a], group=group)
    assert_allclose(fit.table[:, 1], np.bincount(group, exposed) / np.bincount(group), rtol=1e-5)
    assert_allclose(fit.outcome.loglik.sum(), np.log(joint.sum((1, 2))).sum(), rtol=1e-6)
    row, cell, chance = fit.fitted.cell_probabilities(np.arange(400))
    assert_allclose(np.bincount(row, chance * cell), exposed, atol=1e-5)


def records(n, groups, gaps_in_numbers):
    random = np.random.default_rng(1)
    full = riders(random, n)
    score = random.integers(1, 6, n) + 1.0 * full.died
    table = [lose(random, full.exposed, 0.3), lose(random, full.died, 0.1)]
    given = {
        "outcome": lose(random, full.charges, gaps_in_numbers),
        "categories": [lose(random, full.old, 0.15)],
        "numbers": [lose(random, score, gaps_in_numbers)],
    }
    return table, given | {"effects": [DEATH, COST], "group": np.arange(n) % groups}


def quantities(fitted):
    return [
        Cells(),
        measures(fitted.layout_of(DEATH), DEATH)["odds_ratio"].measure,
        measures(fitted.layout_of(COST), COST)["mean_difference"].measure,
        outcome_statistics(fitted, [0])["mean"],
        outcome_statistics(fitted, [0])["total"],
        outcome_statistics(fitted, [0], 3)["mean"],
    ]


def reweighted(fitted, factor):
    """Fitted again with each record counted `factor` times, in the same bins."""
    old, counts = fitted.completion, fitted.completion.counts

    def times(y):
        return OutcomeSums(y.band, y.total * factor, y.squares * factor)

    def moved(column):
        if not column.bins:
            return column
        sums = (np.bincount(column.code, x * factor) for x in (column.sums.total, counts.weight))
        means = np.divide(*(each[: column.levels] for each in sums))
        return replace(column, sums=times(column.sums), bins=replace(column.bins, means=means))

    model = replace(old.model, columns=[moved(each) for each in old.model.columns])
    if counts.design:
        counts = replace(counts, design=replace(counts.design, weight=counts.weight * factor))
    else:
        counts = replace(counts, n=counts.n * factor)
    completion = Completion.fit(model, replace(counts, outcome=times(counts.outcome)))
    return FittedChain(replace(completion, tilt=old.tilt, odds=old.odds), 0.95)


def rows_of(fitted):
    return [fitted.whole, fitted.summed(np.zeros(fitted.counts.groups, int))]


def derivatives(fitted, unit):
    """For each quantity, by the weight of each unit: (units, the groups and then all, Q)."""
    asked = quantities(fitted)

    def values(factor):
        parts = rows_of(reweighted(fitted, factor))
        return [
            np.vstack(
                [
                    each.value(part.table_for(each))
                    * (part.counts.size[:, None] if isinstance(each, Total) else 1)
                    for part in parts
                ]
            )
            for each in asked
        ]

    moved = [[values(1 + step * (unit == at)) for step in (0.01, -0.01)] for at in np.unique(unit)]
    slopes = [[(up - down) / 0.02 for up, down in zip(*each, strict=True)] for each in moved]
    return zip(asked, map(np.array, zip(*slopes, strict=True)), strict=True)


def sampling_variance(part, quantity):
    """Less what the priors leave."""
    size = part.counts.size[:, None] if isinstance(quantity, Total) else 1
    return part.variance(quantity).total - part.spread(quantity).prior * size**2


@pytest.mark.parametrize("odds", [1, 3])
def test_a_records_influence_is_the_derivative_by_its_weight(odds):
    table, given = records(300, 1, 0.2)
    fitted = replace(fit_records(table, **given).fitted, tilt=Tilt(0, 1, [], {1: 0})).tilted(odds)
    unit, counts = np.minimum(np.arange(300), 8), fitted.counts
    for quantity, slopes in derivatives(fitted, unit):
        if not isinstance(quantity, Total):
            a, b = np.split(fitted.whole.record_influence(quantity)[0], 2)
            z = a[counts.pattern] + b[counts.pattern] * counts.outcome.total[:, None]
            assert_allclose(z[:8], slopes[:8, 0], atol=2e-3 * np.abs(z).max())


@pytest.mark.slow
def test_groups_that_share_slopes_and_sampling_units_have_the_jackknifes_covariance():
    table, given = records(600, 3, 0)
    random = np.random.default_rng(2)
    unit, weight = random.integers(10, size=600), random.gamma(4, 1 + given["group"])
    fitted = fit_records(table, **given, weight=weight, unit=unit).fitted
    together = Together(fitted, np.zeros(3, int))
    for quantity, slopes in derivatives(fitted, unit):
        variance = np.vstack([sampling_variance(part, quantity) for part in rows_of(fitted)])
        assert_allclose(variance, 10 * slopes.var(0, ddof=1), rtol=2e-3)
        compared = Compared(fitted, quantity, fitted.estimate(quantity)[0])
        pairs = compared.pairs(np.array([1, 2, 0]))
        whole = compared.against(together, together.estimate(quantity)[0])
        centred = slopes - slopes.mean(0)
        for found, others in ((pairs, [1, 2, 0]), (whole, [3, 3, 3])):
            covariance = found.correlation * found.first.std_error * found.second.std_error
            expected = 10 / 9 * (centred[:, :3] * centred[:, others]).sum(0)
            assert_allclose(covariance, expected, atol=2e-3 * variance.max())


@pytest.mark.slow
def test_in_a_simple_sample_the_variance_is_the_sum_of_every_records_squared_derivative():
    table, given = records(60, 2, 0)
    fitted = fit_records(table, **given).fitted
    for quantity, slopes in derivatives(fitted, np.arange(60)):
        if not isinstance(quantity, Total):
            variance = np.vstack([sampling_variance(part, quantity) for part in rows_of(fitted)])
            finite = np.isfinite(slopes).all(0)
            assert finite[-1].all()
            assert_allclose(variance[finite], (slopes**2).sum(0)[finite], rtol=5e-3)


def test_a_skipped_question_has_no_answer_even_where_its_condition_is_unknown():
    random = np.random.default_rng(3)
    smokes = 1 * (random.random(4000) < 0.3)
    brand, amount = smokes * random.integers(1, 3, 4000), smokes * random.lognormal(2, 1, 4000)
    seen = lose(random, smokes, 0.2)
    table = [seen, np.where(seen == 0, 0, lose(random, brand, 0.3))]
    given = np.where(seen == 0, 0, lose(random, amount, 0.3))
    # The gaps in the answers follow those in the condition, so these must not tell it.
    table[1][seen < 0], given[seen < 0] = -1, np.nan
    fit = fit_records(table, given, asked_if=[AskedIf(1, 0, [1], 0), AskedIf(2, 0, [1])])
    assert (fit.table[0][[0, 0, 1], [1, 2, 0]] == 0).all()
    assert (fit.cells.ci_upper.reshape(2, 3)[[0, 0, 1], [1, 2, 0]] == 0).all()
    assert_allclose(fit.table[0].sum(1)[1], smokes.mean(), atol=0.01)
    means = fit.outcome_statistics(0)["mean"].estimate[0]
    assert_allclose(means, [0, amount[smokes == 1].mean()], rtol=0.06)
    assert list(fit.outcome.status) == ["ok"]
    with pytest.raises(InputError, match="v0 and v1"):
        fit_records([smokes, 1 + 0 * brand], amount, asked_if=[AskedIf(1, 0, [1], 0)])


def test_terms_that_chain_three_variables_hold_in_any_order():
    """A and C are independent given B, and never seen together."""
    random = np.random.default_rng(4)
    b = random.integers(2, size=20_000)
    a, c = (b ^ (random.random(20_000) < 0.1) for _ in "ac")
    half, y = np.arange(20_000) % 2, random.lognormal(size=20_000)
    table = [b, np.where(half, a, -1), np.where(half, -1, c)]
    found = fit_records(table, y, terms=[[0, 1], [0, 2]])
    assert_allclose(found.table[0].ravel(), np.bincount(4 * b + 2 * a + c) / 20_000, atol=0.005)
    assert list(fit_records(table, y).outcome.status) == ["unidentified"]


def test_copies_carry_the_variance_between_linkages():
    """The linkages disagree on the known exposures, so each copy's fit must wander with them."""
    random, linkage = np.random.default_rng(5), np.arange(10_000) // 2000
    x = 1 * (random.random(10_000) < 0.3 + 0.05 * linkage)
    seen = lose(random, x, 0.8)
    fit = fit_records([seen], random.lognormal(size=10_000), linkage=linkage)
    drawn = fit.fitted.draw_copies(np.flatnonzero(seen < 0), 200, np.random.default_rng)
    assert_allclose(drawn.mean(1).std(), fit.cells.std_error[0, 1], rtol=0.15)


def test_pooled_copies_have_the_error_of_a_groups_share():
    table, given = records(1500, 3, 0.1)
    fit = fit_records(table, **given)
    exposed = fit.fitted.draw_copies(np.arange(0, 1500, 3), 150, np.random.default_rng) == 2
    shares = exposed.mean(1)
    pooled = pool(shares, std_errors=np.sqrt(shares * (1 - shares) / 500))
    assert_allclose(pooled.estimate, fit.cells.estimate[0, 2], atol=0.005)
    assert_allclose(pooled.std_error, fit.cells.std_error[0, 2], rtol=0.1)


def test_too_many_ways_to_fill_the_gaps_are_refused_before_any_fit():
    random = np.random.default_rng(6)
    columns = [lose(random, random.integers(30, size=200), 0.5) for _ in range(6)]
    with pytest.raises(InputError, match=r"can be filled in [\d,]+ ways, and the limit"):
        fit_records(columns[:1], categories=columns[1:])
