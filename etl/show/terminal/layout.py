"""Rows of text as aligned lines."""

import io
from collections.abc import Sequence
from itertools import zip_longest

from rich.box import Box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Rules under the header and above the totals, in ASCII so that any log can hold them.
_RULES = Box("    \n    \n -- \n    \n    \n -- \n    \n    \n", ascii=True)
_GAP = 4
_LONGEST_WORD = 14  # a longer one may be broken


def table_lines(rows: Sequence[Sequence[str]], labels: int, width: int, totals: bool) -> list[str]:
    """`rows` starts with the header. The first `labels` columns wrap, and numbers stay whole."""
    table = Table(
        box=_RULES, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), show_footer=totals
    )
    for at, (header, *cells) in enumerate(zip(*rows, strict=True)):
        right = at >= labels
        words = [word for text in (header, *cells) for word in text.split()]
        longest = min(max(map(cell_len, words), default=1), _LONGEST_WORD)
        table.add_column(
            Text(header),
            Text(cells[-1] if totals else ""),
            justify="right" if right else "left",
            overflow="fold",
            min_width=max([longest, *map(cell_len, cells)]) if right else longest,
        )
    for row in rows[1 : len(rows) - totals]:
        table.add_row(*map(Text, row))
    lines = io.StringIO()
    Console(file=lines, width=width, color_system=None, force_jupyter=False).print(
        table, crop=False
    )
    return [line.rstrip() for line in lines.getvalue().splitlines()]


def beside(tables: Sequence[Sequence[str]], width: int) -> list[str]:
    """The lines of several tables: side by side where they fit, and else one below another."""
    widths = [max(map(cell_len, lines)) + _GAP for lines in tables]
    if sum(widths) - _GAP > width:
        return [line for lines in tables for line in ("", *lines)][1:]
    rows = zip_longest(*tables, fillvalue="")
    return ["".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
