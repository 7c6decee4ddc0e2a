"""Trying emfit on a user's own database and driver, with small synthetic tables."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.schema import DropTable

# Installed under `emfit` from a folder beside it, where mypy does not look.
from emfit.sample_data import trials  # type: ignore[import-not-found, unused-ignore]

from .database.address import from_command_line, target_address
from .database.backends import backend_for
from .database.backends.statements import run_raw
from .database.borrowed import Db
from .database.config import DatabaseSettings
from .database.connection import connect
from .database.failures import SourceOnly
from .errors import DataError, EmfitError, JobError
from .job.job_file import Job
from .models import parse_analysis
from .profile.document import document
from .profile.looking import Request, profile
from .publish import read_results
from .publish.join import join_sql
from .run_report import RunReport
from .runner import fit_job, run_job
from .sources.reader import open_reader
from .termination import unwinding_on_sigterm

Answer = Mapping[str, pd.DataFrame]

_TRIALS = tomllib.loads(trials.JOB)
ANALYSES: dict[str, dict[str, Any]] = _TRIALS["analysis"]
# A table's join and a diary's are different SQL.
PUBLISHED = {"a crosstab": ANALYSES["Größe"], "a diary": ANALYSES["panel"]}
_PROFILED = ["Day", "Select", "Éms", "Charges", "Length", "nurse"]


@dataclass(frozen=True)
class Finding:
    subject: str
    error: EmfitError | None = None
    skipped: str | None = None  # why it does not apply to this database


def self_test(db: Db, schema: str | None, report: Callable[[Finding], None]) -> None:
    """Compare the answers from `db` with DuckDB's, for every kind of SQL that emfit sends."""
    with (
        unwinding_on_sigterm(),
        closing(duckdb.connect()) as memory,
        _Scratch(db, schema).filled() as theirs,
        _Scratch(memory, "main").filled() as ours,
    ):

        def compared(subject: str, ask: Callable[[_Scratch], Answer]) -> Finding:
            return _tried(subject, lambda: _require_same(ask(theirs), ask(ours)))

        report(Finding("connecting, and making the test tables"))
        for settings in ANALYSES.values():
            report(compared(settings["title"], methodcaller("fitted", settings)))
        report(compared("a profile", _Scratch.profiled))
        report(_tried("the error for a wrong name", theirs.misspell))
        for kind, settings in PUBLISHED.items():
            subject = f"publishing {kind}, and its join"
            if theirs.holds_results:
                report(Finding(subject, skipped="the schema already has tables of emfit's"))
            else:
                report(compared(subject, methodcaller("published", settings)))


