"""`extends` gives the analysis that its keys, written out, would give."""

import pytest

from emfit.etl import JobError, load_job

BASE = """
[analysis.base]
model = "crosstab"
source = "riders"
variables = ["police", "ems"]
by = "year"
codes.police = { unknown = [9], exclude = [8] }
codes.ems.unknown = ["U"]
"""


def analyses(project, text):
    return load_job(project.write(BASE + text).path).analyses


def test_own_keys_replace_inherited_ones_through_a_chain(project):
    found = analyses(
        project,
        """
        [analysis.last]
        extends = "middle"
        by = []
        [analysis.middle]
        extends = "base"
        weight = "w"
        """,
    )
    assert found["last"] == found["base"].model_copy(update={"by": [], "weight": "w"})
    assert found["middle"].by == ["year"]


def test_codes_are_merged_by_key_and_follow_the_variables(project):
    found = analyses(
        project,
        """
        [analysis.short]
        extends = "base"
        variables = ["police", "nurse"]
        codes.Police.unknown = [99]
        [analysis.long]
        model = "crosstab"
        source = "riders"
        variables = ["police", "nurse"]
        by = "year"
        codes.Police = { unknown = [99], exclude = [8] }
        """,
    )
    assert found["short"] == found["long"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[analysis.a]\nextends = "bas"', "no analysis 'bas'. Did you mean 'base'"),
        ('[analysis.a]\nextends = ["base"]', "no analysis"),
        ('[analysis.a]\nextends = "b"\n[analysis.b]\nextends = "a"', "a extends b extends a"),
        ('[analysis.a]\nextends = "base"\ncodes = 3', "codes: should be a table"),
        ('[analysis.a]\nextends = "base"\ncodes.nurse.unknown = 9', "'nurse' is not one of"),
    ],
)
def test_mistakes_are_named(project, text, message):
    with pytest.raises(JobError, match=message):
        analyses(project, text)
