import jinja2
import pandas as pd
import yaml

from support.jobs import emfit

TITLE = 'Belts: {{ 1 }} "Doña" 🚗 {% if %} #1'
JOB = f"""[analysis.x]
model = "crosstab"
title = '{TITLE}'
source = "records"
variables = ["Belt use", "injury"]
codes.injury.levels = ["none", "minor", "fatal"]
by = "year"
history = true
"""


def ran(project):
    rows = [(belt, injury, 2024) for belt in "YN" for injury in ("fatal", "none", "minor")]
    project.load(records=pd.DataFrame(rows, columns=["Belt use", "injury", "year"])).succeed(JOB)
    return project


def test_the_sources_file_describes_the_tables_as_they_are_stored(project):
    finished = emfit("dbt", ran(project).path)
    (source,) = yaml.safe_load(finished.out)["sources"]
    stored = project.sql("SELECT table_name FROM emfit_tables")["table_name"]
    assert {table["name"] for table in source["tables"]} == set(stored)
    for table in source["tables"]:
        columns = [column["name"] for column in table["columns"]]
        assert columns == list(project.sql(f"FROM {source['schema']}.{table['name']}"))
        assert jinja2.Template(table["description"]).render().startswith(TITLE)
    assert 'schema: "dev"' in emfit("dbt", project.path, "--target-schema", "dev").out


def test_sql_can_sort_levels_as_the_job_lists_them(project):
    query = """SELECT injury FROM x_estimates JOIN x_levels ON level = injury
        WHERE variable = 'injury' AND "Belt use" = 'Y' ORDER BY sort_order"""
    assert ran(project).sql(query)["injury"].tolist() == ["none", "minor", "fatal"]
