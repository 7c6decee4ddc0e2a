"""Simulation studies, and planning a diary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import JobError, listed, nearest
from .flag_values import pairs, refuse_idle
from .option_groups import option, switch, with_groups
from .options import Format, Out

if TYPE_CHECKING:
    from emfit.study.diary import Scenario

    from ..studies import Study

_MAX_LISTED = 50

Missing = Annotated[float | None, option("--missing", "X", "The share of gaps. Default: 0.2.")]


@dataclass(frozen=True)
class StudyOptions:
    confidence: Annotated[
        float, option("--confidence", "X", "The intervals' level. Default: 0.95.")
    ] = 0.95
    seed: Annotated[int, option("--seed", "N", "Seeds the random draws. Default: 0.")] = 0
    out: Out = None
    format: Format = None
    db: Annotated[str | None, option("--db", "URL", "Publish the tables to this database.")] = None
    name: Annotated[
        str | None, option("--name", "NAME", "Starts the tables' names, in place of study_KIND.")
    ] = None
    replace: Annotated[bool, switch("--replace", "With --out: replace existing files.")] = False
    rebuild: Annotated[
        bool, switch("--rebuild", "With --db: accept a change in the tables' shape.")
    ] = False

    def check(self) -> None:
        from emfit.checks import MAX_SEED

        if not 0.5 <= self.confidence <= 0.9999:
            raise JobError("--confidence must be from 0.5 to 0.9999, such as 0.95.")
        if not 0 <= self.seed <= MAX_SEED:
            raise JobError(f"--seed must be a whole number from 0 to {MAX_SEED}.")
        refuse_idle(
            ("--format", self.format, "--out", self.out),
            ("--replace", self.replace, "--out", self.out),
            ("--rebuild", self.rebuild, "--db", self.db),
            ("--name", self.name, "--out or --db", self.out or self.db),
        )


@with_groups
def diary(
    *,
    preset: Annotated[
        list[str] | None,
        option("--preset", "NAME", "The paper's four or seven classes. Default: both."),
    ] = None,
    classes: Annotated[
        list[str] | None, option("--classes", "NAME=DAYS,...", "Your own classes and periods.")
    ] = None,
    shares: Annotated[
        list[str] | None,
        option("--shares", "X,...", "Each class's share, in order. never takes the rest."),
    ] = None,
    arrivals: Annotated[
        str, option("--arrivals", "NAME", "regular (default) or random.")
    ] = "regular",
    windows: Annotated[
        list[str] | None,
        option("--windows", "DAYS,...", "Diary lengths. Default: 7; with --classes, 7,14,28."),
    ] = None,
    sizes: Annotated[
        list[str] | None,
        option("--sizes", "N,...", "Numbers of respondents. Default: nine, from 25 to 10000."),
    ] = None,
    margin: Annotated[
        float, option("--margin", "X", "The margin of error to plan for. Default: 0.05.")
    ] = 0.05,
    samples: Annotated[int, option("--samples", "N", "Of each size. Default: 1000.")] = 1000,
    options: StudyOptions,
) -> None:
    """Find how many respondents and how long a diary you need.

    It also measures EM against the naive estimate. With no options, it repeats the study of
    Nygren and Coopersmith.

    Example: emfit study diary --classes weekly=7,monthly=28 --shares 0.2,0.5 --sizes 200,1000
    """
    from emfit.study.diary import MAX_RESPONDENTS, PAPER_SIZES

    from ..studies import diary_study

    scenarios = _scenarios(preset, classes, shares, arrivals)
    days = sorted(set(_numbers("--windows", windows))) or ([7, 14, 28] if classes else [7])
    people = sorted(set(_numbers("--sizes", sizes) or PAPER_SIZES))
    if not all(1 <= size <= MAX_RESPONDENTS and size % 1 == 0 for size in people):
        raise JobError(
            f"--sizes takes whole numbers from 1 to {MAX_RESPONDENTS}, with commas only between "
            "them, as in 500,2000."
        )
    whole = [int(size) for size in people]
    _run("diary", options, samples, partial(diary_study, scenarios, whole, days, margin))


@with_groups
def t(
    *,
    rows: Annotated[int | None, option("--rows", "N", "Of each sample. Default: 200.")] = None,
    variables: Annotated[int | None, option("--variables", "N", "Default: 3.")] = None,
    df: Annotated[
        float | None, option("--df", "X", "The true degrees of freedom, or inf. Default: 3.")
    ] = None,
    correlation: Annotated[
        float | None, option("--correlation", "X", "Of every pair. Default: 0.5.")
    ] = None,
    missing: Missing = None,
    methods: Annotated[
        list[str] | None,
        option("--methods", "NAME,...", "Of em, sem, mcem, auto, normal and mean. Default: all."),
    ] = None,
    samples: Annotated[int, option("--samples", "N", "Default: 200.")] = 200,
    options: StudyOptions,
) -> None:
    """Compare ways to fill the gaps in heavy-tailed data.

    EM, stochastic EM and Monte Carlo EM for the t, against normal EM and mean filling. The default
    is the kind of case in Kinyanjui and others (2020).

    Example: emfit study t --samples 20
    """
    from emfit.study.t import METHODS

    from ..studies import t_study

    given = _given(rows=rows, variables=variables, df=df, correlation=correlation, missing=missing)
    chosen = [name.lower() for name in _items("--methods", methods)] or METHODS
    _run("t", options, samples, partial(t_study, given, chosen))


@with_groups
def linkage(
    *,
    records: Annotated[int | None, option("--records", "N", "In each file. Default: 300.")] = None,
    cells: Annotated[
        list[str] | None,
        option("--cells", "NN,NY,YN,YY", "The true table. Default: 0.35,0.15,0.1,0.4."),
    ] = None,
    missing: Missing = None,
    linkages: Annotated[
        int | None, option("--linkages", "N", "Imputed linkages. Default: 5.")
    ] = None,
    error_rates: Annotated[
        list[str] | None,
        option("--error-rates", "X,...", "Shares of wrong links. Default: 0,0.05,0.15,0.3."),
    ] = None,
    samples: Annotated[int, option("--samples", "N", "Default: 1000.")] = 1000,
    options: StudyOptions,
) -> None:
    """Measure what linkage error does to a crosstab.

    Bias and coverage under Rubin's rules, against taking the stacked linkages as one sample, and
    against the true links.

    Example: emfit study linkage --error-rates 0.05,0.2 --samples 200
    """
    from emfit.study.linkage import ERROR_RATES

    from ..studies import linkage_study

    table = _numbers("--cells", cells) or None
    given = _given(records=records, cells=table, missing=missing, linkages=linkages)
    rates = sorted(set(_numbers("--error-rates", error_rates))) or ERROR_RATES
    _run("linkage", options, samples, partial(linkage_study, given, rates))


def _scenarios(
    preset: list[str] | None, classes: list[str] | None, shares: list[str] | None, arrivals: Any
) -> dict[str, "Scenario"]:
    from emfit.study.diary import PRESETS, Scenario

    if not (classes or shares):
        names = [name.lower() for name in _items("--preset", preset)] or list(PRESETS)
        if unknown := [name for name in names if name not in PRESETS]:
            raise JobError(f"--preset: there is no {unknown[0]!r}. {nearest(unknown[0], PRESETS)}")
        return {name: replace(PRESETS[name], arrivals=arrivals) for name in names}
    if preset:
        raise JobError("--preset has its own classes and shares. Give either it or yours.")
    if not (classes and shares):
        raise JobError("Give both, as in --classes weekly=7,monthly=28 --shares 0.2,0.5.")
    periods = pairs("--classes", _items("--classes", classes))
    days = _numbers("--classes", [str(period) for period in periods.values()])
    named = dict(zip(periods, days, strict=True))
    return {"custom": Scenario(named, _numbers("--shares", shares), arrivals)}


def _items(flag: str, given: list[str] | None) -> list[str]:
    items = [item.strip() for text in given or () for item in text.split(",")]
    if len(items) > _MAX_LISTED or not all(items):
        raise JobError(f"{flag} takes from 1 to {_MAX_LISTED} values, with a comma between each.")
    return items


def _numbers(flag: str, given: list[str] | None) -> list[float]:
    numbers = []
    for item in _items(flag, given):
        try:
            numbers.append(float(item))
        except ValueError:
            raise JobError(f"{flag}: write a plain number in place of {listed([item])}.") from None
    return numbers


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _run(model: str, options: StudyOptions, samples: int, run: Callable[..., "Study"]) -> None:
    from emfit.errors import InputError
    from emfit.loop import Progress

    from ..outputs.blocks import in_words
    from ..show.studies import summarise
    from ..show.terminal.printer import print_blocks, print_line
    from ..show.terminal.progress import progress_observer
    from ..studies import Keeper
    from ..termination import unwinding_on_sigterm

    options.check()
    if samples < 2:
        raise JobError("--samples must be at least 2.")
    name = f"study_{model}" if options.name is None else options.name
    keeper = Keeper.choose(
        name, options.db, options.rebuild, options.out, options.format, options.replace
    )
    with progress_observer() as observer:

        def stage(part: str) -> Progress:
            observer.stage(part, "fitting")
            return observer.progress

        try:
            study = run(stage, samples=samples, confidence=options.confidence, seed=options.seed)
        except InputError as error:
            raise JobError(str(error)) from None
    print_blocks(summarise(study))
    with unwinding_on_sigterm():
        for tables, place in keeper.keep(study):
            print_line(f"Wrote {in_words(tables)} to {place}.")


app = typer.Typer(name="study", no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _study() -> None:
    """Run a simulation study, or plan a diary.

    Nothing is written unless you ask.

    Example: emfit study diary --preset four
    """


for command in (diary, t, linkage):
    app.command()(command)
