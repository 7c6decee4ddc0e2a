"""A diary with many subjects under a clustered design, beside the same without one."""

from collections.abc import Iterator

from .bench import Bench, Job
from .rows import LEEWAY, Row, agree, versus
from .scans import DIARY_KEYS
from .timing import Timing

UNITS = 1_000


def many_subjects(bench: Bench) -> Iterator[Row]:
    subjects, respondents = bench.size(3_000, 30), bench.size(20_000, 2_000)
    clustered, plain = _jobs(bench, "subjects", subjects, respondents)
    with_units, without = bench.race(clustered.run, plain.run)
    estimates = [job.result("stats", "subject", "statistic").estimate for job in (clustered, plain)]
    agree("the diary's estimates", estimates[0].fillna(-1), estimates[1].fillna(-1), 1e-6)
    work = f"Diary of {subjects:,} subjects in {UNITS:,} sampling units"
    yield versus(work, with_units, "Without `psu`", without, 2)
    yield _memory(with_units, "Without `psu`", without, 2)

    larger, _ = _jobs(bench, "more_subjects", 10 * subjects, 10 * respondents)
    (tenfold,) = bench.race(larger.run)
    yield versus("… ten times the size", tenfold, "The above", with_units, 10 * LEEWAY)


def _jobs(bench: Bench, name: str, subjects: int, respondents: int) -> tuple[Job, Job]:
    """Ten calls for each respondent, on subjects of which a few are far commoner than the rest."""
    calls = f"""
        SELECT id, 'product ' || subject AS subject,
            ['weekly', 'weekly', 'weekly', 'monthly', 'monthly', 'quarterly']
                [1 + (hash(id, subject) % 6)::INTEGER] AS frequency
        FROM (
            SELECT i // 10 AS id,
                floor({subjects} * pow(hash(i) % 1000003 / 1000003, 1.2))::BIGINT AS subject
            FROM range({10 * respondents}) AS numbers(i)
        )
    """
    roster = f"SELECT range AS id, range % {UNITS} AS unit FROM range({respondents})"
    file = bench.database(name, roster=roster, calls=calls)
    return (
        bench.job(f"{name}_clustered", file, DIARY_KEYS + 'psu = "unit"', "calls"),
        bench.job(f"{name}_plain", file, DIARY_KEYS, "calls"),
    )


def _memory(ours: Timing, baseline: str, theirs: Timing, limit: float) -> Row:
    return Row("… its peak memory", ours.peak, baseline, theirs.peak, limit, None, in_bytes=True)
