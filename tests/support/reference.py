"""Small published tables, as sources."""

import pandas as pd

# National Crime Survey: victimised at the first and the second visit (Schafer 1997).
CRIME = pd.DataFrame(
    [
        ("no", "no", 392),
        ("no", "yes", 55),
        ("yes", "no", 76),
        ("yes", "yes", 38),
        ("no", None, 33),
        ("yes", None, 9),
        (None, "no", 31),
        (None, "yes", 7),
        (None, None, 115),
    ],
    columns=["first", "second", "people"],
)
CRIME_ESTIMATES = [0.69712335, 0.09863044, 0.13578303, 0.06846318]
CRIME_ERRORS = [0.018705, 0.012369, 0.014136, 0.010470]

CRIME_JOB = """
[analysis.crime]
model = "crosstab"
source = "visits"
variables = ["first", "second"]
"""


def crime_rows():
    """One row for each household, with a key."""
    rows = CRIME.loc[CRIME.index.repeat(CRIME.people), ["first", "second"]].reset_index(drop=True)
    return rows.assign(household=rows.index + 1000)
