"""What is said of a diary: its findings, details and methods."""

import math
from dataclasses import replace

from emfit.diary.misfit import MISFIT_LEVEL
from emfit.diary.model import NEVER

from ...outputs.blocks import (
    Heading,
    Section,
    Series,
    Standing,
    Table,
    Unit,
    count,
    counted,
    in_words,
    percent,
)
from ...outputs.seen import Seen
from ..describing import methods as shared
from ..describing.findings import share_name
from ..describing.grids import cut_short, estimate_listing, listing, statistic_series, statistics
from ..describing.sections import convergence, simulated
from ..results import Order, Results
from .settings import DiarySettings


def overview(results: Results[DiarySettings]) -> str:
    again = ", counted once in each wave" if results.settings.wave else ""
    return f"{results.size('respondent')}{again}"


def series(results: Results[DiarySettings]) -> list[Series]:
    settings, estimates = results.settings, results.tables["estimates"]
    names = {
        "reach": "reach (the share ever called)",
        "rate": f"rate of calls in {settings.rate_days:g} days",
    }
    stated = statistic_series(results, "reach", "rate")
    listed = statistic_series(results, "frequency", "share_of_voice", "reached")
    for name in settings.class_names:
        rows = estimates[estimates[settings.frequency] == name]
        listed.append(Series(share_name(results, {settings.frequency: name}), rows, Unit.SHARE))
    return [
        *(replace(each, name=names[each.name]) for each in stated),
        *(replace(each, standing=Standing.LISTED) for each in listed),
    ]


def seen(results: Results[DiarySettings]) -> Seen:
    """Those with no call are a level, since the others and the roster give their number.

    Every subject is fitted against the whole roster, but only its calls bear its name.
    """
    frequency, counts = results.settings.frequency, results.apart(results.tables["counts"])
    subject = results.settings.subject
    noted = counts[frequency].astype(object).where(counts["called"].to_numpy(bool), NEVER)
    return Seen(
        counts.assign(**{frequency: noted}),
        counts["n"].to_numpy(float),
        _classes(results),
        finer=["window_days"],
        tied=True,
        absent=NEVER,
        shares_show_gaps=False,
        subject=subject,
        with_name=(counts["n"] * counts["called"]).to_numpy(float) if subject else None,
    )


def _classes(results: Results[DiarySettings]) -> Order:
    return {results.settings.frequency: [*results.settings.class_names, NEVER]}


def _observed(results: Results[DiarySettings]) -> Table:
    excerpt = results.excerpt(results.fit, {}, among=results.fit.dropna(subset="n_called"))
    n, called, blank, conflicting = (
        excerpt.rows[name] for name in ("n", "n_called", "n_blank", "n_conflicting")
    )
    kinds = {
        "no call": n - called,
        "frequency noted": called - blank - conflicting,
        "blank": blank,
        "conflicting": conflicting,
    }
    columns = {kind: [count(value) for value in values] for kind, values in kinds.items()}
    columns["called"] = list(map(percent, called, n))
    title = "Observed (unweighted)" if results.settings.weight else "Observed"
    return listing(results, title, excerpt, excerpt.rows[[]], columns)


def _completed(results: Results[DiarySettings]) -> Table:
    order = _classes(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order))
    title = "Completed: the share in each class"
    return estimate_listing(results, title, excerpt, excerpt.rows[list(order)], shares=True)


def _measures(results: Results[DiarySettings]) -> list[Table]:
    title = f"Reach (the share ever called) and rate (calls in {results.settings.rate_days:g} days)"
    return statistics(results, title, results.settings.class_reaches)


def details(results: Results[DiarySettings]) -> list[Section]:
    order = _classes(results)
    estimates = [*_measures(results), _completed(results)]
    cells = results.tables["simulated"]
    cells = cells.assign(called=cells["called"].map({True: "yes", False: "no"}))
    worded = replace(results, tables={**results.tables, "simulated": cells})
    return [
        Section(Heading.MISSING, [_observed(results)]),
        Section(Heading.ESTIMATES, estimates),
        simulated(
            worded, {**order, "called": ["yes", "no"]}, "respondent", "with a frequency noted"
        ),
        convergence(results, order),
    ]


def methods(results: Results[DiarySettings]) -> list[str]:
    settings = results.settings
    classes = [f"{name} (every {counted(days, 'day')})" for name, days in settings.classes.items()]
    days = settings.window_days
    length = f" of {counted(days, 'day')}" if isinstance(days, int | float) else ""
    blank, conflicting = results.total("n_blank"), results.total("n_conflicting")
    kinds = f"Blank ({count(blank)}) and conflicting ({count(conflicting)})"
    kinds = "Any blank or conflicting" if math.isnan(blank) else kinds
    recorded = "" if settings.detection else ", and every call to be recorded"
    scaled = ", scaled by the design effect" if settings.design_columns else ""
    corrected = " with a Rao–Scott correction" if settings.design_columns else ""
    sentences = [
        f"From diaries{length} kept by {results.size('respondent')}, we "
        f"estimated the share whose planned frequency is {in_words([*classes, 'never'], 60)}, "
        "treating the frequency of respondents with no call as missing (after Nygren and "
        f"Coopersmith). The likelihood was maximised by {shared.algorithm(results)}.",
        _detection(results),
        "The diary period was assumed to be typical, the noted frequencies to be true and the "
        f"classes to be complete{recorded}.",
        f"{kinds} reports of the frequency were kept, and assumed unrelated to the true class."
        if blank or conflicting
        else "",
        shared.groups(results),
        "Overall estimates come from one fit to the whole roster." if settings.overall else "",
        shared.survey(results),
        f"The {results.confidence} intervals are profile-likelihood intervals{scaled}.",
        "Where the data allow a test, the model was compared with a free multinomial by a "
        f"likelihood ratio{corrected}, and rejected below p = {MISFIT_LEVEL:g}.",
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
        each = " in each group" if settings.by else ""
        sentences.append(
            f"Reach and rate were projected to a population of {count(settings.universe)}{each}."
        )
    return sentences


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
    has_own = isinstance(settings.window_days, str)
    own = ", where the window is each diary's own length" if has_own else ""
    return (
        f"Calls were assumed to arrive {arrive}, so that a class appears with chance {chance}{own}."
    )
