"""An empty database on each backend, with a job beside it. It is inspected without emfit's code."""

import json
import sqlite3
import uuid
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from emfit.etl.job.job_file import load_job
from emfit.etl.runner import run_job
from support import servers

SERVERS = ["postgresql", "mariadb"]
TARGETS = ["duckdb", "sqlite", *SERVERS]
# These share MariaDB's code, so their `kind` is "mariadb" and only some tests run on them.
MYSQL = ["mysql", "guarded_mysql"]

# Synthetic: who wore a helmet according to two sources, already counted.
RIDERS = [
    (year, police, ems, n + extra)
    for year, extra in ((2023, 0), (2024, 7))
    for police, ems, n in [
        *[("Y", "Y", 40), ("Y", "N", 8), ("N", "Y", 5), ("N", "N", 30)],
        *[("Y", None, 20), (None, "N", 12)],
    ]
]
HELMET = """
[analysis.helmet]
model = "crosstab"
source = "riders"
variables = ["police", "ems"]
count = "n"
"""


def literal(value):
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def values(rows):
    return "VALUES " + ", ".join(f"({', '.join(map(literal, row))})" for row in rows)


# Database files by their kind and contents. To copy one is far quicker than to make it again.
_FILES = {}


class Warehouse:
    def __init__(self, kind, folder, server=None):
        self.variant = kind
        self.kind = "mariadb" if kind in MYSQL else kind.rstrip("12")
        self.name = f"db_{uuid.uuid4().hex[:12]}"
        self.folder = folder / self.name
        self.folder.mkdir()
        self.path = self.folder / "job.toml"
        self.server = server
        if server:
            with closing(server.connect()) as connection:
                connection.cursor().execute(f"CREATE DATABASE {self.name}")
            self.url = server.url(self.name)
            return
        self.file = self.folder / f"data.{self.kind}"
        self.url = f"{self.kind}:///{self.file.name}"
        self._copy_or_make("empty", self._make_file)

    def _make_file(self):
        if self.kind == "duckdb":
            version = "v2.0.0" if self.variant == "duckdb2" else "v1.0.0"
            duckdb.connect(self.file, config={"storage_compatibility_version": version}).close()
        else:
            self.sql("VACUUM")

    def _copy_or_make(self, contents, make):
        if self.server:
            make()
        elif (key := (self.variant, contents)) in _FILES:
            self.file.write_bytes(_FILES[key])
        else:
            make()
            _FILES[key] = self.file.read_bytes()

    def another(self):
        """A second empty database of the same kind."""
        return Warehouse(self.kind, self.folder.parent, self.server)

    def connect(self):
        if self.server:
            return self.server.connect(self.name)
        if self.kind == "duckdb":
            return duckdb.connect(self.file)
        return sqlite3.connect(self.file, isolation_level=None)

    def sql(self, *statements):
        """Run statements, and return the last one's rows."""
        return self._answers(statements)[-1][1]

    def table(self, name):
        """A table's rows in a fixed order."""
        columns, rows = self._answers([f'SELECT * FROM "{name}"'])[0]
        return pd.DataFrame(sorted(rows, key=repr), columns=columns, dtype=object)

    def tables(self):
        schema = "DATABASE()" if self.kind == "mariadb" else "current_schema()"
        query = (
            "SELECT table_name FROM information_schema.tables "
            f"WHERE table_schema = {schema} AND table_type = 'BASE TABLE'"
        )
        if self.kind == "sqlite":
            query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        return sorted(name for (name,) in self.sql(query))

    def contents(self, prefix="helmet_"):
        """The columns and rows of every table whose name starts with `prefix`."""
        names = [name for name in self.tables() if name.startswith(prefix)]
        answers = self._answers([f'SELECT * FROM "{name}"' for name in names])
        return {
            name: (columns, sorted(rows, key=repr))
            for name, (columns, rows) in zip(names, answers, strict=True)
        }

    def statuses(self):
        return [status for (status,) in self.sql("SELECT status FROM emfit_runs ORDER BY run_id")]

    def create(self, name, columns, rows):
        self.sql(f"CREATE TABLE {name} ({columns})", f"INSERT INTO {name} {values(rows)}")
        return self

    def with_riders(self):
        columns = "crash_year INTEGER, police VARCHAR(5), ems VARCHAR(5), n INTEGER"
        return self.create("riders", columns, RIDERS).write(HELMET)

    def with_results(self):
        """In place of an empty database, one in which HELMET has run once."""
        self._copy_or_make("results", lambda: self.with_riders().run())
        return self.write(HELMET)

    def write(self, analyses, name="job", **database):
        keys = "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in {"url": self.url, **database}.items()
        )
        self.path.write_text(f'name = "{name}"\n[database]\n{keys}{analyses}', encoding="utf-8")
        return self

    def job(self):
        return load_job(self.path)

    def run(self, **options):
        """Run the job, which must succeed."""
        report = self.attempt(**options)
        for analysis in report.analyses:
            if analysis.error:
                raise analysis.error
        return report

    def attempt(self, **options):
        return run_job(self.path, raise_errors=False, **options)

    def fail(self, code, **options):
        """Run the job, which must fail with `code`, and return the message."""
        report = self.attempt(**options)
        errors = [analysis.error for analysis in report.analyses if analysis.error]
        assert report.exit_code == code, errors
        return str(errors[0])

    def _answers(self, statements):
        answers = []
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                columns = [column[0] for column in cursor.description or ()]
                answers.append((columns, list(cursor.fetchall()) if columns else []))
            cursor.close()
        return answers


class During:
    """An observer that calls `action` when an analysis enters `stage`."""

    def __init__(self, stage, action):
        self._stage, self._action = stage, action

    def stage(self, analysis, stage):
        if stage == self._stage:
            self._action()

    def progress(self, done, total):
        pass

    def finished(self, report):
        pass


def forget(warehouse, table, column):
    """Leave a table as a release without `column` would have written it."""
    entry = f"WHERE table_name = '{table}'"
    shape = json.loads(warehouse.sql(f"SELECT shape FROM emfit_tables {entry}")[0][0])
    del shape[column]
    warehouse.sql(
        f"ALTER TABLE {table} DROP COLUMN {column}",
        f"UPDATE emfit_tables SET shape = '{json.dumps(shape)}' {entry}",
    )


def on(*kinds):
    """Run a test on just these backends."""
    return pytest.mark.parametrize("warehouse", kinds, indirect=True)


@pytest.fixture(scope="session")
def postgresql():
    with servers.PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with servers.MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with servers.MySQL() as server:
        yield server


@pytest.fixture(scope="session")
def guarded_mysql():
    with servers.GuardedMySQL() as server:
        yield server


@pytest.fixture(scope="session")
def firebird():
    with servers.Firebird() as engine:
        yield engine


@pytest.fixture(params=TARGETS)
def warehouse(request, tmp_path):
    is_server = request.param in (*SERVERS, *MYSQL)
    server = request.getfixturevalue(request.param) if is_server else None
    return Warehouse(request.param, tmp_path, server)
