"""A workbook export, beside pandas writing the same cells through the same library."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from emfit.etl import load_job
from emfit.etl.publish import read_results
from emfit.etl.publish.export import export_results

from .bench import Bench
from .rows import LEEWAY, Row, agree, versus
from .timing import Timing, call

_VARIABLES = [f"x{at}" for at in range(7)]
_COLUMNS = len(_VARIABLES) + 3  # with the row's number, its weight and the run


def workbook(bench: Bench) -> Iterator[Row]:
    cells = bench.size(1_000_000, 20_000)
    small, _ = _race(bench, cells // 10)
    ours, writer = _race(bench, cells)
    work = f"Workbook export, {cells:,} cells, from the database"
    yield versus(work, ours, "pandas and XlsxWriter, from DataFrames", writer, 1.0)
    yield versus("… the same", ours, "A tenth of the cells", small, 10 * LEEWAY)


def _race(bench: Bench, cells: int) -> list[Timing]:
    name = f"export_{cells}"
    values = np.random.default_rng(0).normal(size=(cells // _COLUMNS, len(_VARIABLES)))
    database = bench.database(name, records=pd.DataFrame(values, columns=_VARIABLES))
    made = bench.job(name, database, f'model = "t"\nvariables = {_VARIABLES}\ndf = "inf"')
    made.run()
    job, path = load_job(made.path), bench.folder / "ours.xlsx"
    sheets = [(suffix, table.frame) for suffix, table in read_results(job)[name].tables.items()]
    timings = bench.race(
        lambda: call(export_results, job, path),
        lambda: call(_by_pandas, sheets, bench.folder / "theirs.xlsx"),
    )
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_name(f"{name}_completed")
    rows = np.array([row[: len(_VARIABLES) + 1] for row in sheet.to_python()[1:]], dtype=float)
    agree("the exported values", rows[np.argsort(rows[:, 0]), 1:], values)
    return timings


def _by_pandas(sheets: list[tuple[str, pd.DataFrame]], path: Path) -> None:
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        for title, frame in sheets:
            frame.to_excel(writer, sheet_name=title, index=False)
