"""Skew is caught, and ordinary columns pass. All the data are synthetic."""

import numpy as np
import pytest

from emfit.etl.errors import DataError
from emfit.etl.models.t.rows import refuse_skew

RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 91, 2000)
CHARGES = RANDOM.lognormal(8, 1.2, 2000).round(2)
DAYS = RANDOM.geometric(0.15, 2000) - 1


def ordered(*parts):
    return np.sort(np.concatenate(parts).astype(float))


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
