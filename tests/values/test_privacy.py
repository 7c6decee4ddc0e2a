"""A name in a cell reaches the exception's details, and no message or note that is kept."""

import pandas as pd
import pytest

from emfit.etl import crosstab
from emfit.etl.errors import EmfitError

NAME = "Ann Lee 4471902"


def riders(*more):
    return pd.DataFrame({"belt": ["Y", "N"] * 20 + list(more)})


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (riders(NAME), {"codes": {"belt": {"levels": ["N", "Y"]}}}),
        (riders(NAME), {"impossible": {"belt": "zzz"}}),
        (pd.DataFrame({"belt": [NAME, None]}), {}),
    ],
    ids=["stray", "choice of levels", "only level"],
)
def test_an_error_withholds_a_name(frame, settings):
    with pytest.raises(EmfitError) as caught:
        crosstab(frame, "belt", **settings)
    assert "Ann" not in str(caught.value)
    assert NAME in caught.value.details


def test_a_record_taken_for_the_header_is_withheld(tmp_path):
    (tmp_path / "a.csv").write_text(f"{NAME},Kent\nBo Wu,York\n")
    with pytest.raises(EmfitError, match="no column 'belt'") as caught:
        crosstab(tmp_path / "a.csv", "belt")
    assert "Ann" not in str(caught.value)


def test_the_ledger_keeps_merged_codes_and_not_merged_names(project):
    project.load(t=riders("y", "N").assign(who=["x"] * 40 + [NAME, NAME.upper()]))
    project.succeed(
        "[analysis.a]\nmodel = 'crosstab'\nsource = 't'\nvariables = 'belt'\nby = 'who'"
    )
    (notes,) = project.table("emfit_runs")["notes"]
    assert "'Y', 'y'" in notes
    assert "4471902" not in notes
