"""One analysis from the command line, with no job file."""

from typing import Annotated, Any

import typer

from ..errors import EmfitError
from ..system import as_typed
from .flag_values import (
    agreements,
    as_options,
    by_variable,
    codes,
    comparisons,
    merge,
    names,
    pairs,
    read_toml_line,
    refuse_idle,
)
from .option_groups import Keys, Text, Texts, flags_of, option, with_groups
from .options import SOURCE, FileKeys, RunOptions, Source
from .outcome import print_error, worded
from .table_options import Compare, TableOptions

Effect = Annotated[Keys, flags_of("effect")]

# These describe how a person's programs save files, so a roster shares them with its diary.
_SHARED_FORM = ("delimiter", "encoding", "decimal", "date_order", "ragged")


@with_groups
def crosstab(
    *,
    source: Source,
    variables: Annotated[
        list[str], typer.Argument(metavar="VARIABLE", help="Categorical columns.")
    ],
    table: TableOptions,
    effect: Effect,
    keys: Annotated[Keys, flags_of("crosstab")],
    run: RunOptions,
    reading: FileKeys,
) -> None:
    """Complete a table of categorical variables that have gaps.

    Nothing is written unless you ask. COLUMNS and CODES are lists with commas and no spaces.

    Example: emfit crosstab riders.csv police ems --unknown U --by year
    """
    variables = names(variables)
    settings = {"source": {"path": source, **reading}, "variables": variables}
    _run("crosstab", settings | table.settings(variables, keys, effect), run)


@with_groups
def latent(
    *,
    source: Source,
    reports: Annotated[
        list[str], typer.Argument(metavar="REPORT", help="Columns that report the same fact.")
    ],
    dependent: Annotated[
        Texts,
        option("--dependent", "REPORT,REPORT", "A pair whose errors go together. May be repeated."),
    ] = None,
    table: TableOptions,
    effect: Effect,
    keys: Annotated[Keys, flags_of("latent")],
    run: RunOptions,
    reading: FileKeys,
) -> None:
    """Estimate a hidden fact, and each source's accuracy, from reports that disagree.

    Nothing is written unless you ask. COLUMNS and CODES are lists with commas and no spaces.

    Example: emfit latent helmets.csv police ems hospital --truth helmet --unknown U --variables died --exposure helmet --baseline N --event died=Y
    """  # noqa: E501
    reports = names(reports)
    settings = {"source": {"path": source, **reading}, "reports": reports}
    settings |= table.settings(reports, keys, effect)
    _run("latent", settings | {"dependent": [names([pair]) for pair in dependent or ()]}, run)


@with_groups
def diary(
    *,
    source: Annotated[str, typer.Argument(metavar="CALLS", help=f"One row a call. {SOURCE}")],
    roster: Annotated[
        str,
        option(
            "--roster",
            "SOURCE",
            "One row a respondent. Give its own settings as in --set roster.header_row=3.",
        ),
    ],
    respondent: Annotated[list[str], option("--respondent", "COLUMNS", "The key in both.")],
    classes: Annotated[
        list[str], option("--classes", "NAME=DAYS,...", "Each frequency with its period.")
    ],
    roster_sheet: Annotated[Text, option("--roster-sheet", "NAME", "The roster's sheet.")] = None,
    unknown: Annotated[
        Texts, option("--unknown", "CODES", "Frequencies that mean not known.")
    ] = None,
    compare: Compare = None,
    keys: Annotated[Keys, flags_of("diary")],
    run: RunOptions,
    reading: FileKeys,
) -> None:
    """Estimate planned frequencies from a short diary.

    Nothing is written unless you ask. COLUMNS and CODES are lists with commas and no spaces.

    Example: emfit diary calls.csv --roster physicians.csv --respondent physician_id --frequency frequency --subject company --classes weekly=7,monthly=28,quarterly=84 --window-days 7
    """  # noqa: E501
    from ..sources.files.formats import applicable

    calls_file = reading
    roster_file = {} if roster_sheet is None else {"sheet": roster_sheet}
    for key in _SHARED_FORM:
        if key in calls_file and key in applicable(roster):
            roster_file[key] = calls_file[key] if key in applicable(source) else calls_file.pop(key)
    settings = {
        "source": {"path": source, **calls_file},
        "roster": {"path": roster, **roster_file},
        "respondent": ids if len(ids := names(respondent)) > 1 else ids[0],
        "classes": pairs("--classes", names(classes)),
        "unknown": codes(unknown),
        "compare": comparisons(compare),
        **keys,
    }
    _run("diary", settings, run)


