"""The t model, beside three tools that fit or assume a normal one."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from emfit import fit_t
from emfit.arrays import Floats

from .bench import Bench, Job
from .rows import LEEWAY, Row, agree, beyond
from .timing import allocated, call

VARIABLES, DF, MISSING = 10, 5, 0.1
NAMES = [f"x{at}" for at in range(VARIABLES)]
LOCATION = np.arange(1.0, VARIABLES + 1)
SCATTER = 0.5 + 0.5 * np.eye(VARIABLES)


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
    amelia, _ = _r_seconds(bench, "Amelia", values)
    yield Row("… the same", fit.seconds, "Amelia", amelia, 0.2)
    both, alone = _r_seconds(bench, "norm", values)
    yield Row("… the same", fit.seconds, "`prelim.norm` + `em.norm`", both, 1)
    yield Row("… the same", fit.seconds, "`em.norm` alone", alone, 1)
    peak = allocated(fit_t, more)
    yield Row("… ten times the rows", longer.seconds, "10 × that", 10 * fit.seconds, LEEWAY, peak)

    job, larger = _job(bench, "some", values), _job(bench, "more", more)
    whole, longest, tiny = bench.race(job.run, larger.run, bench.tiny().run)
    agree("the published rows", job.result("completed", "id")[NAMES], filled, 1e-9)
    extra, most = beyond(whole, tiny), beyond(longest, tiny)
    work += ": the command, beyond tiny"
    yield Row(work, extra.seconds, "IterativeImputer", imputer, 0.5, extra.peak)
    tenfold = 10 * extra.seconds
    yield Row("… ten times the rows", most.seconds, "10 × that", tenfold, LEEWAY, most.peak)


def _sample(rows: int) -> Floats:
    random = np.random.default_rng(4)
    normal = random.multivariate_normal(np.zeros(VARIABLES), SCATTER, rows)
    values = LOCATION + normal / np.sqrt(random.chisquare(DF, (rows, 1)) / DF)
    return np.where(random.random(values.shape) < MISSING, np.nan, values)


def _job(bench: Bench, name: str, values: Floats) -> Job:
    frame = pd.DataFrame(values, columns=NAMES).reset_index(names="id")
    keys = f'model = "t"\nid = "id"\nvariables = {NAMES}'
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


def _r_seconds(bench: Bench, package: str, values: Floats) -> tuple[float | None, float | None]:
    """The package's time with and without its preparation of the rows."""
    if not (rscript := _rscript_with(package)):
        return None, None
    file = bench.folder / "values"
    values.tofile(file)
    laps = [_fit_in_r(rscript, package, file) for _ in range(bench.rounds)]
    normal = fit_t(values, df=np.inf)
    agree(f"{package}'s normal fit", laps[0][2:], [*normal.location, *normal.scatter.flat], 1e-3)
    both, alone = np.min(laps, axis=0)[:2]
    return both, alone


def _fit_in_r(rscript: str, package: str, file: Path) -> Floats:
    script = Path(__file__).with_name("normal_em.R")
    printed = subprocess.check_output([rscript, script, package, file, str(VARIABLES)], text=True)
    return np.array(printed.split(), dtype=float)


def _rscript_with(package: str) -> str | None:
    """The one that EMFIT_RSCRIPT names, or else the one on the PATH, if it has the package."""
    for name in (os.environ.get("EMFIT_RSCRIPT"), "Rscript"):
        if name and (rscript := shutil.which(name)):
            load = [rscript, "-e", f"library({package})"]
            if not subprocess.run(load, capture_output=True, check=False).returncode:
                return rscript
    return None
