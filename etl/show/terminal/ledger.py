"""`emfit runs`: the ledger, and how each partition stands."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...outputs.partition import assignments, titled
from ...publish import Published
from .printer import print_frame, print_line


def partition_rows(results: Mapping[str, Published]) -> list[dict[str, Any]]:
    return [
        {
            "analysis": name,
            "partition": dict(each.values),
            "state": each.state,
            "run_id": each.run and each.run["run_id"],
        }
        for name, published in results.items()
        for each in published.partitions
        if each.values
    ]


def print_runs(job: str, ledger: pd.DataFrame, results: Mapping[str, Published]) -> None:
    if ledger.empty:
        print_line(f"The job {job!r} has not run yet.")
    else:
        _print_ledger(job, ledger)
    if rows := partition_rows(results):
        frame = pd.DataFrame(rows)
        print_line()
        print_frame(frame.assign(partition=frame["partition"].map(assignments)), "Partitions")


def _print_ledger(job: str, ledger: pd.DataFrame) -> None:
    params = [
        json.loads(params or partition or "{}")
        for params, partition in zip(ledger["params"], ledger["partition_values"], strict=True)
    ]
    shown = ledger.assign(
        started_at=ledger["started_at"].dt.strftime("%Y-%m-%d %H:%M:%S"),
        analysis=list(map(titled, ledger["analysis"], params)),
    )
    columns = ["started_at", "analysis", "status", "rows_read", "rows_used"]
    print_frame(shown[columns], f"Runs of {job} (UTC)")
    for row in shown.dropna(subset="message").itertuples():
        print_line(f"{row.started_at} {row.analysis}: {' '.join(str(row.message).split())}")
