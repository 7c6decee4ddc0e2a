"""No count from 1 to 10 can be worked out from a public export and the report together.

For a longer search, run this file: python tests/publish/test_recovery.py FIRST_SEED LAST_SEED
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from emfit.etl.job.job_file import load_job
from emfit.etl.models.describing import description
from emfit.etl.outputs.blocks import Note, SideBySide, Table
from emfit.etl.publish import read_results
from emfit.etl.publish.audit import Audit
from emfit.etl.publish.guide import current_results
from support.jobs import Project, emfit
from support.recovery import Reader, random_case


def page_text(results):
    if results.tables["fit"].empty:
        return ""
    lines = [f"From {description.overview(results)}", *description.findings(results)]
    for section in description.sections(results, ""):
        for item in section.items:
            for each in item.tables if isinstance(item, SideBySide) else [item]:
                if isinstance(each, Table):
                    lines += [f"{each.title}: {' | '.join(row)}" for row in each.rows]
                elif isinstance(each, Note):
                    lines.append(each.text)
    return "\n".join(lines)


def run(folder, case):
    years = ",".join(map(str, case.axes["year"]))
    project = Project(folder).load(records=case.records())
    job = (
        '[params]\nyear = 2020\n[analysis.x]\nmodel = "crosstab"\npartition = "year"\n'
        f'source = "SELECT * FROM records WHERE year = :year"\n{case.keys}\n'
    )
    project.run(job, "--each", f"year={years}")
    return project


def attack(project, case):
    """The number of small sums, those that were pinned down, and the estimates that were shown."""
    job = load_job(project.path)
    published = read_results(job)["x"]
    if not all(each.run for each in published.partitions):
        return 0, [], 0  # too few records for any fit
    assert emfit("export", project.path, "--public").code == 0
    tables = {
        path.stem.removeprefix("x_"): pd.read_csv(path)
        for path in (project.folder / "public").glob("x_*.csv")
    }
    text = page_text(current_results(job.analyses["x"], published, job.report.min_cell))
    assert "nan" not in text.replace("-", " ").split()
    tried, pinned = 0, []
    for generous in (False, True):
        reader = Reader(case, generous)
        reader.read(tables)
        reader.read_page(text)
        targets, found = reader.pinned()
        tried, pinned = tried + targets, pinned + found
    shown = [
        tables[name]["estimate"].count() for name in ("estimates", "margins") if name in tables
    ]
    return tried, pinned, sum(shown)


def search(folder, seeds):
    found = []
    for seed in seeds:
        (own := folder / str(seed)).mkdir()
        case = random_case(seed)
        found.append((seed, *attack(run(own, case), case)))
    return pd.DataFrame(found, columns=["seed", "tried", "pinned", "shown"])


@pytest.mark.slow
def test_no_small_count_is_pinned_down(tmp_path):
    found = search(tmp_path, range(24))
    assert {row.seed: row.pinned for row in found.itertuples() if row.pinned} == {}
    # Withholding everything would pass too.
    assert ((found.tried > 0) & (found.shown > 0)).sum() >= 10


@pytest.mark.slow
def test_the_reader_succeeds_where_only_the_small_cells_are_withheld(tmp_path, monkeypatch):
    def without_remainders(self, test, required):
        passing = np.concatenate([test(tier) for tier in self._tiers])
        return np.all([passing, *required], axis=0)

    monkeypatch.setattr(Audit, "_settled", without_remainders)
    assert search(tmp_path, range(6)).pinned.map(len).sum() > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = search(Path(scratch), range(int(sys.argv[1]), int(sys.argv[2]) + 1))
    print(*(row for row in found.itertuples(index=False) if row.pinned), sep="\n")
    print(
        f"{len(found)} tables, {(found.tried > 0).sum()} with small sums and "
        f"{((found.tried > 0) & (found.shown > 0)).sum()} of those with estimates shown. "
        f"Of {found.tried.sum():,} sums, {found.pinned.map(len).sum()} were pinned down."
    )
