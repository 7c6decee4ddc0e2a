"""Tables and sentences on stdout."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import typer

from ...errors import plural
from ...models.describing import description
from ...models.describing.status import HARMLESS
from ...models.results import TERMINAL, Results
from ...outputs.blocks import Block, Item, Note, Plot, SideBySide, Table, count, in_words
from ...outputs.partition import assignments, titled
from ...run_report import AnalysisReport, RunReport
from .. import plain
from .layout import beside, table_lines
from .rare_names import without_rare_names

_MAX_NOTES = 8
_MAX_SUMMARIES = 12


def print_report(report: RunReport, detail: bool = False) -> None:
    """Summarise a run."""
    runs = {run.name: run for run in report.analyses}
    if len(runs) < len(report.analyses) or (len(runs) > _MAX_SUMMARIES and not detail):
        print_blocks(_line_for_each(report))
        return
    order = description.reading_order({name: run.settings for name, run in runs.items()})
    for position, analysis in enumerate(runs[name] for name in order):
        if position:
            print_line()
        title = f": {analysis.settings.title}" if analysis.settings.title else ""
        print_line(f"== {analysis.name} ({analysis.settings.model}){title} ==", bold=True)
        if analysis.error:
            print_line("Failed. No results were written.", fg="red")
            continue
        results = Results.of(analysis.settings, analysis.frames, TERMINAL)
        items = description.summary(replace(results, detail=detail))
        # Where nothing was published, the summary is the result, and no log of it.
        if analysis.published and not sys.stdout.isatty():
            items = without_rare_names(items, results)
        print_blocks([*items, *_closing_notes(analysis)])
        if analysis.published and (detail or len(runs) == 1):
            print_line(f"Wrote {in_words(analysis.published, 20)} to {report.place}.")
    if len(runs) > 1 and not detail and (written := _written(report)):
        print_line()
        print_line(f"{written} For more of what they hold, add --detail.")


def _written(report: RunReport) -> str:
    written = {name for run in report.analyses for name in run.published}
    return f"Wrote {plural(len(written), 'table')} to {report.place}." if written else ""


def _groups(run: AnalysisReport) -> str:
    """How many there are, and how many of them call for action."""
    troubles = [f"{n:,} {status}" for status, n in run.groups.items() if status not in HARMLESS]
    return ", ".join([f"{sum(run.groups.values()):,}", *troubles]) if run.groups else ""


def _line_for_each(report: RunReport) -> list[Block]:
    """For a backfill or a large job, whose summaries would scroll out of sight."""
    rows = [
        [
            titled(run.name, run.params),
            "failed" if run.error else "published",
            _groups(run),
            count(run.rows_used),
            count(run.rows_excluded),
        ]
        for run in report.analyses
    ]
    header = ["analysis", "outcome", "groups", "rows used", "excluded"]
    notes = [
        note
        for name in dict.fromkeys(run.name for run in report.analyses)
        for note in description.once(
            (run.title, note)
            for run in report.analyses
            if run.name == name
            for note in run.notes_for(sys.stdout)
        )
    ]
    if written := _written(report):
        notes.append(
            f"{written} For the estimates, use `emfit report`, or run one analysis with --only."
        )
    return [Table("", header, rows, labels=3), *map(Note, notes)]


def print_line(text: str = "", wrap: bool = True, **style: Any) -> None:
    text = _printable(text)
    # In a log, a sentence stays on one line, where it can be searched for.
    if sys.stdout.isatty():
        if wrap:
            text = textwrap.fill(text, _width(), break_long_words=False, break_on_hyphens=False)
        if style and not os.environ.get("NO_COLOR"):
            text = typer.style(text, **style)
    print(text)


def _closing_notes(analysis: AnalysisReport) -> list[Note]:
    found = analysis.notes_for(sys.stdout)
    notes = list(found[:_MAX_NOTES])
    if rest := found[_MAX_NOTES:]:
        notes.append(f"And {plural(len(rest), 'more note')}.")
    if analysis.rows_excluded:
        notes.append(f"Excluded {analysis.settings.rows_in_words(analysis.rows_excluded)}.")
    if analysis.params:
        notes.append(f"Parameters: {assignments(analysis.params)}.")
    return [Note(text) for text in notes]


def print_blocks(blocks: Sequence[Item]) -> None:
    """Plots are passed over."""
    after_table = False
    for block in (each for each in blocks if not isinstance(each, Plot)):
        if after_table or not isinstance(block, Note):
            print_line()
        after_table = not isinstance(block, Note)
        if isinstance(block, Table):
            print_table(block)
        elif isinstance(block, SideBySide):
            print("\n".join(beside([_lines(each) for each in block.tables], _width())))
        elif block.warning:
            print_line(f"Warning: {block.text}", fg="yellow")
        else:
            print_line(block.text)


def print_table(table: Table) -> None:
    if table.title:
        print_line(table.title, bold=True)
    print("\n".join(_lines(replace(table, title="", note=""))))
    if table.note:
        print_line(table.note, dim=True)


def _lines(table: Table) -> list[str]:
    rows = [[_printable(cell) for cell in row] for row in (table.header, *table.rows)]
    lines = table_lines(rows, table.labels, _width(), table.totals)
    return list(filter(None, [_printable(table.title), *lines, _printable(table.note)]))


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return plain(text).encode(encoding, "backslashreplace").decode(encoding)


def _width() -> int:
    return shutil.get_terminal_size().columns
