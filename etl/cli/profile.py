"""`emfit profile`: a first look at a source."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import redacted, revealed
from ..system import as_typed
from .flag_values import by_column, names, pairs, refuse_idle
from .option_groups import Texts, option, switch, with_groups
from .options import AsJson, FileKeys, Source, SourceDb, SourceParams


@with_groups
def profile(
    *,
    source: Source,
    columns: Annotated[
        Texts, typer.Argument(metavar="[COLUMN]", help="The columns to look at. Default: all.")
    ] = None,
    by: Annotated[Texts, option("--by", "COLUMNS", "Show the gaps in each group of these.")] = None,
    count: Annotated[
        str | None, option("--count", "COLUMN", "How many records each row stands for.")
    ] = None,
    unknown: Annotated[
        Texts, option("--unknown", "[COLUMN=]CODES", "Values that you know to mean not known.")
    ] = None,
    real: Annotated[
        Texts, option("--real", "[COLUMN=]CODES", "Suspect values that are true answers.")
    ] = None,
    db: SourceDb = None,
    params: SourceParams = None,
    as_json: AsJson = False,
    save_job: Annotated[
        Path | None, option("--save-job", "FILE", "Write a draft job, with the codes to confirm.")
    ] = None,
    overwrite: Annotated[bool, switch("--replace", "Replace an existing job file.")] = False,
    reading: FileKeys,
) -> None:
    """Take a first look at a source: its columns, suspect codes and gaps, and what predicts them.

    The database does the counting. No id or rare text is printed.

    Example: emfit profile riders.csv --by year
    """
    from ..job.oneshot import OneShot
    from ..profile import looking
    from ..profile.document import document
    from ..profile.draft import draft
    from ..profile.summary import summary
    from ..show.terminal.printer import print_blocks, print_line
    from ..sources.files.names import table_name
    from ..sources.reader import open_reader

    refuse_idle(("--replace", overwrite, "--save-job", save_job))
    # Named after its file, so that two drafts from one source do not share their result tables.
    name = table_name(save_job.name) if save_job else "profile"
    located = {"source": {"path": source, **reading}}

    def one_shot(model: str, settings: Any) -> OneShot:
        return OneShot.of(model, located | settings, name, db, None, pairs("--param", params or []))

    # The source is checked and found as the draft's will be, before that has any variables.
    shot = one_shot("crosstab", {"variables": ["unchosen"]})
    if save_job:
        shot.check_job_file(save_job, overwrite)
    job = shot.job()
    spec = job.analyses[shot.name].source
    request = looking.Request(
        spec, names(columns), names(by), count, by_column(unknown), by_column(real)
    )
    found = looking.profile(
        request, partial(open_reader, job.database, job.folder, job.params, [spec])
    )
    shown = revealed if sys.stdout.isatty() and not as_json else redacted
    described = document(replace(found, warnings=[*map(shown, found.warnings)]))
    if as_json:
        print(json.dumps(described, indent=2))
    else:
        print_blocks(list(summary(described, found.label)))
    closing = "For a job to start from, name its columns and add --save-job job.toml."
    if save_job:
        drafted = draft(found, request)
        secrets = one_shot(drafted.model, drafted.settings).save(save_job, drafted.lines)
        first = "Confirm the codes in it" if drafted.needs_confirming else "Check it"
        closing = f"Saved a draft job. {first}, then: {as_typed('emfit', 'run', str(save_job))}"
        if secrets:
            closing = f"Set {', '.join(secrets)} in the environment. {closing}"
    if not as_json:
        print_line(closing)
