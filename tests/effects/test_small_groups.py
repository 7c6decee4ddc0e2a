"""Tiny and odd groups give sound results or none, and never an error."""

import numpy as np
import pytest

from emfit import Effect, fit_outcome
from emfit.counts.fitted import Stacked
from emfit.counts.overall import Together
from emfit.crosstab import Tilt
from emfit.effects.estimating import estimate_effects
from emfit.effects.statistics import outcome_statistics
from support.effect_coverage import covers
from support.riders import riders, with_gaps

pytestmark = pytest.mark.slow

EFFECTS = [Effect(0, 0, (2, 1), [1]), Effect(0, 1, None, [1])]
GROUPS = 240


def results(categories, charges, group, **options):
    """The cells, the effects and the outcome's means: for each group, and then for all."""
    fit = fit_outcome(categories, charges, group=group, **options)
    assert "not_converged" not in set(fit.outcome.status)

    def rows(fitted):
        return Stacked(fitted, Together(fitted, np.zeros(group.max() + 1, int)))

    effects = estimate_effects(fit.fitted_for(EFFECTS), EFFECTS, rows)
    (means,) = rows(fit.fitted).estimate(outcome_statistics(fit.fitted, [0])["mean"])
    # A total grows with the group, so it has no one true value.
    wanted = [key.odds == 1 and key.measure != "attributable_total" for key in effects.keys]
    return fit.cells, effects.estimates[:, wanted], means


def drawn(random, n):
    full = riders(random, n, "zeros")
    full.died[full.old == 1] &= full.exposed[full.old == 1]
    return full


@pytest.fixture(scope="module")
def truth():
    full = drawn(np.random.default_rng(0), 200_000)
    return [each.estimate[0] for each in results(full.categories, full.charges, 0 * full.old)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": 0.01},
        {"terms": [[0, 1, 2]]},
        {"impossible": [{0: 0, 1: 1, 2: 1}]},
        {"tilt": Tilt(0, 1, [4])},
    ],
)
def test_groups_of_one_to_sixty_records_have_intervals_that_hold_the_truth(truth, options):
    random = np.random.default_rng(1)
    group = np.repeat(np.arange(GROUPS), 1 + np.arange(GROUPS) // 4)
    full = drawn(random, len(group))
    categories = with_gaps(random, full)
    categories[random.random(len(group)) < 0.15, 2] = -1
    charges = np.where(random.random(len(group)) < 0.2, np.nan, full.charges)
    found = results(categories, charges, group, **options)
    for each, true in zip(found, truth, strict=True):
        given = ~np.isnan(each.ci_lower) & (true != 0)
        assert given[-GROUPS // 4 :, true != 0].mean() > 0.9
        assert covers(each, true)[given].mean() > 0.92
        assert np.isfinite(each.ci_upper[-1]).all()
    assert np.nanmax(found[2].estimate) <= np.nanmax(charges)
