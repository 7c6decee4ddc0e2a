"""Formulas that a script wrote and no spreadsheet program has calculated.

The workbook reader gives such a cell as a blank or a zero, so this looks at the sheet's own XML.
"""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_FORMULA = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?'
)


def uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column of each such cell, counted from 0."""
    with zipfile.ZipFile(path) as book:
        try:
            workbook = book.read("xl/workbook.xml")
            links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
            sheets = ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
            own = next(each for each in sheets if each.get("name") == sheet)
            key = next(value for name, value in own.items() if name.endswith("}id"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            cells = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
        except (KeyError, StopIteration):  # laid out as no script does
            return []
    formulas = _FORMULA.findall(cells) if b"<f" in cells else []
    # XlsxWriter stores 0 for every formula, and asks for a calculation when the file is opened.
    are_zeros = b'fullCalcOnLoad="1"' in workbook and all(cell[3] == b"0" for cell in formulas)
    return [
        (int(row) - 1, _column_number(letters))
        for letters, row, attributes, value in formulas
        if are_zeros or not (value or b't="str"' in attributes)
    ]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1
