"""Markers and skew are caught, and ordinary columns pass. All the data are synthetic."""

import numpy as np
import pytest

from emfit.etl.errors import DataError
from emfit.etl.models.t.numbers import Declared
from emfit.etl.models.t.screening import refuse_skew, suspects_among
from emfit.etl.values.suspects import refuse_suspects

UNDECLARED = Declared("unknown"), Declared("real")
RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 91, 2000)
CHARGES = RANDOM.lognormal(8, 1.2, 2000).round(2)
DAYS = RANDOM.geometric(0.15, 2000) - 1


def refuse_markers(name, values, unknown, real):
    return refuse_suspects([suspects_among(name, values, {}, unknown, real)])


def ordered(*parts):
    return np.sort(np.concatenate(parts).astype(float))


@pytest.mark.parametrize(
    ("values", "markers"),
    [
        (AGES, [999, 999]),
        (AGES, [98, 98, 99, 99]),
        (AGES / 3, [float(np.float32(99.9))] * 3),
        (np.tile([1, 2, 3, 4, 5], 9), [9, 9]),
        (DAYS, [-1, -1]),
        (np.tile(range(8), 9), [-1, -1]),
        (np.tile([1, 2, 3, 4, 5], 9), [-2, -2]),
        ([*AGES, 1200], [999] * 5),
        ([*AGES, -10], [-9] * 5),
        (CHARGES, [-9, -9]),
        (CHARGES, [9999] * 30),
        (CHARGES, [9999999] * 2),
        (RANDOM.normal(0, 50, 2000), [-9] * 30),
    ],
)
def test_markers_that_stand_apart(values, markers):
    with pytest.raises(DataError, match=f"'x' holds {markers[0]:.7g}.* in {len(markers)} rows"):
        refuse_markers("x", ordered(values, markers), *UNDECLARED)


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 999],
        RANDOM.integers(0, 100, 5000),
        RANDOM.binomial(100, 0.96, 5000),
        np.tile([1, 3, 5, 7, 9], 20),
        np.tile([-1, 0, 1, 2], 20),
        RANDOM.poisson(3, 500),
        RANDOM.lognormal(2, 1.2, 100_000).round(),
        (RANDOM.standard_t(3, 100_000) * 20).round(),
        RANDOM.normal(98.6, 1, 5000).round(1),
    ],
)
def test_ordinary_values_pass(values):
    assert refuse_markers("x", ordered(values), *UNDECLARED) is None


@pytest.mark.parametrize(
    ("values", "transform"),
    [
        (CHARGES, "log"),
        (CHARGES[:60], "log"),
        (DAYS**2, "log1p"),
        (DAYS, "log1p"),
        (CHARGES**0.5, "log"),
        ([-5, *CHARGES], "log1p"),
    ],
)
def test_strong_skew_needs_a_transform(values, transform):
    with pytest.raises(DataError, match=f'"total cost" = "{transform}"'):
        refuse_skew("total cost", ordered(values))


@pytest.mark.parametrize(
    "values",
    [AGES, CHARGES - 5000, RANDOM.lognormal(3, 0.3, 500), [*AGES, 5000], np.zeros(50)],
)
def test_symmetric_or_signed_columns_need_none(values):
    assert refuse_skew("x", ordered(values)) is None
