"""Trying emfit on a user's own database and driver, with small synthetic tables."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.schema import CreateTable, DropTable

from .database.address import from_command_line, target_address
from .database.backends import backend_for
from .database.backends.generic import NOT_ATOMIC, run_raw
from .database.borrowed import Db
from .database.config import DatabaseSettings
from .database.connection import connect
from .errors import DataError, EmfitError, JobError
from .job.job_file import Job
from .models import parse_analysis
from .publish import read_results
from .run_report import RunReport
from .runner import fit_job, run_job
from .termination import unwinding_on_sigterm

_TEXT, _MONEY = sa.Unicode(20), sa.Numeric(12, 2)
_COLUMNS: dict[str, dict[str, Any]] = {
    "rides": {
        **dict.fromkeys(("ride", "tag", "town", "police", "ems", "hospital"), _TEXT),
        **dict.fromkeys(("fee", "charges", "weight"), _MONEY),
        "stay": sa.Integer(),
    },
    "people": {"person": sa.Integer()},
    "calls": {**dict.fromkeys(("person", "company", "frequency"), _TEXT), "made_on": sa.Date()},
}
_TABLE = {"model": "crosstab", "source": "{rides}", "variables": ["police", "ems"], "unknown": "U"}
_GROUPED = {**_TABLE, "by": ["town", "fee"], "id": "ride", "measures": "charges"}
# By what each shows to work. {name} stands for a table, and {quoted} for `rides` within SQL.
ANALYSES: dict[str, dict[str, Any]] = {
    "crosstab": {**_GROUPED, "weight": "weight"},
    "latent": {
        "model": "latent",
        "source": "{rides}",
        "reports": ["police", "ems", "hospital"],
        "unknown": "U",
    },
    "diary": {
        "model": "diary",
        "source": "{calls}",
        "roster": "{people}",
        "respondent": "person",
        "subject": "company",
        "frequency": "frequency",
        "classes": {"weekly": 7, "monthly": 28},
        "window_days": 7,
        "date": "made_on",
        "start": "2024-02-26",
        "arrivals": "regular",
    },
    "t": {"model": "t", "source": "{rides}", "id": "ride", "variables": ["charges", "stay"]},
    "a query with WITH and a parameter": {
        **_TABLE,
        "source": "WITH kept AS (SELECT * FROM {quoted} WHERE stay > :least) SELECT * FROM kept",
    },
    "ids that differ only in case": {**_TABLE, "id": "tag"},
}


@dataclass(frozen=True)
class Finding:
    subject: str
    error: EmfitError | None = None
    skipped: str | None = None  # why it does not apply to this database


def self_test(db: Db, schema: str | None, report: Callable[[Finding], None]) -> None:
    """Compare each model's answers from `db` with DuckDB's, then publish there and read back."""
    with (
        unwinding_on_sigterm(),
        closing(duckdb.connect()) as memory,
        _Scratch(db, schema).filled() as theirs,
        _Scratch(memory, "main").filled() as ours,
    ):

        def compare(settings: Mapping[str, Any]) -> None:
            _require_same(theirs.fitted(settings), ours.fitted(settings))

        report(Finding("connecting, and making the test tables"))
        for subject, settings in ANALYSES.items():
            report(_tried(subject, partial(compare, settings)))
        report(_tried("the error for a wrong name", theirs.misspell))
        if theirs.holds_results:
            report(Finding("publishing", skipped="the schema already has tables of emfit's"))
        else:
            report(_tried("publishing", lambda: theirs.publish(ours.fitted(_GROUPED))))


def _tried(subject: str, check: Callable[[], None]) -> Finding:
    try:
        check()
    except EmfitError as error:
        if NOT_ATOMIC in str(error):
            return Finding(subject, skipped="this database is a source only; use target_url")
        return Finding(subject, error)
    return Finding(subject)


class _Scratch:
    """The test tables in one schema, under names that nothing else has."""

    def __init__(self, db: Db, schema: str | None) -> None:
        given = {"url": from_command_line(db, "URL"), "target_schema": schema}
        self._settings = DatabaseSettings.parse(given, "The options")
        self._address = target_address(self._settings, Path.cwd())
        self._schema = self._address.schema
        if schema is None and self._address.url.get_backend_name() not in ("sqlite", "firebird"):
            raise JobError("Name a scratch schema with --schema, where emfit may create tables.")
        self._prefix = f"selftest_{os.urandom(3).hex()}"
        self._tables = {
            name: self._table(f"{self._prefix}_{name}", kinds) for name, kinds in _COLUMNS.items()
        }
        self.holds_results = True  # until it is known, nothing of emfit's is dropped

    @contextmanager
    def filled(self) -> Iterator["_Scratch"]:
        with self._writing() as connection:
            self.holds_results = any(name.startswith("emfit_") for name in self._names(connection))
            self._quoted = connection.dialect.identifier_preparer.format_table(
                self._tables["rides"]
            )
        try:
            with self._writing() as connection:
                for table in self._tables.values():
                    run_raw(connection, CreateTable(table))
            with self._writing() as connection:
                for name, rows in _rows().items():
                    named = [
                        dict(zip(_COLUMNS[name], row, strict=True), line=line)
                        for line, row in enumerate(rows)
                    ]
                    connection.execute(self._tables[name].insert(), named)
            yield self
        finally:
            made = (self._prefix,) if self.holds_results else (self._prefix, "emfit_")
            with self._writing() as connection:
                for name in self._names(connection):
                    if name.startswith(made):
                        run_raw(connection, DropTable(self._table(name, {})))

    def fitted(self, settings: Mapping[str, Any]) -> pd.DataFrame:
        return _estimates(fit_job(self._job(settings), raise_errors=False))

    def misspell(self) -> None:
        try:
            self.fitted({**_TABLE, "source": "SELECT absent FROM {quoted}"})
        except JobError:
            return
        raise DataError("A column that does not exist was not refused.")

    def publish(self, expected: pd.DataFrame) -> None:
        job = self._job(_GROUPED)
        for _ in range(2):  # the second run replaces the first one's rows
            _estimates(run_job(job, raise_errors=False))
        stored = read_results(job)[self._prefix].tables["estimates"].frame
        _require_same(stored.drop(columns="run_id"), expected)

    def _job(self, settings: Mapping[str, Any]) -> Job:
        names = {name: table.fullname for name, table in self._tables.items()}
        spelt = {
            key: value.format(**names, quoted=self._quoted) if isinstance(value, str) else value
            for key, value in settings.items()
        }
        analyses = {self._prefix: parse_analysis(spelt, "The self-test")}
        return Job(self._prefix, Path.cwd(), self._settings, {"least": 15}, analyses)

    def _table(self, name: str, kinds: Mapping[str, Any]) -> sa.Table:
        # Some servers insist on a primary key.
        key = sa.Column("line", sa.Integer(), primary_key=True, autoincrement=False)
        columns = map(sa.Column, kinds, kinds.values())
        return sa.Table(name, sa.MetaData(), key, *columns, schema=self._schema)

    def _names(self, connection: sa.Connection) -> list[str]:
        return backend_for(self._address).tables(connection, self._schema)

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with connect(self._address, write=True, atomic=False) as database:
            yield database.connection
            database.connection.commit()


def _rows() -> dict[str, list[tuple[Any, ...]]]:
    random = np.random.default_rng(0)
    rides, calls = [], []
    for at in range(80):
        truth, size = "YN"[at // 2 % 2], random.normal()
        police, ems = (str(random.choice([truth, truth, "Y", "N", "U"])) for _ in range(2))
        town, fee = (("Zürich", 1.25), ("Orléans", 1.4))[at % 2]
        charges = 1000 + 100 * (size + random.normal()) if at % 7 else None
        stay = round(20 + 3 * size) if at % 5 else None
        # A driver may cut a float short on its way into a decimal column.
        money = [x and Decimal(f"{x:.2f}") for x in (fee, charges, 1 + at % 3 / 4)]
        tag = f"{'aA'[at % 2]}{at // 2}"
        hospital = truth if at % 11 else "N"
        rides.append((f"r{at}", tag, town, police, ems, hospital, *money, stay))
        if at % 3 == 0:
            frequency, day = "weekly" if at % 9 else "monthly", date(2024, 3, 1 + at % 4)
            calls.append((str(at), ("Acme", "ACME")[at % 2], frequency, day))
    return {"rides": rides, "people": [(at,) for at in range(80)], "calls": calls}


def _estimates(report: RunReport) -> pd.DataFrame:
    (analysis,) = report.analyses
    if analysis.error:
        raise analysis.error
    return analysis.tables["estimates"]


def _require_same(found: pd.DataFrame, expected: pd.DataFrame) -> None:
    try:
        pd.testing.assert_frame_equal(_plain(found), _plain(expected), check_dtype=False, rtol=1e-6)
    except AssertionError:
        raise DataError("The answer differs from DuckDB's. Please report this.") from None


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """The same types and order of rows, whichever database they came from."""
    values = frame.astype(object).map(lambda x: float(x) if isinstance(x, Decimal) else x)
    values = values.infer_objects()
    return values.sort_values(list(values.columns), ignore_index=True)
