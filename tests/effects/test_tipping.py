"""The search for the tipping odds, which skips most intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit import Effect, fit_outcome
from emfit.crosstab import Tilt
from emfit.effects import tipping
from support.riders import riders, with_gaps


@pytest.mark.parametrize(("n", "where"), [(150, {}), (600, {2: 1}), (3000, {2: 0})])
def test_it_finds_what_working_out_every_interval_would(monkeypatch, n, where):
    random = np.random.default_rng(n)
    full = riders(random, n)
    fit = fit_outcome(with_gaps(random, full), full.charges, tilt=Tilt(0, 1, [2], where))
    effects = Effect(0, 0, (2, 1)), Effect(0, 0)
    found = fit.effects(*effects).tipping_odds
    monkeypatch.setattr(tipping, "_LEEWAY", 1e12)
    assert np.isfinite(found).any()
    assert_allclose(found, fit.effects(*effects).tipping_odds)
