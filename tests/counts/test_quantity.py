import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit.counts.quantity import CORRELATION, RATIO, REAL, SHARE


@pytest.mark.parametrize("scale", [SHARE, CORRELATION, RATIO, REAL])
def test_an_interval_is_symmetric_on_its_scale(scale):
    value, reach = np.array([0.01, 0.4, 0.97]), np.array([0.02, 0.3, 0.01])
    slope = (scale.link(value + 1e-7) - scale.link(value - 1e-7)) / 2e-7
    for sign, limit in zip((-1, 1), scale.interval(value, reach), strict=True):
        assert_allclose(limit, scale.inverse(scale.link(value) + sign * reach * slope), rtol=1e-6)
