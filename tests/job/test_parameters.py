"""The values that --each stands for."""

from datetime import date

import pytest

from emfit.etl.job.parameters import values_of


@pytest.mark.parametrize(
    ("default", "text", "values"),
    [
        (2024, "2019..2021, 2024,2019", [2019, 2020, 2021, 2024]),
        ("01", "08..11", ["08", "09", "10", "11"]),
        ("a", "north,007", ["north", "007"]),
        ("2024-01", "2023-11..2024-01", ["2023-11", "2023-12", "2024-01"]),
        (202401, "202312..202401", [202312, 202401]),
        (20240101, "20240131..20240201", [20240131, 20240201]),
        (date(2024, 1, 1), "2024-01..2024-02,2024-06", [date(2024, m, 1) for m in (1, 2, 6)]),
        (date(2024, 1, 1), "2024-02-29..2024-03-01", [date(2024, 2, 29), date(2024, 3, 1)]),
    ],
    ids=str,
)
def test_lists_and_ranges(default, text, values):
    assert values_of("p", text, {"p": default}) == values
