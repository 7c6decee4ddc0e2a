"""The link analysis, from its two files to its result tables and the records that it passes on."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Select

from emfit.link import Candidates, LinkFit, block, compared, draw_linkages
from emfit.link.comparing import MAX_PAIRS
from emfit.link.evidence import is_cut, is_off_scale
from emfit.loop import Progress

from ...counting.fetching import fingerprint
from ...counting.ids import id_query
from ...errors import DataError, RetryError
from ...sources.linked import LINKED, NO, YES, Linked, LinkedSource, Passed
from ...sources.reader import Reader
from ..base import Extraction
from ..part import Feeding, Tables
from .columns import LinkColumns, read_columns
from .files import MAX_RECORDS, File, PairRows, given_pairs, open_sources, rows_query
from .outputs import LINK, Drawn
from .settings import LinkSettings

MAX_STACKED_ROWS = 50_000_000


class LinkAnalysis(LinkSettings):
    main_part = LINK

    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        own, other, *given = open_sources(self, reader)
        queries = {
            "records": rows_query(own, MAX_RECORDS),
            "repeated ids": id_query(reader, own, self.first.id),
            "the other file": rows_query(other, MAX_RECORDS),
            "its repeated ids": id_query(reader, other, self.to.id),
        }
        if given:
            queries["pairs"] = rows_query(given[0], MAX_PAIRS)
        return queries

    def extract(self, reader: Reader) -> Extraction:
        own, other, *given = open_sources(self, reader)
        a, b = File.read(reader, own, self.first.id), File.read(reader, other, self.to.id)
        self._check_records(a)
        columns = read_columns(self, a, b)
        found = given_pairs(reader, given[0], self.pairs, a, b) if self.pairs else None
        read = [a.rows, b.rows, *([pd.DataFrame(dict(enumerate(found)))] if found else [])]
        return Extraction(
            rows_read=len(a) + len(b),
            rows_excluded=0,
            rows_used=len(a) + len(b),
            input_hash=fingerprint(*read),
            notes=tuple(columns.notes),
            fit=partial(self._fit, a, b, columns, found),
        )

    def _check_records(self, a: File) -> None:
        if (rows := len(a) * self.first.linkages) > MAX_STACKED_ROWS:
            raise DataError(
                f"The linkages would have {rows:,} rows in all, past the limit of "
                f"{MAX_STACKED_ROWS:,}. Ask for fewer `linkages`."
            )
        if not isinstance(self.source, LinkedSource):
            return
        earlier = self.source.result.columns
        if not all(earlier[name].values.equals(a.rows[name].array) for name in a.id):
            raise RetryError(f"{a.source.label} changed since the earlier link read it. Try again.")

    def _fit(
        self,
        a: File,
        b: File,
        columns: LinkColumns,
        given: PairRows | None,
        progress: Progress | None,
    ) -> Tables:
        blocked, pairs = _candidates(columns, given)
        if not len(pairs.a):
            raise DataError(
                f"No record of {a.source.label} has a likely partner in {b.source.label}. Check "
                "that they cover one time and place, and that a difference is `to` less `source`."
            )
        fit = draw_linkages(
            pairs, columns.classes, self.first.linkages, self.seed, self.max_iterations, progress
        )
        if self.pairs and self.pairs.score:
            _check_scores(pairs, fit, len(b))
        drawn = Drawn(a, b, columns.fields, blocked, fit)
        return Feeding(self.result_tables(drawn), partial(_linked, drawn, columns))


def _candidates(columns: LinkColumns, given: PairRows | None) -> tuple[int, Candidates]:
    """The number of pairs that were compared, and those that have any chance."""
    a, b, evidence = given or PairRows(*block(columns.passes))
    return len(a), compared(a, b, columns.classes.records, [*columns.fields.values()], evidence)


def _check_scores(pairs: Candidates, fit: LinkFit, others: int) -> None:
    if is_cut(pairs, fit):
        raise DataError(
            "The pairs seem to be cut at a threshold, since many links have nearly the lowest "
            "score. The true pairs below it are lost, which makes shares too low. Give all pairs, "
            "as Splink's predict() does without a threshold."
        )
    if is_off_scale(pairs, fit, others):
        raise DataError(
            "The scores are not the odds of a match, so the number of links would be wrong. Check "
            "that `prior` is the one that they were made with, and that every column which was "
            "blocked on is also compared."
        )


def _linked(drawn: Drawn, columns: LinkColumns, name: str) -> Linked:
    """What the link called `name` passes on."""
    partner, own_flag = drawn.fit.partner, f"{LINKED}_{name}"
    flag = Passed(pd.Categorical([NO, YES]), (partner >= 0).astype(np.int8))
    passed = {each: Passed(drawn.a.rows[each].array) for each in drawn.a.id} | columns.own
    passed |= {each: Passed(values, partner, own_flag) for each, values in columns.other.items()}
    return Linked(len(partner), len(drawn.a), {**passed, LINKED: flag, own_flag: flag}, drawn.doubt)
