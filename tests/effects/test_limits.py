"""The intervals of effects, against published figures and against their defining equation."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import norm

from emfit import Effect, fit_crosstab, fit_outcome
from emfit.counts.pairs import Pairs, odds_ratio
from emfit.crosstab import Tilt
from emfit.results import Estimates
from support.coverage_grid import TABLES, chain_coverage
from support.records import fit_records
from support.riders import riders, with_gaps

EFFECTS = [Effect(0, 0, (2, 1), [1]), Effect(0, 0, None, [1])]


def without_gaps(events, sizes):
    died = np.concatenate([np.arange(n) < k for k, n in zip(events, sizes, strict=True)])
    return fit_outcome(np.c_[np.repeat([1, 0], sizes), died], np.ones(sum(sizes)))


def test_a_risk_difference_without_gaps_has_newcombes_limits():
    """Newcombe (1998), Statistics in Medicine 17, 873–890: method 10, example a."""
    found = without_gaps((56, 48), (70, 80)).effects(Effect(0, 0, (1, 1))).find("risk_difference")
    assert_allclose([found.ci_lower[0, 0], found.ci_upper[0, 0]], (0.0524, 0.3339), atol=1e-3)


def test_a_thin_table_without_gaps_has_the_limits_of_the_plain_crosstab():
    chain = without_gaps((5, 0), (56, 29))
    plain, effect = fit_crosstab([[29, 0, 0], [51, 5, 0], [0, 0, 0]]), Effect(0, 0, (1, 1))
    for ours, theirs in (
        (chain.cells, plain.cells),
        (chain.effects(effect).estimates, plain.effects(effect).estimates),
    ):
        assert_allclose([ours.ci_lower, ours.ci_upper], [theirs.ci_lower, theirs.ci_upper], 0.04)


@pytest.mark.slow
def test_a_rare_level_that_is_mostly_missing_is_covered():
    """Wilson's limits covered kappa in under half of these samples."""
    found = chain_coverage(TABLES["2×2, 2% traits that agree"], 300, "last row", 100)
    assert np.concatenate(list(found.values())).min() >= 0.85, found


def test_the_fine_bins_of_an_adjuster_do_not_make_a_table_thin():
    random, effect = np.random.default_rng(0), Effect(0, 0, (1, 1), [2])
    fit = fit_records(random.integers(2, size=(2, 200)), numbers=[random.lognormal(size=200)])
    found = fit.effects(effect).find("risk_difference", adjusted=True)
    assert found.ci_upper - found.ci_lower < 2 * norm.ppf(0.975) * found.std_error


def test_a_tilt_near_one_has_the_intervals_of_no_tilt():
    counts = [[20, 1, 9], [2, 0, 6], [3, 1, 0]]
    found = fit_crosstab(counts, tilt=Tilt(1, 1, [1 + 1e-9])).effects(Effect(0, 0, (1, 1)))
    plain, tilted = (found.find("risk_difference", odds=odds) for odds in (1, 1 + 1e-9))
    assert_allclose([tilted.ci_lower, tilted.ci_upper], [plain.ci_lower, plain.ci_upper], 1e-4)


@pytest.mark.parametrize("rho", [-0.5, 0, 0.6])
@pytest.mark.parametrize(
    ("limits_of", "f", "span"),
    [
        (Pairs.difference_limits, lambda x, y, psi: x - y - psi, (-1, 0.2, 1)),
        (Pairs.ratio_limits, lambda x, y, psi: x - psi * y, (0, 3, 100)),
        (
            partial(Pairs.ratio_limits, parts=odds_ratio),
            lambda x, y, psi: x * (1 - y) - psi * y * (1 - x),
            (0, 27 / 7, 100),
        ),
    ],
)
def test_the_limits_solve_the_documented_equation(limits_of, f, span, rho):
    def excess(psi, x_limit, y_limit):
        at = f(0.3, 0.1, psi)
        a, b = at - f(x_limit, 0.1, psi), at - f(0.3, y_limit, psi)
        return at**2 - (a**2 + b**2 - 2 * rho * a * b)

    x, y = (
        Estimates(*np.array(each)) for each in ([0.3, 0, 0.2, 0.45, 0], [0.1, 0, 0.04, 0.22, 0])
    )
    expected = brentq(excess, *span[:2], (0.2, 0.22)), brentq(excess, *span[1:], (0.45, 0.04))
    assert_allclose(limits_of(Pairs(x, y, np.array(rho), None, 0.95)), expected)


def test_in_a_large_sample_every_interval_and_p_value_is_walds():
    random = np.random.default_rng(0)
    full = riders(random, 50_000)
    found = fit_outcome(with_gaps(random, full), full.charges).effects(*EFFECTS)
    each, is_ratio = found.estimates[0], np.array([x.measure.endswith("ratio") for x in found.keys])
    width = np.where(
        is_ratio,
        each.estimate * np.log(each.ci_upper / each.ci_lower),
        each.ci_upper - each.ci_lower,
    )
    assert_allclose(width, 2 * norm.ppf(0.975) * each.std_error, rtol=0.04)
    difference = found.find("risk_difference")
    deviate = difference.estimate / difference.std_error
    assert_allclose(norm.isf(found.p_value[0, 1] / 2), deviate, rtol=0.02)
