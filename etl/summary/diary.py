"""The summary of a diary."""

from dataclasses import replace

import pandas as pd

from .blocks import Block, Note, Table, count, counted, percent
from .results import Order, Results, values_in_order
from .status import status_counts
from .tables import comparison, cut_short, listing, statistics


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
    frequency = results.settings.frequency
    declared = [*results.settings.classes, "never"]
    return {frequency: values_in_order(results.tables["estimates"][frequency], declared)}


def kinds(results: Results, counts: pd.DataFrame) -> pd.DataFrame:
    """The respondents in each row of the counts table, under what their diaries say."""
    ((frequency, names),) = classes(results).items()
    called, noted = counts["called"].astype(bool), counts[frequency]
    chosen = {
        "no call": ~called,
        "class noted": called & noted.isin(names),
        "blank": called & noted.isna(),
        "conflicting": called & noted.notna() & ~noted.isin(names),
    }
    return pd.DataFrame({kind: counts["n"].where(rows, 0) for kind, rows in chosen.items()})


def observed(results: Results) -> Table:
    excerpt = results.excerpt(results.tables["counts"], {}, results.max_rows // 2, results.fit)
    sums = kinds(results, excerpt.rows).groupby(level=0).sum()
    columns = {str(kind): [count(value) for value in sums[kind]] for kind in sums}
    columns["called"] = [
        percent(total - silent, total)
        for total, silent in zip(sums.sum(axis=1), sums["no call"], strict=True)
    ]
    title = "Observed (unweighted)" if results.settings.weight else "Observed"
    return listing(results, title, excerpt, sums[[]], columns)


def completed(results: Results) -> Table:
    order = classes(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order))
    title = "Completed: the share in each class (naive: no call means never)"
    return comparison(results, title, excerpt, excerpt.rows[list(order)], shares=True)


def measures(results: Results) -> list[Table]:
    title = f"Reach (the share ever called) and rate (calls in {results.settings.rate_days:g} days)"
    return [replace(table, title=title) for table in statistics(results)]
