"""The t analysis, from its source to its result tables."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import Select

from emfit.loop import Progress
from emfit.t import fit_t_groups, parameter_labels

from ...counting.fetching import empty_source, fingerprint
from ...counting.ids import check_ids, id_query
from ...counting.numbers import check_numbers
from ...counting.ranges import with_numbers
from ...errors import DataError
from ...outputs.frames import refuse_long_table
from ...sources.reader import Reader, Source
from ...values.suspects import showing
from ..base import Extraction
from ..part import Tables
from .outputs import FittedRows, T
from .rows import (
    MAX_VALUES,
    CheckedRows,
    checked_rows,
    linkages_in,
    max_rows,
    open_source,
    rows_query,
    size_query,
)
from .settings import TSettings

MAX_DRAWN_VALUES = 5 * MAX_VALUES


class TAnalysis(TSettings):
    main_table = "completed"
    main_part = T

    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        source = open_source(self, reader)
        ids = (
            {"repeated ids": id_query(reader, source, self.id, self.imputation)} if self.id else {}
        )
        return {"size": size_query(self, source), **ids, "rows": rows_query(self, source)}

    def extract(self, reader: Reader) -> Extraction:
        source = open_source(self, reader)
        self._refuse_size(source, int(reader.fetch(size_query(self, source))["row_count"][0]))
        if self.id:
            check_ids(reader, source, self.id, self.imputation)
        frame = reader.fetch(rows_query(self, source))
        # Where the backend has no snapshots, the source may have changed since it was counted.
        self._refuse_size(source, len(frame))
        ranged = with_numbers(self.group_books())
        check_numbers(reader, source, ranged, linkages=linkages_in(self, frame))
        with showing(reader.value_labels):
            rows = checked_rows(self, source, frame)
        self._refuse_long_results(len(rows.groups))
        return Extraction(
            rows_read=len(frame),
            rows_excluded=0,
            rows_used=len(frame),
            input_hash=fingerprint(frame),
            notes=rows.groups.notes,
            fit=partial(self._fit, rows),
        )

    def _fit(self, rows: CheckedRows, progress: Progress | None) -> Tables:
        fits = fit_t_groups(
            rows.values,
            rows.group,
            rows.groups.stream_keys(),
            self.fit_variables(),
            self.fit_options(),
            copies=self.copies,
            covariance=self.covariance,
            imputation=rows.linkage,
            rank=rows.id_rank(),
            progress=progress,
        )
        return self.result_tables(FittedRows(rows, fits))

    def _refuse_size(self, source: Source, rows: int) -> None:
        if not rows:
            raise empty_source(source.label)
        if rows > max_rows(self):
            raise DataError(
                f"{source.label} has more than {max_rows(self):,} rows, the t model's limit for "
                "this many variables, as it holds every row in memory. Use fewer variables, or "
                "fit a part of the rows at a time."
            )
        refuse_long_table(self.copies * rows, "The draws", "Ask for fewer `copies`.")
        if (drawn := self.copies * rows * len(self.variables)) > MAX_DRAWN_VALUES:
            raise DataError(
                f"The draws would hold {drawn:,} values, past the limit of {MAX_DRAWN_VALUES:,}. "
                "Ask for fewer `copies`."
            )

    def _refuse_long_results(self, groups: int) -> None:
        parameters = len(parameter_labels(self.variables))
        fewer = "Use fewer variables or groups"
        refuse_long_table(groups * parameters, "The estimates", f"{fewer}.")
        if self.covariance:
            refuse_long_table(
                groups * parameters**2, "The covariance", f"{fewer}, or switch it off."
            )
        if self.trace and self.method in ("sem", "mcem"):
            steps = sum(map(self.fit_options().setting, ("burn_in", "iterations"))) + 1
            refuse_long_table(
                groups * parameters * steps, "The trace", f"{fewer}, or switch it off."
            )
