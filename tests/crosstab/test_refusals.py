import numpy as np
import pytest

import emfit
from emfit.crosstab import CrosstabOptions, Margin, Tilt, check_size, fit_crosstab
from emfit.errors import InputError
from support.tables import CRIME


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sem"}, "sem"),
        ({"tolerance": 0}, "tolerance"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"max_iterations": 1e3}, "max_iterations must be a whole number"),
        ({"tolerance": "small"}, "tolerance"),
        ({"add": "1"}, "add"),
        ({"terms": [[0, 1.0]]}, "no variable 1.0"),
        ({"confidence": 95}, "confidence"),
        ({"add": -1}, "add"),
        ({"prior": np.nan}, "prior"),
        ({"add": 100}, "900 pseudo-counts from `add` outweigh the 756"),
        ({"reference": 0}, "positive"),
        ({"reference": 2, "positive": 0}, "no variable 2"),
        ({"margins": [Margin([0], [0])]}, "twice"),
        ({"terms": [[0, 5]]}, "terms"),
        ({"impossible": [{0: 1, 1: 0}]}, "76 records .* variable 0 = 1, variable 1 = 0"),
        ({"impossible": [{}]}, "two cells"),
        ({"tilt": Tilt(0, 0, [0])}, "odds"),
        ({"tilt": Tilt(0, 2, [2])}, "no level 2"),
        ({"covariance": True, "standard_errors": False}, "covariance"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit_crosstab(CRIME, **options)


@pytest.mark.parametrize("counts", [[], 3, [1, -2, 3], [1, np.nan, 3], [[1, 2], [3]], [4, 1]])
def test_bad_counts(counts):
    with pytest.raises(InputError):
        fit_crosstab(counts)


def test_reference_needs_two_binary_variables():
    with pytest.raises(InputError, match="same two levels"):
        fit_crosstab(np.ones((4, 4)), reference=0, positive=1)


@pytest.mark.parametrize(
    ("levels", "groups", "options", "message"),
    [
        ([50_000, 2], 1, {}, "v0 has 50,000 levels, and the limit is 1,000"),
        ([3] * 12, 1, {}, "531,441 cells, and the limit is 200,000"),
        ([100, 100], 10_000, {}, "fewer groups"),
        ([3] * 8, 1, {"covariance": True}, "covariance"),
        ([3] * 9, 1, {"standard_errors": True}, "standard_errors"),
        ([2] * 16, 1, {"add": 0.5}, "`add`"),
        ([2] * 16, 1, {"terms": [range(16)]}, "terms"),
    ],
)
def test_sizes_past_a_limit(levels, groups, options, message):
    variables = {f"v{index}": size for index, size in enumerate(levels)}
    with pytest.raises(InputError, match=message):
        check_size(variables, groups, CrosstabOptions(**options))


def test_the_package_lists_its_functions():
    assert {"fit_crosstab", "fit_diary", "fit_t", "pool"} <= set(dir(emfit))
