import duckdb
import pandas as pd
import pytest

from emfit.etl.sources.files.file_source import FileSource
from emfit.etl.sources.files.staging import stage


@pytest.fixture
def read(tmp_path):
    """Stage a file of `tmp_path`, or a DataFrame, and return {column: (type, values)}."""

    def read(source, columns=None, **settings):
        if not isinstance(source, pd.DataFrame):
            source = FileSource(path=str(source), **settings)
        with duckdb.connect() as connection:
            stage(connection, source, tmp_path, "staged", columns)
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
