"""The latent model: beside R's poLCA, and in many groups."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from emfit.etl import latent

from .bench import Bench, records, rscript_with
from .rows import LEEWAY, Row, agree, more_groups, versus
from .timing import allocated, call

REPORTS = ["a", "b", "c", "d"]
GROUPED = f'model = "latent"\nreports = {REPORTS}\nby = "site"'
GROUP_SIZE = 100
# Each report's chance of saying 1, where the truth is 0 and where it is 1.
SAYS_ONE = np.array([[0.25, 0.12, 0.08, 0.15], [0.92, 0.9, 0.8, 0.85]])


def one_fit(bench: Bench) -> Iterator[Row]:
    rows = bench.size(100_000, 1_000)
    frame, larger = _reports(rows), _reports(10 * rows)
    direct, longer = bench.race(lambda: call(_loglik, frame), lambda: call(_loglik, larger))
    seconds = None
    if rscript := rscript_with("poLCA"):
        frame.to_csv(file := bench.folder / "reports.csv", index=False)
        script = Path(__file__).with_name("polca.R")
        runs = (subprocess.check_output([rscript, script, file]) for _ in range(bench.rounds))
        seconds, loglik = min(tuple(map(float, printed.split())) for printed in runs)
        agree("the log-likelihood", direct.answer, loglik, 1e-3)
    work = f"Latent, {rows:,} rows from a DataFrame, all starts and standard errors"
    peaks = [allocated(_loglik, each) for each in (frame, larger)]
    yield Row(work, direct.seconds, "One start of poLCA", seconds, 0.05, peaks[0])
    tenfold = 10 * direct.seconds
    yield Row("… ten times the rows", longer.seconds, "10 × that", tenfold, LEEWAY, peaks[1])


def many_groups(bench: Bench) -> Iterator[Row]:
    size = bench.size(1_000, 10)
    frames = [_reports(groups * GROUP_SIZE) for groups in (size, 10 * size)]
    job, larger = (
        bench.job(name, bench.database(name, records=frame), GROUPED)
        for name, frame in zip(("sites", "more_sites"), frames, strict=True)
    )
    whole, longest, tiny = bench.race(job.run, larger.run, bench.tiny().run)
    alone = _loglik(frames[0].query("site == 0"))
    agree("a group's log-likelihood", job.result("fit", "site").loglik.iloc[0], alone, 1e-6)
    yield versus(f"Latent, {size:,} groups", whole, "Tiny", tiny, 3)
    yield more_groups(longest, whole, tiny)


def _loglik(frame: pd.DataFrame) -> float:
    return latent(frame, REPORTS).fit.loglik.item()


def _reports(rows: int) -> pd.DataFrame:
    """Synthetic, with 30% gaps. Every record has at least one report."""
    random = np.random.default_rng(0)
    says = random.random((rows, len(REPORTS))) < SAYS_ONE[random.binomial(1, 0.6, rows)]
    gaps = random.random(says.shape) < 0.3
    gaps[gaps.all(1), 0] = False
    return records(np.where(gaps, 2, says), REPORTS, 2).assign(site=np.arange(rows) // GROUP_SIZE)
