"""Tables and sentences on stdout."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
import typer

from ...errors import plural
from ...models.describing.description import brief
from ...models.describing.results import TERMINAL, Results
from ...outputs.blocks import NO_VALUE, Block, Note, Table, in_words, number
from ...outputs.partition import assignments, titled
from ...run_report import AnalysisReport, RunReport
from .layout import table_lines
from .rare_names import without_rare_names
from .text import plain

_MAX_NOTES = 8
_MAX_SUMMARIES = 12


def print_report(report: RunReport) -> None:
    runs = report.analyses
    if len(runs) > _MAX_SUMMARIES or len({run.name for run in runs}) < len(runs):
        print_blocks(_line_for_each(report))
        return
    for position, analysis in enumerate(runs):
        if position:
            print_line()
        print_line(f"== {analysis.name} ({analysis.settings.model}) ==", bold=True)
        if analysis.settings.title:
            print_line(analysis.settings.title)
        if analysis.params:
            print_line(f"Parameters: {assignments(analysis.params)}.")
        if analysis.error:
            print_line("Failed. No results were written.", fg="red")
        else:
            results = Results.of(analysis.settings, analysis.frames, TERMINAL)
            blocks = brief(results)
            # Where nothing was published, the summary is the result, and no log of it.
            if analysis.published and not sys.stdout.isatty():
                blocks = without_rare_names(blocks, results)
            print_blocks([*blocks, *_closing_notes(analysis, report.place)])


def _line_for_each(report: RunReport) -> list[Block]:
    """For a backfill or a large job, whose summaries would scroll out of sight."""
    rows = [
        [
            titled(run.name, run.params),
            "failed" if run.error else "published",
            ", ".join(f"{count:,} {status}" for status, count in run.groups.items()),
            *(_cell(count) for count in (run.rows_used, run.rows_excluded)),
        ]
        for run in report.analyses
    ]
    header = ["analysis", "outcome", "groups", "rows used", "excluded"]
    noted: dict[tuple[str, str], list[str]] = {}
    for run in report.analyses:
        for note in run.notes_for(sys.stdout):
            noted.setdefault((run.name, note), []).append(run.title)
    notes = [
        f"{f'{name}, in {len(titles):,} runs' if titles[1:] else titles[0]}: {note}"
        for (name, note), titles in noted.items()
    ]
    if written := {name for run in report.analyses for name in run.published}:
        notes.append(
            f"Wrote {plural(len(written), 'table')} to {report.place}. For the estimates, use "
            "`emfit report`, or run one analysis with --only."
        )
    return [Table("", header, rows, labels=3), *map(Note, notes)]


def print_frame(frame: pd.DataFrame, title: str) -> None:
    rows = [[_cell(value) for value in row] for row in frame.to_numpy(object)]
    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    _print_table(Table(title, [str(name) for name in frame.columns], rows), numeric)


def print_line(text: str = "", wrap: bool = True, **style: Any) -> None:
    text = _printable(text)
    # In a log, a sentence stays on one line, where it can be searched for.
    if sys.stdout.isatty():
        if wrap:
            text = textwrap.fill(text, _width(), break_long_words=False, break_on_hyphens=False)
        if style and not os.environ.get("NO_COLOR"):
            text = typer.style(text, **style)
    print(text)


def _closing_notes(analysis: AnalysisReport, target: str | None) -> list[Note]:
    found = analysis.notes_for(sys.stdout)
    notes = list(found[:_MAX_NOTES])
    if rest := found[_MAX_NOTES:]:
        notes.append(f"And {plural(len(rest), 'more note')}.")
    if analysis.rows_excluded:
        notes.append(f"{plural(analysis.rows_excluded, 'source row')} excluded.")
    if analysis.published:
        notes.append(f"Wrote {in_words(analysis.published, 20)} to {target}.")
    return [Note(text) for text in notes]


def print_blocks(blocks: Sequence[Block]) -> None:
    after_table = False
    for block in blocks:
        if after_table or isinstance(block, Table):
            print_line()
        after_table = isinstance(block, Table)
        if isinstance(block, Table):
            _print_table(block, [at >= block.labels for at in range(len(block.header))])
        elif block.warning:
            print_line(f"Warning: {block.text}", fg="yellow")
        else:
            print_line(block.text)


def _print_table(table: Table, numeric: list[bool]) -> None:
    if table.title:
        print_line(table.title, bold=True)
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    print("\n".join(table_lines(rows, numeric, _width(), table.totals)))
    if table.note:
        print_line(table.note, dim=True)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return plain(text).encode(encoding, "backslashreplace").decode(encoding)


def _width() -> int:
    return shutil.get_terminal_size().columns


def _cell(value: Any) -> str:
    if pd.isna(value):
        return NO_VALUE
    return number(value) if isinstance(value, float) else str(value)
