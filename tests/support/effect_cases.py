"""Six synthetic cases that a model with too few terms, or too many, gets wrong.

Each draws `n` records and gives an estimate. tests/effects/README.md has the figures.
"""

from functools import cache

import numpy as np
from scipy.special import expit

from emfit import Effect
from emfit.counts.overall import Together
from emfit.crosstab import Margin
from emfit.effects.estimating import estimate_effects
from emfit.results import Estimates
from support.records import fit_records, lose

STAY = Effect(0, 0)


def draw(random, chance):
    return 1 * (random.random(len(chance)) < chance)


def stays(random, unbelted, shift=0.0):
    """Most are zero, and the rest are whole days."""
    admitted = draw(random, expit(-0.9 + 0.8 * unbelted + shift))
    return admitted * np.ceil(random.lognormal(0.9 + 0.5 * unbelted, 1))


def gaps_in_the_outcome(random, n, gaps=1):
    """They depend on the recorded belt. The estimate is the unbelted share."""
    unbelted = draw(random, np.full(n, 0.31))
    seen = lose(random, unbelted, 0.4 * gaps)
    stay = lose(random, stays(random, unbelted), np.array([0.1, 0.5, 0.2])[seen] * gaps)
    return fit_records([seen], stay).cells[:, 1]


def an_effect_that_differs(random, n, gaps=1):
    """The odds ratio is 0.3 among the young and 1 among the old, who have most of the gaps."""
    others = 1 * (random.random((n, 6)) < [0.5, 0.4, 0.3, 0.2, 0.2, 0.1])
    old, belted = others[:, 0], draw(random, expit(0.8 - others @ np.full(6, 0.2)))
    died = draw(random, expit(-1.7 + np.log(0.3) * belted * (1 - old) + others @ np.full(6, 0.2)))
    effect, seen = (
        Effect(0, 0, (1, 1), range(2, 8)),
        lose(random, belted, (0.15 + 0.4 * old) * gaps),
    )
    fit = fit_records([seen, died], categories=others.T, effects=[effect])
    return fit.effects(effect).find("odds_ratio", adjusted=True)[:, 0]


def many_small_groups(random, n, gaps=1):
    """Groups of 30, whose belts' gaps depend on the stay. The estimate is that of all together."""
    group = np.arange(n) // 30
    use, severity = random.normal(0, 0.4, (2, group.max() + 1))[:, group]
    unbelted = draw(random, expit(-0.8 + use))
    stay = stays(random, unbelted, severity)
    seen = lose(random, unbelted, np.where(stay > 0, 0.45 + 0.25 * (stay > 3), 0.2) * gaps)
    fit = fit_records([seen], stay, group=group * gaps, effects=[STAY])
    owner = np.zeros(fit.fitted.counts.groups, int)
    found = estimate_effects(fit.fitted_for([STAY]), [STAY], lambda x: Together(x, owner))
    return found.find("mean_ratio")[:, 0]


def a_long_tail(random, n, gaps=1):
    """The exposed are ever commoner among the very highest charges, where few are known."""
    exposed, old = 1 * (random.random((2, n)) < 0.4)
    severe = draw(random, 0.03 + 0.06 * exposed)
    charges = random.lognormal(9 + 0.2 * exposed + 0.3 * old + 1.8 * severe, 0.8)
    seen = lose(random, exposed, expit(np.clip(np.log(charges) - 9.8, -2, 1)) * gaps)
    effect = Effect(0, 0, None, [1])
    fit = fit_records([seen, old], charges, effects=[effect])
    return fit.effects(effect).find("mean_difference", adjusted=True)[:, 0]


def a_numeric_confounder(random, n, gaps=1):
    """The exposure has no effect on death, but its chance rises with the injury score."""
    score = np.minimum(np.ceil(random.lognormal(1.5, 1, n)), 75)
    exposed = draw(random, expit(-1.5 + 0.07 * score))
    died = draw(random, expit(-4.5 + 0.12 * score))
    effect, seen = Effect(0, 0, (1, 1), [2]), lose(random, exposed, (0.2 + 0.2 * died) * gaps)
    fit = fit_records([seen, died], numbers=[lose(random, score, 0.1 * gaps)], effects=[effect])
    return fit.effects(effect).find("odds_ratio", adjusted=True)[:, 0]


def sparse_counties(random, n, gaps=1):
    """Sixty counties and five variables. The estimate is each county's risk among the exposed."""
    others, county = 1 * (random.random((3, n)) < [[0.5], [0.3], [0.2]]), np.arange(n) % 60 * gaps
    exposed = draw(random, expit(-0.5 + 0.4 * others.sum(0)))
    died = draw(random, expit(-2 + 0.8 * exposed + 0.3 * others.sum(0)))
    table = [lose(random, exposed, (0.2 + 0.3 * died) * gaps), died]
    table += [lose(random, each, 0.15 * gaps) for each in others]
    effect = Effect(0, 0, (1, 1), [2, 3, 4])
    fit = fit_records(table, group=county, effects=[effect], margins=[Margin([1], [0])])
    assert "unidentified" not in set(fit.outcome.status)
    return fit.margins[0][:, 3]


SIZES = {
    gaps_in_the_outcome: 5_000,
    an_effect_that_differs: 20_000,
    many_small_groups: 24_000,
    a_long_tail: 10_000,
    a_numeric_confounder: 20_000,
    sparse_counties: 6_000,
}


@cache
def truth(case):
    if case is a_numeric_confounder:
        return 1.0
    return case(np.random.default_rng(0), 1_000_000, gaps=0).estimate[0]


def study(case, samples=120):
    """The relative bias, the bias in standard errors, and the share of intervals that cover."""
    random, true = np.random.default_rng(1), truth(case)
    found = Estimates.joined([case(random, SIZES[case]) for _ in range(samples)])
    bias = found.estimate.mean() - true
    held = (found.ci_lower <= true) & (true <= found.ci_upper)
    return bias / true, bias / found.std_error.mean(), held.mean()
