"""A diary's details and methods."""

import math
from dataclasses import replace

from emfit.diary.misfit import MISFIT_LEVEL

from ...outputs.blocks import (
    Heading,
    Section,
    count,
    counted,
    in_words,
)
from ..describing import methods as shared
from ..describing.sections import convergence, simulated
from ..results import Results
from . import summary
from .settings import DiarySettings


def details(results: Results[DiarySettings]) -> list[Section]:
    classes = summary.classes(results)
    estimates = [*summary.measures(results), summary.completed(results)]
    cells = results.tables["simulated"]
    cells = cells.assign(called=cells["called"].map({True: "yes", False: "no"}))
    worded = replace(results, tables={**results.tables, "simulated": cells})
    return [
        Section(Heading.MISSING, [summary.observed(results)]),
        Section(Heading.ESTIMATES, estimates),
        simulated(
            worded, {**classes, "called": ["yes", "no"]}, "respondent", "with a frequency noted"
        ),
        convergence(results, classes),
    ]


def methods(results: Results[DiarySettings]) -> list[str]:
    settings = results.settings
    classes = [f"{name} (every {counted(days, 'day')})" for name, days in settings.classes.items()]
    days = settings.window_days
    length = f" of {counted(days, 'day')}" if isinstance(days, int | float) else ""
    blank, conflicting = results.total("n_blank"), results.total("n_conflicting")
    kinds = f"Blank ({count(blank)}) and conflicting ({count(conflicting)})"
    kinds = "Any blank or conflicting" if math.isnan(blank) else kinds
    sentences = [
        f"From diaries{length} kept by {results.size('respondent')}, we "
        f"estimated the share whose planned frequency is {in_words([*classes, 'never'], 60)}, "
        "treating the frequency of respondents with no call as missing (after Nygren and "
        f"Coopersmith). The likelihood was maximised by {shared.algorithm(results)}.",
        _detection(results),
        "The diary period was assumed to be typical, the noted frequencies to be true and the "
        f"classes to be complete{', and every call to be recorded' * (not settings.detection)}.",
        f"{kinds} reports of the frequency "
        "were kept, and assumed unrelated to the true class." * bool(blank or conflicting),
        shared.groups(results),
        "Overall estimates come from one fit to the whole roster." * settings.overall,
        shared.survey(results),
        f"The {results.confidence} intervals are profile-likelihood intervals"
        f"{', scaled by the design effect' * bool(settings.design_columns)}.",
        "Where the data allow a test, the model was compared with a free multinomial by a "
        f"likelihood ratio{' with a Rao–Scott correction' * bool(settings.design_columns)}, and "
        f"rejected below p = {MISFIT_LEVEL:g}.",
        "Reach is the share in any class but never, and the rate is the mean number of calls in "
        f"{counted(settings.rate_days, 'day')}. Frequency is that mean among those reached. "
        "Naive estimates take no call to mean never. "
        "The observed rate is the calls that were logged, scaled to the same number of days.",
    ]
    if settings.subject is not None:
        sentences.append(
            f"Share of voice is the rate of one {settings.subject} over the sum of all their rates."
        )
    if settings.date is not None:
        sentences.append("A respondent's entries for one subject and day were counted as one call.")
    if settings.start is not None:
        sentences.append("Calls dated outside a respondent's diary were excluded.")
    if any(settings.compared_column(each) not in settings.by for each in settings.compare):
        sentences.append("Contrasts allow for the respondents that the groups share.")
    if isinstance(settings.universe, str):
        sentences.append(
            f"Reach and rate were projected to the population given in {settings.universe}."
        )
    elif settings.universe:
        sentences.append(
            f"Reach and rate were projected to a population of {count(settings.universe)}"
            f"{' in each group' * bool(settings.by)}."
        )
    return sentences


def _has_one_length(results: Results[DiarySettings]) -> bool:
    return isinstance(results.settings.window_days, int | float)


def _detection(results: Results[DiarySettings]) -> str:
    settings = results.settings
    if settings.detection:
        chances = (f"{chance:g} for {name}" for name, chance in settings.detection.items())
        return f"The chance of a call in the diary was taken as {in_words(chances, 60)}."
    if settings.timing == "observed":
        return (
            "A class was taken to appear with chance min(1, (window / period) / m), where m is the "
            "mean number of calls among its respondents who logged any. Standard errors and "
            "intervals allow for the error of m."
        )
    arrive, chance = {
        "regular": ("at regular intervals", "min(1, window / period)"),
        "random": ("at random", "1 − exp(−window / period)"),
    }[settings.timing]
    own = "" if _has_one_length(results) else ", where the window is each diary's own length"
    return (
        f"Calls were assumed to arrive {arrive}, so that a class appears with chance {chance}{own}."
    )
