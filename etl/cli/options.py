"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.", show_default=False)]
Db = Annotated[
    str | None, typer.Option("--db", metavar="URL", help="Use this database, not the job's url.")
]
Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="NAME", help="Just this analysis. May be repeated."),
]
