"""The link analysis, from its two files to its result tables and the records that it passes on."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Select

from emfit.link import Candidates, Linkages, block, compared, draw_linkages
from emfit.link.comparing import MAX_PAIRS
from emfit.link.scores import is_cut, is_off_scale
from emfit.loop import Progress

from ...counting.fetching import fingerprint
from ...errors import DataError, RetryError, plural
from ...sources.linked import LINKED, NO, YES, Linked, Passed
from ...sources.reader import Reader
from ...values.columns import positions
from ..base import Extraction
from ..part import Feeding, Tables
from .columns import LinkColumns, read_columns
from .files import MAX_RECORDS, File, given_pairs, open_sources, rows_query
from .outputs import LINK, Drawn
from .settings import LinkSettings

MAX_STACKED_ROWS = 50_000_000


class LinkAnalysis(LinkSettings):
    main_part = LINK

    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        limits = {"records": MAX_RECORDS, "the other file": MAX_RECORDS, "pairs": MAX_PAIRS}
        sources = zip(limits, open_sources(self, reader), strict=False)
        return {purpose: rows_query(source, limits[purpose]) for purpose, source in sources}

    def extract(self, reader: Reader) -> Extraction:
        own, other, *given = open_sources(self, reader)
        a, b = File.read(reader, own, self.first.id), File.read(reader, other, self.to.id)
        self._check_records(a)
        columns = read_columns(self, a, b)
        found = given_pairs(reader, given[0], self.pairs, a, b) if self.pairs else None
        read = [a.rows, b.rows, *([pd.DataFrame(dict(enumerate(found)))] if found else [])]

        def candidates() -> tuple[int, Candidates]:
            first, second, evidence = found or (*block(self._passes(columns)), None)
            return len(first), compared(first, second, len(a), [*columns.fields.values()], evidence)

        return Extraction(
            rows_read=len(a) + len(b),
            rows_excluded=0,
            rows_used=len(a) + len(b),
            input_hash=fingerprint(*read),
            notes=(*columns.notes, *self._outside_blocks(columns, a, b)),
            fit=lambda progress: self._fit(a, b, columns, *candidates(), progress),
        )

    def _check_records(self, a: File) -> None:
        if (rows := len(a) * self.first.linkages) > MAX_STACKED_ROWS:
            raise DataError(
                f"The linkages would have {rows:,} rows in all, past the limit of "
                f"{MAX_STACKED_ROWS:,}. Ask for fewer `linkages`."
            )
        earlier = getattr(self.source, "result", None)
        if earlier and not all(
            earlier.columns[name].values.equals(a.rows[name].array) for name in a.id
        ):
            raise RetryError(f"{a.source.label} changed since the earlier link read it. Try again.")

    def _passes(self, columns: LinkColumns) -> list[list[Any]]:
        names, fields = list(columns.fields), list(columns.fields.values())
        return [
            [
                replace(fields[positions(names, name)[0]], levels=[span])
                for name, span in each.items()
            ]
            for each in self.passes
        ]

    def _outside_blocks(self, columns: LinkColumns, a: File, b: File) -> list[str]:
        notes = []
        for side, file in (("a", a), ("b", b)):
            passes = [sum(getattr(field, side) for field in each) for each in self._passes(columns)]
            if passes and (lacking := np.isnan(passes).all(axis=0).sum()):
                notes.append(
                    f"{plural(lacking, 'record')} of {file.source.label} can have no partner, for "
                    "a gap in `block`. A second pass on other columns would give them a chance."
                )
        return notes

    def _fit(
        self,
        a: File,
        b: File,
        columns: LinkColumns,
        blocked: int,
        pairs: Candidates,
        progress: Progress | None,
    ) -> Tables:
        if not len(pairs.a):
            raise DataError(
                f"No record of {a.source.label} has a likely partner in {b.source.label}. Check "
                "that they cover one time and place, and that a difference is `to` less `source`."
            )
        linkages = draw_linkages(
            pairs, columns.classes, self.first.linkages, self.seed, self.max_iterations, progress
        )
        if self.pairs and self.pairs.score:
            _check_scores(pairs, linkages, len(b))
        drawn = Drawn(a, b, columns.fields, blocked, linkages)
        return Feeding(self.result_tables(drawn), partial(_linked, drawn, columns))


def _check_scores(pairs: Candidates, linkages: Linkages, others: int) -> None:
    if is_cut(pairs, linkages):
        raise DataError(
            "The pairs seem to be cut at a threshold, since many links have nearly the lowest "
            "score. The true pairs below it are lost, which makes shares too low. Give all pairs, "
            "as Splink's predict() does without a threshold."
        )
    if is_off_scale(pairs, linkages, others):
        raise DataError(
            "The scores are not the odds of a match, so the number of links would be wrong. Check "
            "that `prior` is the one that they were made with, and that every column which was "
            "blocked on is also compared."
        )


def _linked(drawn: Drawn, columns: LinkColumns, name: str) -> Linked:
    """What the link called `name` passes on."""
    partner, own_flag = drawn.linkages.partner, f"{LINKED}_{name}"
    flag = Passed(pd.Categorical([NO, YES]), (partner >= 0).astype(np.int8))
    passed = {each: Passed(drawn.a.rows[each].array) for each in drawn.a.id} | columns.own
    passed |= {each: Passed(values, partner, own_flag) for each, values in columns.other.items()}
    return Linked(len(partner), len(drawn.a), {**passed, LINKED: flag, own_flag: flag}, drawn.doubt)
