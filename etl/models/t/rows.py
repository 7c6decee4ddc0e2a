"""Reading every row, as the count models never do: the queries, then the checks on their answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Integer, Select, func, literal_column, select

from emfit.arrays import Floats, Ints
from emfit.errors import InputError

from ...counting.groups import Groups, Types, find_groups
from ...counting.ids import check_copies, check_linkages
from ...database.portable import as_double
from ...errors import DataError
from ...sources.reader import Reader, Source
from ...values.advice import toml_key
from ...values.categories import combine
from ...values.doubles import doubles_of
from ...values.suspects import refuse_suspects
from .settings import ROW_NUMBER, TSettings

# Rows × variables. The whole run takes about 60 bytes for each.
MAX_VALUES = 100_000_000


def open_source(settings: TSettings, reader: Reader) -> Source:
    return reader.source(
        settings.source,
        [*settings.by, *settings.linkage_columns, *settings.id, *settings.variables],
    )


def max_rows(settings: TSettings) -> int:
    # Each row has costs of its own, whatever its width.
    return MAX_VALUES // max(len(settings.variables), 4)


def size_query(settings: TSettings, source: Source) -> Select[Any]:
    """Count the rows, stopping just past the limit."""
    one: Any = literal_column("1").label("one")
    rows = select(one).select_from(source.relation).limit(max_rows(settings) + 1).subquery("rows_1")
    return select(func.count().label("row_count")).select_from(rows)


def rows_query(settings: TSettings, source: Source) -> Select[Any]:
    """The group columns, the linkage, the id and the variables, in that order."""
    names = (*settings.by, *settings.linkage_columns, *settings.own_id_columns)
    keys = [source.column(name) for name in names]
    # Text is parsed in Python, because SQLite and MariaDB would cast any word to 0.
    variables = [
        as_double(source.column(name)) if source.is_numeric(name) else source.column(name)
        for name in settings.variables
    ]
    labelled = (column.label(f"c{at}") for at, column in enumerate([*keys, *variables]))
    return select(*labelled).select_from(source.relation)


@dataclass(frozen=True)
class CheckedRows:
    """In the order of the source."""

    values: Floats  # (rows, variables)
    groups: Groups
    group: Ints  # (rows,)
    linkage: Ints | None  # (rows,)
    ids: dict[str, pd.Series]  # with the linkage's column first
    id_types: Types

    def id_rank(self) -> Ints:
        """(rows,): each row's place when sorted by id."""
        ranks = (pd.factorize(column, sort=True)[0] for column in self.ids.values())
        return combine(ranks, len(self.values))[0]


def linkages_in(settings: TSettings, frame: pd.DataFrame) -> int:
    """`frame` is the answer to `rows_query`."""
    return frame.iloc[:, len(settings.by)].nunique(dropna=False) if settings.imputation else 1


def checked_rows(settings: TSettings, source: Source, frame: pd.DataFrame) -> CheckedRows:
    """`frame` is the answer to `rows_query`."""
    columns = (column for _, column in frame.items())
    by = {name: next(columns) for name in settings.by}
    # Copies, so that no column keeps the whole frame alive.
    names = (*settings.linkage_columns, *settings.own_id_columns)
    ids = {name: next(columns).copy() for name in names}
    values = _values(settings, source, list(columns), linkages_in(settings, frame))
    by_types = {name: source.type_of(name) for name in by}
    books = settings.group_books()
    groups, group = find_groups(by, by_types, np.ones(len(frame)), settings.match_case, books)
    id_types = {name: source.type_of(name) for name in ids}
    if not settings.id:
        ids[ROW_NUMBER] = pd.Series(np.arange(1, len(frame) + 1))
    linkage = None
    if settings.imputation is not None:
        linkage, labels = pd.factorize(ids[settings.imputation], sort=True)
        check_linkages(settings.imputation, len(labels), (linkage < 0).sum())
        gaps = np.column_stack([np.bincount(linkage, np.isnan(each)) for each in values.T])
        sizes = np.bincount(linkage).astype(float)
        check_copies(settings.imputation, labels.tolist(), sizes, gaps.astype(float))
    return CheckedRows(values, groups, group, linkage, ids, id_types)


def _values(settings: TSettings, source: Source, columns: list[pd.Series], linkages: int) -> Floats:
    books, transforms = settings.variable_books(), settings.each_variable(settings.transform)
    values = np.empty((len(columns[0]), len(books)))
    suspects = []
    for at, (book, column) in enumerate(zip(books, columns, strict=True)):
        name, column = book.name, book.ranged(column)
        doubles, suspected = doubles_of(book, column, linkages)
        whole = isinstance(source.type_of(name), Integer) or column.dtype.kind in "iu"
        if whole and np.nanmax(np.abs(doubles), initial=0) >= 2**53:
            raise DataError(
                f"{name!r} holds integers too long for a double to keep exactly. If it is an "
                "identifier, leave it out; otherwise rescale it in a source query."
            )
        values[:, at] = doubles
        suspects.append(suspected)
    refuse_suspects(suspects)
    for name, transform, doubles in zip(settings.variables, transforms, values.T, strict=True):
        if transform is None and np.isnan(doubles).any():
            refuse_skew(name, np.sort(doubles[np.isfinite(doubles)]))
    try:
        settings.fit_variables().check(values)
    except InputError as error:
        raise DataError(str(error)) from None
    return values


def refuse_skew(name: str, ordered: Floats) -> None:
    """`ordered` holds the known values, sorted, of a variable with gaps and no transform."""
    # A refund or two among the charges does not make them a signed quantity.
    if len(ordered) < 10 or ordered[len(ordered) // 100] < 0:
        return
    # No transform makes a column symmetric if it is mostly zero, or has two values.
    if ordered[0] == ordered[len(ordered) // 2] or np.isin(ordered, ordered[[0, -1]]).all():
        return
    low, median, high = ordered[
        np.rint(np.array([0.05, 0.5, 0.95]) * (len(ordered) - 1)).astype(int)
    ]
    centred = (ordered - ordered.mean()) / ordered.std()
    # Symmetric heavy tails can give any skewness by chance, so the bulk must lean too.
    leaning = 2 if np.dot(centred**2, centred) / len(centred) > 1.5 else 5
    if high > 2 * median and high - median > leaning * (median - low):
        key, transform = toml_key(name), "log" if ordered[0] > 0 else "log1p"
        first = "Add" if ordered[0] >= 0 else "Correct its few negative values, and add"
        raise DataError(
            f"{name!r} has gaps and is strongly skewed, so the symmetric t would describe it "
            f"badly, and fill small groups in too low. {first}: "
            f'transform.{key} = "{transform}"\n'
            f'To fit it as it stands, add: transform.{key} = "none"',
            {f"transform.{key}": transform},
        )
