"""No count from 1 to 10 can be worked out from a public export and the report together.

For a longer search, run this file:
python tests/publish/test_recovery.py audit|whole|outcome|diary|latent FIRST LAST
"""

import sys
import tempfile
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from emfit.etl.job.job_file import load_job
from emfit.etl.models.describing import description
from emfit.etl.outputs.blocks import Note, SideBySide, Table
from emfit.etl.outputs.declaration import Needs
from emfit.etl.outputs.seen import Seen
from emfit.etl.publish import read_results
from emfit.etl.publish.withholding import current_results
from emfit.etl.publish.withholding.audit import Audit
from support.jobs import Project, emfit
from support.recovery import (
    GAP,
    READERS,
    Reader,
    diary_case,
    latent_case,
    outcome_case,
    random_case,
)


def page_text(results):
    if results.tables["fit"].empty:
        return ""
    lines = [f"From {description.overview(results)}", *description.findings(results)]
    both = (description.sections(replace(results, detail=each)) for each in (False, True))
    for section in (section for sections in both for section in sections):
        for item in section.items:
            for each in item.tables if isinstance(item, SideBySide) else [item]:
                if isinstance(each, Table):
                    lines += [f"{each.title}: {' | '.join(row)}" for row in each.rows]
                elif isinstance(each, Note):
                    lines.append(each.text)
    return "\n".join(lines)


def run(folder, case):
    years = ",".join(map(str, case.axes["year"]))
    project = Project(folder).load(**case.sources())
    job = (
        f'[params]\nyear = 2020\n[analysis.x]\nmodel = "{case.model}"\npartition = "year"\n'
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
        reader = READERS[case.model](case, generous)
        reader.read(tables)
        reader.read_page(text)
        targets, found = reader.pinned()
        tried, pinned = tried + targets, pinned + found
    main = {"estimates", "margins", "outcome", *["stats"] * (case.model == "diary")}
    shown = [tables[name]["estimate"].count() for name in main & set(tables)]
    return tried, pinned, sum(shown)


def attack_whole(case):
    with tempfile.TemporaryDirectory() as folder:
        return attack(run(Path(folder), case), case)


def attack_audit(case):
    """Far quicker, since nothing is fitted: the reader gets every margin that the audit allows."""
    cells = pd.MultiIndex.from_product(case.axes.values(), names=list(case.axes))
    rows = cells.to_frame(index=False).assign(n=case.counts.ravel()).query("n > 0")
    group, groups = pd.MultiIndex.from_frame(rows[["year", "town"]]).factorize()
    family, years = pd.factorize(groups.get_level_values(0))
    levels = {name: case.axes[name][:-1] for name in case.variables}
    margins = [frozenset(x) for size in (1, 2, 3) for x in combinations(case.variables, size)]
    seen = Seen(rows.replace(GAP, None), rows["n"].to_numpy(float), levels)
    audit = Audit(seen, group, [family, np.zeros(len(years), int)], margins, 11)
    units = [{"year": [year], "town": [town]} for year, town in groups]
    units += [*({"year": [year]} for year in years), {}]
    readers, shown = [Reader(case, generous) for generous in (False, True)], 0
    for reader, (at, unit) in product(readers, enumerate(units)):
        if audit.shown(Needs.SIZE, margins[-1])[at]:
            reader.exactly(**unit)
        for margin in margins:
            merged = audit.merged(margin)
            for values in product(*(set(levels[name]) - merged[name] for name in margin)):
                cell = {name: [level] for name, level in zip(margin, values, strict=True)}
                if audit.shown(Needs.CELLS, margin)[at]:
                    reader.share({"estimate": 0}, unit, cell)
                    shown += 1
                if audit.shown(Needs.PATTERNS, margin)[at]:
                    reader.exactly(**unit, **cell)
                    reader.exactly(**unit, **reader.known(margin))
                    reader.exactly(**unit, **{name: [*cell[name], GAP] for name in cell})
    tried, pinned = zip(*(reader.pinned() for reader in readers), strict=True)
    return sum(tried), [*pinned[0], *pinned[1]], shown


SEARCHES = {
    "audit": (attack_audit, random_case),
    "whole": (attack_whole, random_case),
    "outcome": (attack_whole, outcome_case),
    "diary": (attack_whole, diary_case),
    "latent": (attack_whole, latent_case),
}


def search(kind, seeds):
    method, case = SEARCHES[kind]
    found = [(seed, *method(case(seed))) for seed in seeds]
    return pd.DataFrame(found, columns=["seed", "tried", "pinned", "shown"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "tables"), [("audit", 60), ("whole", 10), ("outcome", 8), ("diary", 8), ("latent", 6)]
)
def test_no_small_count_is_pinned_down(kind, tables):
    found = search(kind, range(tables))
    assert {row.seed: row.pinned for row in found.itertuples() if row.pinned} == {}
    # Withholding everything would pass too.
    assert ((found.tried > 0) & (found.shown > 0)).sum() >= tables / 3


def test_the_reader_succeeds_where_only_the_small_cells_are_withheld(monkeypatch):
    def without_remainders(self, test, required, known=None):
        passing = np.concatenate([test(tier) for tier in self._tiers])
        return np.all([passing, *required], axis=0)

    monkeypatch.setattr(Audit, "_settled", without_remainders)
    assert search("audit", range(10)).pinned.map(len).sum() > 0


if __name__ == "__main__":
    found = search(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3]) + 1))
    print(*(row for row in found.itertuples(index=False) if row.pinned), sep="\n")
    print(
        f"{len(found)} tables, {(found.tried > 0).sum()} with small sums and "
        f"{((found.tried > 0) & (found.shown > 0)).sum()} of those with estimates shown. "
        f"Of {found.tried.sum():,} sums, {found.pinned.map(len).sum()} were pinned down."
    )
