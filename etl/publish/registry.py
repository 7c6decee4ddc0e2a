"""`emfit_tables`: which tables emfit created, for whom, and in what shape."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pandas as pd
import sqlalchemy as sa

from ..errors import JobError
from .store import OWN_SHAPES, REGISTRY, Shape, Store


@dataclass(frozen=True)
class Entry:
    table_name: str
    job: str
    analysis: str
    suffix: str
    shape: Shape
    run_id: str | None  # the run that last wrote to it; None once the output is switched off


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        rows = store.own_rows(REGISTRY)
        self._listed = [row["table_name"] for row in rows]
        entries = (Entry(**{**row, "shape": json.loads(row["shape"])}) for row in rows)
        # Dropping a table releases its name.
        self._entries = {
            store.key(entry.table_name): entry for entry in entries if store.has(entry.table_name)
        }

    def find(self, name: str) -> Entry | None:
        return self._entries.get(self._store.key(name))

    def owned(self, job: str, analysis: str) -> list[Entry]:
        return [e for e in self._entries.values() if (e.job, e.analysis) == (job, analysis)]

    def published_run(self, job: str, analysis: str) -> str | None:
        return next((entry.run_id for entry in self.owned(job, analysis) if entry.run_id), None)

    def is_intact(self, entry: Entry) -> bool:
        """Whether the table is still the one that emfit made, as far as its columns show."""
        return set(self._store.column_names(entry.table_name)) == set(entry.shape)

    def claim(self, name: str, job: str, analysis: str) -> Entry | None:
        """The entry of the analysis's own table, or None for a free name. Refuses any other."""
        self._store.backend.check_name(name)
        if not self._store.is_taken(name) and name not in OWN_SHAPES:
            return None
        if (entry := self.find(name)) is None:
            raise JobError(
                f"{name} exists, and emfit did not create it as a result table. Rename the "
                "analysis, or set target_schema."
            )
        if (entry.job, entry.analysis) != (job, analysis):
            raise JobError(
                f"The table {name} belongs to the analysis {entry.analysis!r} of the job "
                f"{entry.job!r}. Rename this analysis or set target_schema; if the job was only "
                f"renamed, give it name = {json.dumps(entry.job, ensure_ascii=False)}."
            )
        if not self.is_intact(entry):
            raise JobError(
                f"The columns of {name} were changed outside emfit, so it is left alone. Rename "
                "or drop that table, and run again."
            )
        return entry

    def rewrite(self, table: sa.Table, job: str, analysis: str, entries: Iterable[Entry]) -> None:
        """Replace the analysis's entries, and any that dropped tables left under their names."""
        rows = [{**asdict(entry), "shape": json.dumps(entry.shape)} for entry in entries]
        keys = {self._store.key(row["table_name"]) for row in rows}
        same_name = table.c.table_name.in_([n for n in self._listed if self._store.key(n) in keys])
        same_owner = sa.and_(table.c.job == job, table.c.analysis == analysis)
        self._store.connection.execute(table.delete().where(same_name | same_owner))
        self._store.insert(table, pd.DataFrame(rows, dtype=object))
