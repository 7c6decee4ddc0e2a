"""The t model, beside three tools that fit or assume a normal one."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from emfit import fit_t
from emfit.arrays import Floats
from emfit.etl import impute
from emfit.t import Variables, fit_t_groups

from .bench import EMFIT, Bench, Job, rscript_with
from .rows import LEEWAY, Row, agree, beyond, versus
from .timing import Timing, allocated, call, command

VARIABLES, DF, MISSING = 10, 5, 0.1
NAMES = [f"x{at}" for at in range(VARIABLES)]
LOCATION = np.arange(1.0, VARIABLES + 1)
SCATTER = 0.5 + 0.5 * np.eye(VARIABLES)
GROUP_ROWS = 30
NORM = "`prelim.norm` + `em.norm`"


def t_model(bench: Bench) -> Iterator[Row]:
    rows = bench.size(100_000, 2_000)
    more = _sample(10 * rows)
    values = more[:rows]
    fit, longer = bench.race(lambda: call(fit_t, values), lambda: call(fit_t, more))
    truth = [*LOCATION, *SCATTER[np.triu_indices(VARIABLES)], DF]
    for found in (fit.answer.estimates, longer.answer.estimates):
        agree("the t's parameters", found.estimate, truth, 5 * found.std_error)
    filled = fit.answer.fill().values

    imputer = _imputer_seconds(bench, values, filled)
    work, peak = f"t model, {rows:,} × {VARIABLES}", allocated(fit_t, values)
    yield Row(f"{work}: the fit", fit.seconds, "IterativeImputer", imputer, 0.2, peak)
    amelia = _r_seconds(bench, "Amelia", values)
    yield Row("… the same", fit.seconds, "Amelia", amelia, 0.2)
    norm = _r_seconds(bench, "norm", values)
    yield Row("… the same", fit.seconds, NORM, norm, 0.5)
    peak = allocated(fit_t, more)
    yield Row("… ten times the rows", longer.seconds, "10 × that", 10 * fit.seconds, LEEWAY, peak)

    normal, longer = bench.race(*(partial(call, fit_t, each, df=np.inf) for each in (values, more)))
    peak = allocated(fit_t, values, df=np.inf)
    yield Row(
        f"Normal model, {rows:,} × {VARIABLES}: the fit", normal.seconds, NORM, norm, 0.5, peak
    )
    peak = allocated(fit_t, more, df=np.inf)
    yield Row(
        "… ten times the rows", longer.seconds, "10 × that", 10 * normal.seconds, LEEWAY, peak
    )

    job, larger = _job(bench, "some", values), _job(bench, "more", more)
    whole, longest, tiny = bench.race(job.run, larger.run, bench.tiny().run)
    agree("the published rows", job.result("completed", "id")[NAMES], filled, 1e-9)
    extra, most = beyond(whole, tiny), beyond(longest, tiny)
    work += ": the command, beyond tiny"
    yield Row(work, extra.seconds, "IterativeImputer", imputer, 0.5, extra.peak)
    tenfold = 10 * extra.seconds
    yield Row("… ten times the rows", most.seconds, "10 × that", tenfold, LEEWAY, most.peak)

    frame = pd.DataFrame(values, columns=NAMES)
    (python,) = bench.race(lambda: call(impute, frame, NAMES))
    agree("the DataFrame's rows", python.answer.completed[NAMES], filled, 1e-9)
    yield Row("… from a DataFrame", python.seconds, "IterativeImputer", imputer, 0.5)


def small_groups(bench: Bench) -> Iterator[Row]:
    groups = bench.size(5_000, 50)
    frame, more = _grouped(groups), _grouped(10 * groups)
    names = NAMES[:3]

    def arrays(rows: pd.DataFrame, copies: int) -> Timing:
        keys = [str(key) for key in rows["g"].unique()]
        given = rows[names].to_numpy(), rows["g"].to_numpy(), keys, Variables.of(names)
        return call(fit_t_groups, *given, copies=copies)

    database = bench.database("groups", records=frame)
    keys = f'model = "t"\nid = "id"\nby = "g"\nvariables = {names}\ncopies = '
    jobs = {copies: bench.job(f"copies_{copies}", database, f"{keys}{copies}") for copies in (0, 5)}
    one_shot = ("impute", "records", *names, "--db", str(database), "--id", "id", "--by", "g")
    interfaces: dict[str, Callable[[int], Timing]] = {
        "arrays": partial(arrays, frame),
        "from a DataFrame": lambda copies: call(impute, frame, names, by="g", copies=copies),
        "the job": lambda copies: jobs[copies].run(),
        "the one-shot command": lambda copies: command(EMFIT, *one_shot, "--copies", str(copies)),
    }
    for interface, run in interfaces.items():
        copied, plain = bench.race(partial(run, 5), partial(run, 0))
        work = f"t model, {groups:,} groups of {GROUP_ROWS} × 3, 5 copies: {interface}"
        yield versus(work, copied, "Without copies", plain, 2)

    some, longer = bench.race(partial(arrays, frame, 5), partial(arrays, more, 5))
    drawn = longer.answer.draws[:, np.isnan(more[names].to_numpy())]
    truth = np.broadcast_to(LOCATION[:3], more[names].shape)[more[names].isna()]
    agree("the mean of the draws", np.nanmean(drawn - truth), 0, 5 / np.sqrt(len(truth)))
    work, peak = "… ten times the groups, as arrays", allocated(arrays, more, 5)
    yield Row(work, longer.seconds, "10 × that", 10 * some.seconds, LEEWAY, peak)


def wide(bench: Bench) -> Iterator[Row]:
    rows, variables = bench.size(600, 120), bench.size(90, 18)
    more = _sample(10 * rows, variables)
    job, larger = _job(bench, "wide", more[:rows]), _job(bench, "longer", more)
    np.save(file := bench.folder / "wide.npy", more[:rows])
    names = [f"x{at}" for at in range(variables)]
    load = f"import emfit, numpy; values = numpy.load({str(file)!r})"
    table = f"pandas.DataFrame(values, columns={names})"
    frame = f"import emfit.etl, pandas; emfit.etl.impute({table}, {names})"
    interfaces: dict[str, Callable[[], Timing]] = {
        "arrays": lambda: command(sys.executable, "-c", f"{load}; emfit.fit_t(values).fill()"),
        "from a DataFrame": lambda: command(sys.executable, "-c", f"{load}; {frame}"),
        "the one-shot command": lambda: command(
            EMFIT, "impute", "records", *names, "--db", bench.folder / "wide.duckdb"
        ),
        "the job": job.run,
    }
    # Peaks hardly vary, and each of these takes seconds.
    once = replace(bench, rounds=1, quick=True)
    tiny, longer, *runs = once.race(bench.tiny().run, larger.run, *interfaces.values())
    found = larger.result("estimates", "parameter", "variable").query("parameter == 'location'")
    truth = found["variable"].str[1:].astype(float) + 1
    agree("the locations", found["estimate"], truth, 5 * found["std_error"])
    for interface, run in zip(interfaces, runs, strict=True):
        work = f"t model, {rows:,} × {variables}, memory: {interface}"
        yield Row(work, run.peak, "Tiny", tiny.peak, 2, in_bytes=True)
    tenfold = 10 * runs[-1].seconds
    yield Row("… ten times the rows", longer.seconds, "10 × that", tenfold, LEEWAY, longer.peak)


def _grouped(groups: int) -> pd.DataFrame:
    frame = pd.DataFrame(_sample(groups * GROUP_ROWS, 3), columns=NAMES[:3]).reset_index(names="id")
    return frame.assign(g=frame["id"] // GROUP_ROWS)


def _sample(rows: int, variables: int = VARIABLES) -> Floats:
    """The locations are 1, 2, 3 and so on, and the correlations 0.5."""
    random = np.random.default_rng(4)
    normal = random.multivariate_normal(np.zeros(variables), 0.5 + 0.5 * np.eye(variables), rows)
    values = np.arange(1, variables + 1) + normal / np.sqrt(random.chisquare(DF, (rows, 1)) / DF)
    return np.where(random.random(values.shape) < MISSING, np.nan, values)


def _job(bench: Bench, name: str, values: Floats) -> Job:
    names = [f"x{at}" for at in range(values.shape[1])]
    frame = pd.DataFrame(values, columns=names).reset_index(names="id")
    keys = f'model = "t"\nid = "id"\nvariables = {names}'
    return bench.job(name, bench.database(name, records=frame), keys)


def _imputer_seconds(bench: Bench, values: Floats, filled: Floats) -> float | None:
    if not find_spec("sklearn"):
        return None
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    (best,) = bench.race(lambda: call(IterativeImputer().fit_transform, values))
    # Its model differs, so the filled values can only be close. Their own spread is about 0.85.
    difference = (filled - best.answer)[np.isnan(values)]
    agree("the filled values", np.sqrt(np.mean(difference**2)), 0, 0.2)
    return best.seconds


def _r_seconds(bench: Bench, package: str, values: Floats) -> float | None:
    """The package's time with its preparation of the rows."""
    if not (rscript := rscript_with(package)):
        return None
    file = bench.folder / "values"
    values.tofile(file)
    laps = [_fit_in_r(rscript, package, file) for _ in range(bench.rounds)]
    normal = fit_t(values, df=np.inf)
    agree(f"{package}'s normal fit", laps[0][1:], [*normal.location, *normal.scatter.flat], 1e-3)
    return min(lap[0] for lap in laps)


def _fit_in_r(rscript: str, package: str, file: Path) -> Floats:
    script = Path(__file__).with_name("normal_em.R")
    printed = subprocess.check_output([rscript, script, package, file, str(VARIABLES)], text=True)
    return np.array(printed.split(), dtype=float)
