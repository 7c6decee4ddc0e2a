"""Jobs of many small runs, whose cost should be little more than one start-up."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from emfit.etl import load_job
from emfit.etl.publish import read_results

from .bench import EMFIT, TWO_BY_TWO, Bench, Job, tiny_records
from .rows import LEEWAY, Row, agree, beyond, versus
from .timing import command


def many_runs(bench: Bench) -> Iterator[Row]:
    few = bench.size(20, 2)
    sizes = (few, bench.size(10 * few, 3))
    tiny = bench.tiny()
    jobs = [_analyses(bench, size) for size in sizes]
    trackers = [_tracker(bench, size) for size in sizes]
    backfills = [
        partial(command, EMFIT, "run", tracker.path, "--each", f"month=1..{size}")
        for tracker, size in zip(trackers, sizes, strict=True)
    ]
    base, *timings = bench.race(tiny.run, *(job.run for job in jobs), *backfills)

    expected = tiny.result("estimates", "a", "b").estimate.tolist()
    for job, size in zip([*jobs, *trackers], sizes * 2, strict=True):
        results = read_results(load_job(job.path), ["estimates"]).values()
        found = pd.concat(each.tables["estimates"].frame for each in results)
        found = found.sort_values(["run_id", "a", "b"]).estimate
        agree("the estimates", found, expected * size, 1e-12)

    for work, (small, large) in (("small analyses", timings[:2]), ("partitions", timings[2:])):
        yield versus(f"A job of {few} {work}", small, "Tiny", base, 2.5)
        yield versus(
            f"A job of {sizes[1]} {work}, beyond tiny",
            beyond(large, base),
            f"{few} of them, beyond tiny",
            beyond(small, base),
            10 * LEEWAY,
        )


def _analyses(bench: Bench, size: int) -> Job:
    more = (f"[analysis.a{at}]\nsource = 'records'\n{TWO_BY_TWO}" for at in range(1, size))
    database = bench.database(f"analyses_{size}", records=tiny_records())
    return bench.job(f"analyses_{size}", database, "\n".join([TWO_BY_TWO, *more]))


def _tracker(bench: Bench, size: int) -> Job:
    records = pd.concat(tiny_records().assign(month=month) for month in range(1, size + 1))
    return bench.job(
        f"tracker_{size}",
        bench.database(f"tracker_{size}", records=records),
        f"{TWO_BY_TWO}\npartition = 'month'\n[params]\nmonth = 1",
        "SELECT * FROM records WHERE month = :month",
    )
