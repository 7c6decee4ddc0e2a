"""The summary of a diary."""

from dataclasses import replace

from emfit.diary.model import NEVER

from .blocks import Block, Note, Table, count, counted, percent
from .grids import comparison, cut_short, listing, statistics
from .shown import Order, Results
from .status import status_counts


def headline(results: Results) -> Note:
    return Note(f"{counted(respondents(results), 'respondent')}.{status_counts(results)}")


def brief(results: Results) -> list[Block]:
    return [observed(results), completed(results), *measures(results)]


def respondents(results: Results) -> float:
    """Every subject is fitted against the whole roster, so one subject's groups hold it all."""
    subject = results.settings.subject
    subjects = results.fit[subject].nunique(dropna=False) if subject else 1
    return results.fit["n"].sum() / subjects


def classes(results: Results) -> Order:
    return {results.settings.frequency: [*results.settings.class_names, NEVER]}


def observed(results: Results) -> Table:
    excerpt = results.excerpt(results.fit, {}, among=results.fit)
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


def completed(results: Results) -> Table:
    order = classes(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order))
    title = "Completed: the share in each class (naive: no call means never)"
    return comparison(results, title, excerpt, excerpt.rows[list(order)], shares=True)


def measures(results: Results) -> list[Table]:
    title = f"Reach (the share ever called) and rate (calls in {results.settings.rate_days:g} days)"
    return [replace(table, title=title) for table in statistics(results)]