@with_groups
def impute(
    *,
    source: Source,
    variables: Annotated[list[str], typer.Argument(metavar="VARIABLE", help="Numeric columns.")],
    unknown: Annotated[
        Texts,
        option("--unknown", "[VARIABLE=]CODES", "Numbers or words that mean not known."),
    ] = None,
    transform: Annotated[
        Texts,
        option("--transform", "[VARIABLE=]NAME", "log, log1p or none. May be repeated."),
    ] = None,
    bounds: Annotated[
        Texts,
        option("--bounds", "[VARIABLE=]LOW,HIGH", "The possible values, as in gcs=3,15."),
    ] = None,
    keys: Annotated[Keys, flags_of("t")],
    run: RunOptions,
    reading: FileKeys,
) -> None:
    """Fill in the gaps of numeric columns, with a multivariate t.

    Nothing is written unless you ask. COLUMNS and CODES are lists with commas and no spaces.

    Example: emfit impute hospital.csv charges length_of_stay injury_score --id stay_id --transform charges=log,length_of_stay=log --out completed.csv
    """  # noqa: E501
    variables, transforms = names(variables), names(transform)
    default = [each for each in transforms if "=" not in each]
    named = pairs("--transform", [each for each in transforms if "=" in each])
    if len(default) > 1:
        raise typer.BadParameter("name one for all variables.", param_hint="--transform")
    if default:
        taken = {name.casefold() for name in named}
        named = {name: default[0] for name in variables if name.casefold() not in taken} | named
    everywhere, own = by_variable("--unknown", unknown, variables)
    all_ends, own_ends = by_variable("--bounds", bounds, variables)
    # By name, so that a --set for one variable leaves the others' codes in place.
    markers = {name: everywhere + own.get(name, []) for name in variables}
    settings = {
        "source": {"path": source, **reading},
        "variables": variables,
        "unknown": {name: values for name, values in markers.items() if values},
        "transform": named,
        "bounds": {name: ends for name in variables if (ends := own_ends.get(name, all_ends))},
        **keys,
    }
    _run("t", settings, run)


@with_groups
def link(
    *,
    source: Source,
    to: Annotated[str, typer.Argument(metavar="TO", help="The file to link to, as SOURCE.")],
    to_key: Annotated[list[str], option("--to-id", "COLUMNS", "The key of each record of TO.")],
    block: Annotated[
        Texts,
        option("--block", "COLUMN[=LOW..HIGH]", "Candidates agree on it, or differ by so much."),
    ] = None,
    match: Annotated[
        Texts,
        option("--match", "COLUMN[=LEVELS]", "A column to compare, as in sex or age=0,-1..1."),
    ] = None,
    unknown: Annotated[
        Texts, option("--unknown", "[COLUMN=]CODES", "Values that mean not known.")
    ] = None,
    keys: Annotated[Keys, flags_of("link", but=["by"])],
    run: RunOptions,
    reading: FileKeys,
) -> None:
    """Draw linkages between two files that share no key.

    Nothing is written unless you ask. To analyse the linked records, add --save-job, and then an analysis with source = { analysis = "NAME" }.

    Example: emfit link crash_riders.csv hospital_stays.csv --id person --to-id stay --block day=-1..1 --match day=0,1,-1 --match hour=0,1,2 --match county,sex --match age=0,-1..1 --variables helmet --unknown U
    """  # noqa: E501
    blocked, matched = agreements(block), agreements(match)
    if any(each != "exact" and len(each) > 1 for each in blocked.values()):
        raise typer.BadParameter("give a column one range, as in day=-1..1.", param_hint="--block")
    settings = {
        "source": {"path": source, **reading},
        **keys,
        "to": {"source": {"path": to}, "id": names(to_key)},
        "block": {name: x if x == "exact" else x[0] for name, x in blocked.items()},
        "match": matched,
    }
    columns = [*keys.get("variables", ()), *blocked, *matched, *filter(None, [keys.get("outcome")])]
    everywhere, own = by_variable("--unknown", unknown, columns)
    books = {name: {"unknown": values} for name, values in own.items()}
    _run("link", settings | {"unknown": everywhere, "codes": books}, run)


