"""Writing results and the ledger."""
