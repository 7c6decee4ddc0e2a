"""The tipping odds, against a root finder that works out every interval."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from emfit import Effect, fit_outcome
from emfit.crosstab import Tilt
from emfit.effects.estimating import estimate_effects
from support.riders import riders, with_gaps


@pytest.mark.parametrize(("n", "where"), [(600, {2: 1}), (3000, {2: 1})])
def test_at_the_tipping_odds_the_p_value_is_one_in_twenty(n, where):
    random, effects = np.random.default_rng(n), [Effect(0, 0, (2, 1))]
    full = riders(random, n)
    fit = fit_outcome(with_gaps(random, full), full.charges, tilt=Tilt(0, 1, [2], where))
    found = fit.effects(*effects).tipping_odds[0, :3]

    def excess(log_odds):
        tilted = replace(fit.fitted.tilted(np.exp(log_odds)), tilt=None)
        return estimate_effects(tilted, effects).p_value[0, 0] - 0.05

    root = brentq(excess, 0, np.log(found[0]) * 1.2, xtol=1e-4)
    assert_allclose(found, np.exp(root), rtol=0.005)
