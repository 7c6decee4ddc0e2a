"""Tiny and odd groups give sound results or none, and never an error."""

import numpy as np
import pytest

from emfit import Effect, fit_outcome
from emfit.counts.fitted import Stacked
from emfit.counts.overall import Together
from emfit.crosstab import Tilt
from emfit.crosstab.completing import effect_models
from emfit.effects.estimating import estimate_effects
from emfit.effects.statistics import outcome_statistics
from support.riders import riders, with_gaps

pytestmark = pytest.mark.slow

EFFECTS = [Effect(0, 0, (2, 1), [1]), Effect(0, 1, None, [1])]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": 0.1},
        {"terms": [[0, 2]]},
        {"impossible": [{1: 1, 2: 1}]},
        pytest.param({"tilt": Tilt(0, 1, [4])}, marks=pytest.mark.slow),
    ],
)
def test_every_estimate_lies_in_its_interval(options):
    random, group = np.random.default_rng(1), np.repeat(np.arange(60), 1 + np.arange(60) // 2)
    full = riders(random, len(group), "zeros")
    categories = with_gaps(random, full)
    categories[random.random(len(group)) < 0.15, 2] = -1
    categories[(categories[:, 1] == 1) & (categories[:, 2] == 1), 2] = 0
    charges = np.where(random.random(len(group)) < 0.2, np.nan, full.charges)
    fit = fit_outcome(categories, charges, group=group, **options)
    assert "not_converged" not in set(fit.outcome.status)

    def rows(fitted):
        return Stacked(fitted, Together(fitted, np.zeros(60, int)))

    effects = estimate_effects(effect_models(fit.fitted), EFFECTS, rows)
    statistics = rows(fit.fitted).estimate(*outcome_statistics(fit.fitted.layout, 0).values())
    for each in (effects.estimates, fit.cells, *statistics):
        assert not ((each.ci_lower > each.estimate) | (each.estimate > each.ci_upper)).any()
        assert np.isfinite(each.estimate[-15:]).mean() > 0.7
    for each in (effects.estimates, *statistics):
        assert np.isfinite(each.ci_lower[-1]).all()
    assert np.nanmax(statistics[0].estimate) <= np.nanmax(charges)
    ratios = effects.estimates.estimate[:, [key.measure == "risk_ratio" for key in effects.keys]]
    assert np.nanmax(ratios) < 1000
