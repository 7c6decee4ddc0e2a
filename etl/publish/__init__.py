"""Writing results and the ledger, and reading them back."""

from .plain import existing_tables, write_tables
from .published import Published, read_ledger, read_results
from .replacing import publish_tables

__all__ = [
    "Published",
    "existing_tables",
    "publish_tables",
    "read_ledger",
    "read_results",
    "write_tables",
]
