"""Effects on the complete NASS-CDS records, against R's survey package (see svyglm.R)."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from emfit.etl import crosstab

MEASURES = ["risk_ratio", "odds_ratio", "mean_ratio", "risk_difference", "mean_difference"]
# The estimates of MEASURES, and the standard errors of the three ratios.
UNWEIGHTED = (
    [3.0323013743, 3.9196320909, 2.7920050136, 0.1939576746, 6.1524041591],
    [0.0610495598, 0.1005734683, 0.0515721945],
)
WEIGHTED = (
    [5.3712707520, 5.8765031143, 3.2889190695, 0.0747895114, 2.3332774362],
    [0.4870461274, 0.5226082110, 0.1495718991],
)


@pytest.mark.parametrize(
    ("design", "expected"), [({}, UNWEIGHTED), ({"weight": "RATWGT", "psu": "PSU"}, WEIGHTED)]
)
def test_effects_on_complete_data_are_those_of_svyglm(shared_data, design, expected):
    rows = pd.read_csv(shared_data / "nass_cds_1993_2000_belt.csv.gz", na_values="U").query(
        "AGE >= 16 and PARUSE in [0, 2, 3, 4, 5] and SEX in [1, 2] and MAIS <= 6 and RATWGT > 0"
    )
    effect = {"exposure": "belt", "baseline": "Y", "adjust": ["SEX", "AGE"]}
    found = crosstab(
        rows.assign(belt=np.where(rows.PARUSE == 0, "N", "Y"), serious=rows.MAIS >= 3),
        ["belt", "serious", "SEX", "AGE"],
        codes={"AGE": {"ranges": {"young": [16, 25], "middle": [25, 65], "old": [65, np.inf]}}},
        outcome="ISS",
        effects=[{**effect, "outcome": {"serious": True}}, {**effect, "outcome": "ISS"}],
        **design,
    ).effects
    adjusted = found.dropna(subset="adjusted_for").set_index("measure").loc[MEASURES]
    assert_allclose(adjusted.estimate, expected[0], rtol=1e-8)
    # Without a design, R's variance has the further factor n / (n − 1).
    assert_allclose(adjusted.std_error[:3], expected[1], rtol=1e-8 if design else 2e-5)
