import pandas as pd
import pytest

from emfit.etl.job import load_job
from emfit.etl.runner import fit_job
from emfit.sample_data import TABLES, rows
from support import servers
from support.warehouse import values

SQL_TYPES = {int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}


@pytest.mark.xdist_group("trino")
def test_the_two_source_queries_run_on_trino(first_demo):
    job, analyses = first_demo[0] / "job.toml", ["helmet", "calls"]
    with servers.Trino() as trino:
        for table, columns in TABLES.items():
            typed = ", ".join(f"{name} {SQL_TYPES[kind]}" for name, kind in columns.items())
            trino.sql(f"CREATE TABLE {table} ({typed})")
            trino.sql(f"INSERT INTO {table} {values(rows(table))}")
        found = fit_job(load_job(job, trino.url()).only(analyses))
    expected = fit_job(load_job(job).only(analyses))
    for name in analyses:
        for suffix in ("counts", "estimates"):
            pd.testing.assert_frame_equal(
                found[name].tables[suffix], expected[name].tables[suffix], rtol=1e-10
            )
