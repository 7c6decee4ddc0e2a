"""Arguments that several commands share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .option_groups import option

if TYPE_CHECKING:
    from ..job.job_file import Job


@dataclass(frozen=True)
class JobOptions:
    """Which job, which of its analyses, and which databases."""

    path: Annotated[Path, typer.Argument(metavar="JOB", help="The job file.", show_default=False)]
    only: Annotated[
        list[str] | None,
        option("--only", "NAME", "Just this analysis, or a pattern: 'helmet_*'. May be repeated."),
    ] = None
    db: Annotated[str | None, option("--db", "URL", "Use this database, not the job's url.")] = None
    target_db: Annotated[
        str | None, option("--target-db", "URL", "The database of the results.")
    ] = None
    target_schema: Annotated[
        str | None, option("--target-schema", "NAME", "The schema of the results.")
    ] = None

    def load(self, params: Mapping[str, object] | None = None) -> "Job":
        from ..job.job_file import load_job

        job = load_job(
            self.path, self.db, params, target_db=self.target_db, target_schema=self.target_schema
        )
        return job.only(self.only or ())
