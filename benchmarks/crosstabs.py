"""Many small tables, one large one, and the hard cases of each."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from emfit import fit_crosstab
from emfit.arrays import Floats, Ints
from emfit.etl import DataError

from . import plain_em
from .bench import TWO_BY_TWO, Bench, Job, records
from .rows import LEEWAY, Row, agree, more_groups, versus
from .timing import allocated, call

GROUP_SIZE = 300
_fit_groups = partial(fit_crosstab, grouped=True)


def groups(bench: Bench) -> Iterator[Row]:
    size = bench.size(10_000, 50)
    more = _ordinary_groups(10 * size)
    some = more[:size]
    fit, longer, loop = bench.race(
        lambda: call(_fit_groups, some),
        lambda: call(_fit_groups, more),
        lambda: call(plain_em.two_by_two, some),
    )
    agree("the groups' cells", fit.answer.cells.estimate, loop.answer, 1e-5)
    agree("a group among more", longer.answer.cells.estimate[:size], loop.answer, 1e-5)
    agree("the missing standard errors", np.isnan(fit.answer.cells.std_error).sum(), 0)
    work = f"{size:,} groups of 2×2"
    peaks = [allocated(_fit_groups, counts) for counts in (some, more)]
    yield Row(f"{work}: the fit", fit.seconds, "EM loop", loop.seconds, 0.01, peaks[0])
    yield Row(
        "… ten times the groups", longer.seconds, "10 × that", 10 * fit.seconds, LEEWAY, peaks[1]
    )

    job, larger = _grouped_job(bench, "some", some), _grouped_job(bench, "more", more)
    whole, longest, tiny = bench.race(job.run, larger.run, bench.tiny().run)
    for each, fitted in ((job, fit), (larger, longer)):
        published = each.result("estimates", "site", "a", "b").estimate
        agree("the published cells", published, fitted.answer.cells.estimate.ravel(), 1e-7)
    yield versus(f"{work}: the command", whole, "Tiny", tiny, 2)
    yield more_groups(longest, whole, tiny)


def contrasts(bench: Bench) -> Iterator[Row]:
    size = bench.size(10_000, 50)
    more = _ordinary_groups(10 * size)
    keys = 'overall = true\ncompare = { over = "site", to = "previous" }'
    job, larger = (
        _grouped_job(bench, name, counts, keys)
        for name, counts in (("some", more[:size]), ("more", more))
    )
    whole, longest, tiny = bench.race(job.run, larger.run, bench.tiny().run)
    expected = np.diff(plain_em.two_by_two(more[:size]), axis=0).ravel()
    for each in (job, larger):
        found = each.result("contrasts", "site", "a", "b")
        found = found[(found.quantity == "estimate") & (found.measure == "difference")]
        agree("the differences", found.estimate[: len(expected)], expected, 1e-5)
    yield versus(f"{size:,} groups, with contrasts and overall", whole, "Tiny", tiny, 3)
    yield more_groups(longest, whole, tiny)


def hard_groups(bench: Bench) -> Iterator[Row]:
    size = bench.size(10_000, 100)
    ordinary, hard = _ordinary_groups(size), _hard_groups(size)
    mixed = ordinary.copy()
    mixed[::100] = hard[: size // 100]
    usual, *timings = bench.race(
        *(partial(call, _fit_groups, counts) for counts in (ordinary, mixed, hard))
    )
    for share, counts, timing, limit in zip(
        ("1 in 100", "all"), (mixed, hard), timings, (1.5, None), strict=True
    ):
        # Plain EM stops short on these, so a bound on the distance from the maximum is the check.
        gaps = list(map(plain_em.shortfall, counts, timing.answer.table))
        agree("the hard groups' maxima", gaps, 0, 0.001)
        work = f"{size:,} groups, {share} hard: the fit"
        peak = allocated(_fit_groups, counts)
        yield Row(work, timing.seconds, "None hard", usual.seconds, limit, peak)


def wide(bench: Bench) -> Iterator[Row]:
    variables = bench.size(8, 4)
    codes = _chain(bench.size(200_000, 2_000), variables, levels=3)
    counts = _tabulate(codes, levels=3)
    fit, plain = bench.race(
        lambda: call(fit_crosstab, counts), lambda: call(plain_em.steps, counts, 500)
    )
    table = fit.answer.table[0]
    agree("the maximum", plain_em.shortfall(counts, table), 0, 0.001)
    agree("the log-likelihood", fit.answer.outcome.loglik, plain_em.loglik(counts, table), 1e-6)
    agree("the cells", table, plain.answer, 1e-4)
    work = f"{variables} variables × 3 levels, {len(codes):,} rows"
    peak = allocated(fit_crosstab, counts)
    yield Row(f"{work}: the fit", fit.seconds, "500 EM steps", plain.seconds, 1, peak)

    job = _table_job(bench, "wide", codes, levels=3)
    whole, tiny = bench.race(job.run, bench.tiny().run)
    agree("the published cells", _published_table(job, table.shape), table, 1e-7)
    yield versus("… the command", whole, "Tiny", tiny, 4)


def sparse(bench: Bench) -> Iterator[Row]:
    rows, variables = bench.size(5_000, 500), bench.size(12, 6)
    codes = _chain(rows, variables, levels=2)
    fitted = _table_job(bench, "fitted", codes, levels=2)
    refused = _table_job(bench, "refused", _chain(rows, 12, levels=3), levels=3)
    fit, refusal, tiny = bench.race(
        fitted.run, lambda: refused.run(DataError.exit_code), bench.tiny().run
    )
    # Cells that differ between maxima are NULL, so judge the published log-likelihood instead.
    counts = _tabulate(codes, levels=2)
    plain = plain_em.steps(counts, 500)
    floor, gap = plain_em.loglik(counts, plain), plain_em.shortfall(counts, plain)
    agree("the maximum", fitted.result("fit", "n").loglik, floor + gap / 2, gap / 2 + 1e-6)
    if "limit" not in refusal.answer:
        raise SystemExit(f"The refusal states no limit:\n{refusal.answer}")
    yield versus(f"{variables} variables × 2 levels, {rows:,} rows: fitted", fit, "Tiny", tiny, 4)
    yield versus(f"12 variables × 3 levels, {rows:,} rows: refused", refusal, "Tiny", tiny, 1.5)


def _ordinary_groups(size: int) -> Floats:
    """Counts (size, 3, 3). Each group has its own cells, and 40% of values are missing."""
    cells = np.random.default_rng(1).dirichlet([8, 4, 4, 8], size)
    return _draw_groups(cells, missing=0.4)


def _hard_groups(size: int) -> Floats:
    """By turns a group with an empty cell, and one with 90% missing, where EM crawls."""
    counts = _draw_groups(np.tile([0.4, 0.1, 0.1, 0.4], (size, 1)), missing=0.9)
    counts[::2] = _draw_groups(np.tile([0.5, 0, 0.2, 0.3], (size, 1)), missing=0.4)[::2]
    # These keep every cell determined, so that each estimate can be checked.
    counts[:, 0, 0] += 1
    counts[:, 1, 1] += 1
    return counts


def _draw_groups(cells: Floats, missing: float) -> Floats:
    one = plain_em.coarsening(2) * [[1 - missing], [1 - missing], [missing]]
    counts = np.random.default_rng(2).multinomial(GROUP_SIZE, cells @ np.kron(one, one).T)
    return counts.reshape(-1, 3, 3).astype(float)


def _grouped_job(bench: Bench, name: str, counts: Floats, keys: str = "") -> Job:
    """Over a raw table with a row for each record."""
    site, *codes = np.nonzero(counts)
    frame = records(np.transpose(codes), ["a", "b"], 2).assign(site=site, n=counts[counts > 0])
    rows = "SELECT site, a, b FROM (SELECT *, unnest(range(n::INTEGER)) FROM counts)"
    file = bench.database(name, counts=frame, records=rows)
    return bench.job(name, file, f'{TWO_BY_TWO}\nby = "site"\n{keys}')


def _chain(rows: int, variables: int, levels: int) -> Ints:
    """Codes (rows, variables). Each variable tends to copy the last, and 20% are unknown."""
    random = np.random.default_rng(3)
    codes = random.integers(levels, size=(rows, variables))
    for at in range(1, variables):
        codes[:, at] = np.where(random.random(rows) < 0.3, codes[:, at - 1], codes[:, at])
    return np.where(random.random(codes.shape) < 0.2, levels, codes)


def _tabulate(codes: Ints, levels: int) -> Floats:
    counts = np.zeros([levels + 1] * codes.shape[1])
    np.add.at(counts, tuple(codes.T), 1)
    return counts


def _names(variables: int) -> list[str]:
    return [f"v{at}" for at in range(variables)]


def _table_job(bench: Bench, name: str, codes: Ints, levels: int) -> Job:
    names = _names(codes.shape[1])
    file = bench.database(name, records=records(codes, names, levels))
    return bench.job(name, file, f'model = "crosstab"\nvariables = {names}')


def _published_table(job: Job, shape: tuple[int, ...]) -> Floats:
    return job.result("estimates", *_names(len(shape))).estimate.to_numpy().reshape(shape)
