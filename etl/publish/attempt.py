"""One run of one analysis, as publishing knows it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ..errors import redacted
from ..models.base import Extraction
from ..outputs.partition import Values
from ..values.categories import Spellings
from .partitions import Stored, matching
from .registry import Owner


def now() -> datetime:
    """UTC with no zone, which is the one form that every backend stores unchanged."""
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass
class Attempt:
    """One run of one analysis, filled in as it goes."""

    owner: Owner
    analysis: str
    model: str
    settings_hash: str
    seed: int | None = None
    params: Values = field(default_factory=dict)  # only those that the analysis uses
    partition: Values = field(default_factory=dict)
    source_database: str | None = None
    group_columns: Sequence[str] = ()
    match_case: bool = False
    max_drop: float = 1.0
    run_id: str | None = None  # once it is in the ledger
    started_at: datetime = field(default_factory=now)
    # What the target held at the start: the results to replace, and how the stored partitions
    # write this one's values, and those of groups and levels.
    replaces: Sequence[Stored] = ()
    labels: Values = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)
    reading_from: datetime | None = None
    read: dict[str, object] = field(default_factory=dict)  # the ledger's columns about the input

    def own(self, partitions: Sequence[Stored]) -> list[Stored]:
        """Those that it would replace."""
        return matching(partitions, self.partition, self.match_case)

    def extracted(self, extraction: Extraction) -> None:
        self.read = {
            "extracted_at": now(),
            "rows_read": int(extraction.rows_read),
            "rows_excluded": int(extraction.rows_excluded),
            "rows_used": int(extraction.rows_used),
            "input_hash": extraction.input_hash,
            "notes": json.dumps(list(map(redacted, extraction.notes)), ensure_ascii=False),
        }
