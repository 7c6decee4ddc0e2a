"""What every case works with: a scratch folder, databases, jobs and a race."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from emfit.etl import load_job
from emfit.etl.publish import read_results

from .timing import Timing, command

EMFIT = Path(sysconfig.get_path("scripts"), "emfit")
TWO_BY_TWO = 'model = "crosstab"\nvariables = ["a", "b"]'
# The National Crime Survey's table in Schafer (1997). The last row and column are "unknown".
TINY_COUNTS = np.array([[392, 55, 33], [76, 38, 9], [31, 7, 115]])


@dataclass(frozen=True)
class Job:
    path: Path

    def run(self, exit_code: int = 0) -> Timing:
        return command(EMFIT, "run", self.path, exit_code=exit_code)

    def result(self, suffix: str, *order: str) -> pd.DataFrame:
        """A published table, sorted by the columns `order`, with NULL last."""
        (published,) = read_results(load_job(self.path), [suffix]).values()
        return published.tables[suffix].frame.sort_values(list(order))


@dataclass(frozen=True)
class Bench:
    folder: Path
    rounds: int
    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def race(self, *runners: Callable[[], Timing]) -> list[Timing]:
        """The best timing of each. They take turns, so that a busy spell slows all alike."""
        if not self.quick:
            # This fills caches, and makes every timed run of a job replace results, as under cron.
            for runner in runners:
                runner()
        laps = [[runner() for runner in runners] for _ in range(self.rounds)]
        return [min(each, key=lambda timing: timing.seconds) for each in zip(*laps, strict=True)]

    def database(self, name: str, **tables: str | pd.DataFrame) -> Path:
        """A new DuckDB file, with a table for each query or frame."""
        path = self.folder / f"{name}.duckdb"
        with duckdb.connect(path) as connection:
            for table, rows in tables.items():
                made = connection.sql(rows) if isinstance(rows, str) else connection.from_df(rows)
                made.create(table)
        return path

    def job(self, name: str, url: str | Path, keys: str, source: str = "records") -> Job:
        path = self.folder / f"{name}.toml"
        path.write_text(
            f"[database]\nurl = '{url}'\n[analysis.{name}]\nsource = '{source}'\n{keys}\n"
        )
        return Job(path)

    def tiny(self) -> Job:
        return self.job("tiny", self.database("tiny", records=tiny_records()), TWO_BY_TWO)


def tiny_records() -> pd.DataFrame:
    return records(np.argwhere(TINY_COUNTS).repeat(TINY_COUNTS.ravel(), axis=0), ["a", "b"], 2)


def records(codes: ArrayLike, names: list[str], levels: int) -> pd.DataFrame:
    """`codes` (rows, variables) as integer columns, where the code `levels` is NULL."""
    frame = pd.DataFrame(np.asarray(codes), columns=names, dtype="Int32")
    return frame.mask(frame == levels)


def rscript_with(package: str) -> str | None:
    """The one that EMFIT_RSCRIPT names, or else the one on the PATH, if it has the package."""
    for name in (os.environ.get("EMFIT_RSCRIPT"), "Rscript"):
        if name and (rscript := shutil.which(name)):
            load = [rscript, "-e", f"library({package})"]
            if not subprocess.run(load, capture_output=True, check=False).returncode:
                return rscript
    return None
