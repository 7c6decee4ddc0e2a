"""`emfit runs`: the ledger, and how each partition stands."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...outputs.blocks import NO_VALUE, Table, count
from ...outputs.partition import assignments, titled
from ...publish import Published
from .printer import print_line, print_table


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
        cells = [
            [
                row["analysis"],
                assignments(row["partition"]),
                row["state"],
                row["run_id"] or NO_VALUE,
            ]
            for row in rows
        ]
        print_line()
        print_table(Table("Partitions", list(rows[0]), cells, labels=4))


def _print_ledger(job: str, ledger: pd.DataFrame) -> None:
    params = [
        json.loads(params or partition or "{}")
        for params, partition in zip(ledger["params"], ledger["partition_values"], strict=True)
    ]
    shown = ledger.assign(
        started_at=ledger["started_at"].dt.strftime("%Y-%m-%d %H:%M:%S"),
        analysis=list(map(titled, ledger["analysis"], params)),
        rows_read=list(map(count, ledger["rows_read"])),
        rows_used=list(map(count, ledger["rows_used"])),
    )
    columns = ["started_at", "analysis", "status", "rows_read", "rows_used"]
    print_table(
        Table(f"Runs of {job} (UTC)", columns, shown[columns].to_numpy().tolist(), labels=3)
    )
    for row in shown.dropna(subset="message").itertuples():
        print_line(f"{row.started_at} {row.analysis}: {' '.join(str(row.message).split())}")
