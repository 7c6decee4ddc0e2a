"""Reading the two files, and any pairs from elsewhere. Unlike the count models, it reads rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Floats, Ints
from emfit.link.comparing import MAX_PAIRS

from ...counting.fetching import empty_source
from ...counting.ids import check_ids
from ...errors import DataError, plural
from ...sources.reader import Reader, Source
from ...values.categories import spell
from .settings import GivenPairs, LinkSettings

MAX_RECORDS = 2_000_000


@dataclass(frozen=True)
class File:
    source: Source
    rows: pd.DataFrame  # in the order of their ids, so that the source's own order is nothing
    id: Sequence[str]

    @classmethod
    def read(cls, reader: Reader, source: Source, ids: Sequence[str]) -> Self:
        rows = _rows(reader, source, MAX_RECORDS)
        check_ids(reader, source, ids, role="record id")
        order = np.lexsort([_sortable(rows[name]) for name in ids[::-1]])
        return cls(source, rows.iloc[order].reset_index(drop=True), ids)

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, ids: pd.Series, label: str) -> Ints:
        """The row of each id."""
        own = self.rows[self.id[0]]
        if not (own.dtype.kind in "iu" and ids.dtype.kind in "iu"):
            own, ids = _spelt(own), _spelt(ids)
        rows = pd.Index(own).get_indexer(pd.Index(ids))
        if strays := int(np.sum(rows < 0)):
            raise DataError(
                f"{label} has {plural(strays, 'pair')} whose {ids.name!r} is no id of "
                f"{self.source.label}. Check that `pairs.ids` names the id of `source` first."
            )
        return rows


class PairRows(NamedTuple):
    """Each pair's rows, in order, and how much likelier its score is in a true pair."""

    a: Ints
    b: Ints
    evidence: Floats | None = None


def open_sources(settings: LinkSettings, reader: Reader) -> list[Source]:
    """The two files, each with those of the passed columns that it has, and any pairs."""
    first, matching = settings.first, list(settings.agreements)
    wanted = [
        (first.source, [*first.id, *matching]),
        (settings.to.source, [*settings.to.id, *matching]),
    ]
    if pairs := settings.pairs:
        wanted.append((pairs.source, [*pairs.ids, *filter(None, [pairs.score])]))
    return [reader.source(spec, list(dict.fromkeys(names))) for spec, names in wanted]


def rows_query(source: Source, most: int) -> sa.Select[Any]:
    columns = (column.label(f"c{at}") for at, column in enumerate(source.columns.values()))
    return sa.select(*columns).select_from(source.relation).limit(most + 1)


def given_pairs(reader: Reader, source: Source, pairs: GivenPairs, a: File, b: File) -> PairRows:
    rows = _rows(reader, source, MAX_PAIRS)
    own, other = (
        file.find(rows[name], source.label) for file, name in zip((a, b), pairs.ids, strict=True)
    )
    keys, first = np.unique(own * len(b) + other, return_index=True)
    if pairs.score is None or pairs.prior is None:
        return PairRows(*np.divmod(keys, len(b)))
    if len(keys) < len(rows):
        raise DataError(f"{source.label} lists some pairs twice. Give each pair one score.")
    weight = pd.to_numeric(rows[pairs.score], errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(weight).any() or ((weight >= 0) & (weight <= 1)).all():
        raise DataError(
            f"{pairs.score!r} should hold every pair's match weight, the log to base 2 of its "
            "odds, and not its probability. In Splink that is match_weight."
        )
    odds = np.exp2(np.clip(weight[first], -100, 100))
    return PairRows(*np.divmod(keys, len(b)), evidence=odds * (1 - pairs.prior) / pairs.prior)


def _rows(reader: Reader, source: Source, most: int) -> pd.DataFrame:
    rows = reader.fetch(rows_query(source, most))
    if rows.empty:
        raise empty_source(source.label)
    if len(rows) > most:
        raise DataError(
            f"{source.label} has more than {most:,} rows, which is a link's limit. Link a part at "
            "a time, such as a year, with `partition`."
        )
    return rows.set_axis(list(source.columns), axis=1)


def _sortable(ids: pd.Series) -> Ints:
    """Ranks that are the same whether a source holds its ids as numbers or as text."""
    if ids.dtype.kind not in "iuf":
        ids = _spelt(ids)
        ids = ids.str.zfill(int(ids.str.len().max()))
    return pd.factorize(ids, sort=True)[0]


def _spelt(ids: pd.Series) -> pd.Series:
    index, distinct = pd.factorize(ids)
    spellings = np.array([*map(spell, distinct.tolist()), ""], dtype=object)
    return pd.Series(spellings[index], name=ids.name, dtype="str")
