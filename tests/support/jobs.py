"""Run jobs and commands as a user would, against a DuckDB file in a temporary folder."""

import contextlib
import io
from dataclasses import dataclass

import duckdb
import pandas as pd


@dataclass(frozen=True)
class Finished:
    code: int
    out: str
    err: str


def emfit(*arguments):
    """Run the command line in this process."""
    from emfit.etl.cli import main

    out, err = io.StringIO(), io.StringIO()
    code = 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
    return Finished(code, out.getvalue(), err.getvalue())


class Project:
    """A folder with a job file and its database."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "job.toml"
        self.database = folder / "data.duckdb"

    def load(self, **frames):
        with duckdb.connect(self.database) as connection:
            for name, frame in frames.items():
                connection.register("frame", frame)
                connection.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM frame')
        return self

    def sql(self, statement) -> pd.DataFrame:
        with duckdb.connect(self.database) as connection:
            return connection.execute(statement).df()

    def table(self, name):
        return self.sql(f'FROM "{name}"')

    def write(self, job):
        """Write the job file: `job` is all that follows its [database] table."""
        self.path.write_text(f'[database]\nurl = "duckdb:///data.duckdb"\n{job}', encoding="utf-8")
        return self

    def run(self, job, *flags):
        return emfit("run", self.write(job).path, *flags)

    def succeed(self, job, *flags):
        finished = self.run(job, *flags)
        assert finished.code == 0, finished.err
        return finished
