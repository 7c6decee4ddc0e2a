"""The command line: a thin layer over the library, with one error boundary."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from emfit import __version__

from ..errors import EmfitError
from . import demo, files, jobs, oneshot, profile, self_test, study
from .options import Verbose
from .outcome import outlasting_streams, print_error, worded

# The commands and options whose real result is in a database or a file.
_SAVING = ("run", "drop", "demo", "load", "export", "report", "--out", "--to-db", "--save-job")

app = typer.Typer(
    name="emfit",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in (
    demo.demo,
    profile.profile,
    *(jobs.run, jobs.check, jobs.sql, jobs.runs, jobs.drop),
    *(oneshot.crosstab, oneshot.latent, oneshot.diary, oneshot.impute, oneshot.link),
    *(files.report, files.load, files.export),
    *(jobs.dbt, jobs.schema),
    self_test.self_test,
):
    app.command()(command)
app.add_typer(study.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"emfit {__version__}")
        raise typer.Exit


@app.callback()
def _emfit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Estimate what a table would look like if nothing were missing.

    Example: emfit demo
    """


def _calm_the_collector() -> None:
    """Otherwise it walks every imported module many times over, and once more at exit."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments` this is the console script, and has the process to itself."""
    if arguments is not None:
        _main(arguments)
        return
    _calm_the_collector()
    words = {word.partition("=")[0] for word in sys.argv[1:]}
    with outlasting_streams(only_prints=words.isdisjoint(_SAVING)):
        _main(None)


def _main(arguments: list[str] | None) -> None:
    try:
        # On Windows, Typer would expand a quoted pattern of files, which is meant for emfit.
        app(arguments, prog_name="emfit", windows_expand_args=False)
    except EmfitError as error:
        print_error(f"Error: {worded(error)}")
        sys.exit(error.exit_code)
