from contextlib import ExitStack

import duckdb
import pandas as pd
import pytest

from emfit.etl.sources.files.file_source import FileSource
from emfit.etl.sources.files.names import Wanted
from emfit.etl.sources.files.staging import Stage
from emfit.etl.sources.roles import Roles
from emfit.etl.sources.totals.records import check_window


@pytest.fixture
def read(tmp_path):
    """Stage a file of `tmp_path`, or a DataFrame, and return {column: (type, values)}."""

    def read(source, columns=None, roles=None, **settings):
        roles = roles or Roles()
        if not isinstance(source, pd.DataFrame):
            source = FileSource(path=str(source), **settings)
        with duckdb.connect() as connection, ExitStack() as cleanup:
            stage = Stage(connection, cleanup, roles)
            staged = stage.source(source, tmp_path, "staged", Wanted(columns))
            for window in staged.windows if roles.check_totals else ():
                check_window(window, roles, "The file")
            read.left_out = staged.left_out
            relation = connection.sql("FROM staged")
            rows = relation.fetchall()
            return {
                name: (str(relation.types[index]), [row[index] for row in rows])
                for index, name in enumerate(relation.columns)
            }

    return read


@pytest.fixture
def read_text(tmp_path, read):
    def read_text(content, columns=None, **settings):
        (tmp_path / "data.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read("data.csv", columns, **settings)

    return read_text