def _run(model: str, flags: dict[str, Any], options: RunOptions) -> None:
    from ..job.oneshot import OneShot
    from ..publish.export import input_files
    from ..publish.export.guide import guide_to_analysis
    from ..publish.export.writing import Destination
    from ..runner import fit_job, run_job
    from ..show.terminal.printer import print_line, print_report
    from ..show.terminal.progress import progress_observer

    settings = {key: value for key, value in flags.items() if value not in (None, [], {})}
    for line in options.lines or ():
        merge(settings, read_toml_line(line))
    refuse_idle(
        ("--format", options.format, "--out", options.out),
        ("--rebuild", options.rebuild, "--to-db", options.to_db),
        ("history", settings.get("history"), "--to-db", options.to_db or options.save_job),
        ("--replace", options.replace, "--out or --save-job", options.out or options.save_job),
    )
    params = pairs("--param", options.params or [])
    shot = OneShot.of(model, settings, options.name, options.db, options.to_db, params)
    job = shot.job()
    destination = None
    if options.out:
        inputs = input_files(job)
        destination = Destination.choose(options.out, options.format, inputs, options.replace)
    if options.save_job:
        shot.check_job_file(options.save_job, options.replace)

    with progress_observer() as observer:
        common: dict[str, Any] = {"strict": options.strict, "observer": observer}
        if options.to_db:
            report = run_job(job, rebuild=options.rebuild, raise_errors=False, **common)
        else:
            report = fit_job(job, raise_errors=False, **common)
    result = report[shot.name]
    if result.error:
        print_error(_with_options(result.error, dict(result.settings)))
        raise typer.Exit(result.exit_code)
    print_report(report, options.detail)
    if destination:
        guide = guide_to_analysis(shot.name, result.settings, result.frames)
        written = destination.write_analysis(
            shot.name, result.frames, result.settings.main_table, guide
        )
        print_line(f"Wrote {', '.join(written)} to {destination.path}.")
    elif not (options.to_db or options.save_job):
        print_line("Nothing was written. To keep every table in full, add --out results.xlsx.")
    if options.save_job:
        variables = shot.save(options.save_job)
        again = ["emfit", "run", str(options.save_job), *(["--strict"] if options.strict else [])]
        print_line(f"Saved the job. Repeat it with: {as_typed(*again)}")
        if variables:
            print_line(f"It holds no secret. Set {', '.join(variables)} in the environment.")


def _with_options(error: EmfitError, settings: dict[str, Any]) -> str:
    """The message, whose remedy is worded for a job file, with the options that do the same."""
    from ..values.advice import toml_line

    message = f"Error: {worded(error)}"
    # What the message withholds from a log must not come out in the options.
    if not error.remedy or any(toml_line(*each) not in message for each in error.remedy.items()):
        return message
    names = [*settings.get("variables", ()), *settings.get("reports", ()), settings.get("outcome")]
    options = as_options(error.remedy, [*filter(None, names)])
    return f"{message}\nOn the command line, that is: {options}"
