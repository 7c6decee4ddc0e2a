"""A synthetic stratified cluster sample, made by arithmetic so that R can be given the same."""

import numpy as np
import pandas as pd


def survey_rows():
    """Strata 0 to 2 have 4, 5 and 2 units, and stratum 3 has one. `sub` weighs a subsample."""
    row = np.arange(480)
    unit = row % 12
    stratum = np.searchsorted([4, 9, 11], unit, side="right")
    year = 2020 + row // 12 % 4
    weight = 1 + row * 7 % 11 + 3 * stratum
    return pd.DataFrame(
        {
            "stratum": stratum,
            "psu": unit,
            "units": np.array([10, 40, 2, 6])[stratum],
            "year": year,
            "belt": np.where(row * row % 23 < 5 + unit + (year - 2020), "Y", "N"),
            "w": weight,
            "sub": np.where((row % 5 > 0) & (unit != 2), 1.5 * weight, np.nan),
        }
    )
