"""Groups are fitted a run at a time, so memory stays flat only if each run is freed at once."""

import weakref

import numpy as np
import pytest

from emfit import fit_crosstab, fit_outcome
from emfit.counts.quantity import Cells


def crosstab():
    return fit_crosstab([[9, 1, 3], [2, 7, 1], [2, 2, 4]])


def outcome():
    random = np.random.default_rng(0)
    return fit_outcome(random.integers(-1, 2, (200, 2)), random.lognormal(size=200))


@pytest.mark.parametrize("fit", [crosstab, outcome])
def test_a_run_is_freed_without_the_garbage_collector(fit):
    fitted = fit().fitted
    run = fitted.linearise(slice(0, 1), fitted.counts)
    run.estimate(Cells())
    kept = weakref.ref(run)
    del run
    assert kept() is None
