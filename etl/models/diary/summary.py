"""The summary of a diary."""

from dataclasses import replace

from emfit.diary.model import NEVER

from ...outputs.blocks import Series, Standing, Table, Unit, count, percent
from ...outputs.seen import Seen
from ..describing.findings import share_name
from ..describing.grids import cut_short, estimate_listing, listing, statistic_series, statistics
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
        classes(results),
        finer=["window_days"],
        tied=True,
        absent=NEVER,
        shares_show_gaps=False,
        repeats=results.fit[subject].nunique(dropna=False) if subject else 1,
        with_name=(counts["n"] * counts["called"]).to_numpy(float) if subject else None,
    )


def classes(results: Results[DiarySettings]) -> Order:
    return {results.settings.frequency: [*results.settings.class_names, NEVER]}


def observed(results: Results[DiarySettings]) -> Table:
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


def completed(results: Results[DiarySettings]) -> Table:
    order = classes(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order))
    title = "Completed: the share in each class"
    return estimate_listing(results, title, excerpt, excerpt.rows[list(order)], shares=True)


def measures(results: Results[DiarySettings]) -> list[Table]:
    title = f"Reach (the share ever called) and rate (calls in {results.settings.rate_days:g} days)"
    return statistics(results, title, results.settings.class_reaches)