def _tried(subject: str, check: Callable[[], None]) -> Finding:
    try:
        check()
    except SourceOnly:
        return Finding(subject, skipped="this database is a source only; use target_url")
    except EmfitError as error:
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
        self._backend = backend_for(self._address)
        self._tables = {
            name: self._table(f"{self._prefix}_{name}", kinds)
            for name, kinds in trials.COLUMNS.items()
        }
        self.holds_results = True  # until it is known, nothing of emfit's is dropped

    @contextmanager
    def filled(self) -> Iterator["_Scratch"]:
        with self._writing() as connection:
            self.holds_results = any(name.startswith("emfit_") for name in self._names(connection))
            self._quoted = connection.dialect.identifier_preparer.format_table
        try:
            with self._writing() as connection:
                for table in self._tables.values():
                    self._backend.create_source(connection, table)
            with self._writing() as connection:
                for name, rows in trials.rows().items():
                    numbered = [(line, *row) for line, row in enumerate(rows)]
                    self._backend.fill_source(connection, self._tables[name], numbered)
            yield self
        finally:
            made = (self._prefix,) if self.holds_results else (self._prefix, "emfit_")
            with self._writing() as connection:
                for name in self._names(connection):
                    if name.startswith(made):
                        run_raw(connection, DropTable(self._table(name, {})))

    def fitted(self, settings: Mapping[str, Any]) -> Answer:
        return _tables(fit_job(self._job(settings), raise_errors=False))

    def profiled(self) -> Answer:
        rides = self._tables["rides"].fullname
        opener = partial(open_reader, self._settings, Path.cwd(), {}, [rides])
        found = document(profile(Request(rides, _PROFILED, by=["link"]), opener))
        return {"profile": pd.DataFrame(_leaves(found), columns=["place", "text", "number"])}

    def misspell(self) -> None:
        try:
            self.fitted({**ANALYSES["common"], "source": "SELECT absent FROM rides"})
        except JobError:
            return
        raise DataError("A column that does not exist was not refused.")

    def published(self, settings: Mapping[str, Any]) -> Answer:
        """The stored tables, and the size of what their join to the records returns."""
        job = self._job(settings)
        (name,) = job.analyses
        for _ in range(2):  # the second run replaces the first one's rows
            suffixes = _tables(run_job(job, raise_errors=False))
        stored = read_results(job)[name].tables
        found = {suffix: stored[suffix].frame.drop(columns="run_id") for suffix in suffixes}
        join = join_sql(job, name).replace(":", r"\:")
        with connect(self._address) as database:
            query = sa.text(f"SELECT COUNT(*), SUM(probability) FROM ({join}) joined")
            return {
                **found,
                "join": pd.DataFrame([tuple(database.connection.execute(query).one())]),
            }

    def _job(self, settings: Mapping[str, Any]) -> Job:
        name = f"{self._prefix}_{settings['model']}"
        analyses = {name: parse_analysis(self._located(settings), "The self-test")}
        return Job(name, Path.cwd(), self._settings, _TRIALS["params"], analyses)

    def _located(self, setting: Any) -> Any:
        """With the names that the tables have here."""
        if isinstance(setting, Mapping):
            return {key: self._located(value) for key, value in setting.items()}
        if not isinstance(setting, str):
            return setting
        if setting in self._tables:
            return self._tables[setting].fullname
        named = rf"(?<=FROM )({'|'.join(self._tables)})\b"
        return re.sub(named, lambda name: self._quoted(self._tables[name[0]]), setting)

    def _table(self, name: str, kinds: Mapping[str, Any]) -> sa.Table:
        # Some servers insist on a primary key.
        key = sa.Column("line", sa.Integer(), primary_key=True, autoincrement=False)
        columns = map(sa.Column, kinds, kinds.values())
        return sa.Table(name, sa.MetaData(), key, *columns, schema=self._schema)

    def _names(self, connection: sa.Connection) -> list[str]:
        return self._backend.tables(connection, self._schema)

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with connect(self._address, write=True, atomic=False) as database:
            yield database.connection
            database.connection.commit()


def _tables(report: RunReport) -> Answer:
    (analysis,) = report.analyses
    if analysis.error:
        raise analysis.error
    return analysis.tables


def _leaves(part: Any, place: str = "") -> Iterator[tuple[str, str | None, float | None]]:
    """Each value of a JSON document with its place, as text or as a number."""
    if isinstance(part, dict | list):
        for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _leaves(inner, f"{place}/{key}")
    else:
        yield (place, None, part) if isinstance(part, int | float) else (place, str(part), None)


def _require_same(found: Answer, expected: Answer) -> None:
    for name, frame in expected.items():
        try:
            pd.testing.assert_frame_equal(
                _plain(found[name]), _plain(frame), check_dtype=False, rtol=1e-6
            )
        except (AssertionError, KeyError):
            raise DataError(
                f"The answer differs from DuckDB's, in `{name}`. Please report this."
            ) from None


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """The same types and order of rows, whichever database they came from."""

    def plain(value: Any) -> Any:
        if pd.isna(value):
            return None
        if isinstance(value, date):
            return str(value).removesuffix(" 00:00:00")
        return float(value) if isinstance(value, Decimal | bool) else value

    def order(row: list[Any]) -> list[str]:
        return [f"{x:.5g}" if isinstance(x, float) else str(x) for x in row]

    rows = [[*map(plain, row)] for row in frame.astype(object).itertuples(index=False)]
    return pd.DataFrame(sorted(rows, key=order), columns=frame.columns)
