"""Rows of text as aligned lines."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

_GAP = "  "
_MIN_TEXT_WIDTH = 12


def table_lines(
    rows: Sequence[Sequence[str]], numeric: Sequence[bool], width: int, totals: bool
) -> list[str]:
    """`rows` starts with the header. Text wraps to fit `width`; numbers stay whole."""
    widths = _widths(rows, numeric, width)
    rule = _GAP.join("-" * each for each in widths)
    lines = []
    for at, row in enumerate(rows):
        if totals and at == len(rows) - 1:
            lines.append(rule)
        for parts in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            lines.append(_GAP.join(map(_padded, parts, widths, numeric)).rstrip())
        if at == 0:
            lines.append(rule)
    return lines


def _widths(rows: Sequence[Sequence[str]], numeric: Sequence[bool], width: int) -> list[int]:
    columns = [[cell_len(cell) for cell in column] for column in zip(*rows, strict=True)]
    widths = [max(1, *column) for column in columns]
    least = [
        max([_MIN_TEXT_WIDTH, *(column[1:] if right else [])])
        for column, right in zip(columns, numeric, strict=True)
    ]
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - width):
        if spare := [at for at, each in enumerate(widths) if each > least[at]]:
            widths[max(spare, key=widths.__getitem__)] -= 1
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    # textwrap counts characters, and East Asian ones are two cells wide.
    return [part for line in textwrap.wrap(cell, width) for part in chop_cells(line, width)]


def _padded(cell: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if right else cell + padding
