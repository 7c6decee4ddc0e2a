"""The t model's methods against normal EM and mean filling, over repeated samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import process_time
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..arrays import Bools, Floats, Ints
from ..checks import check_whole
from ..errors import InputError
from ..loop import Progress
from ..streams import stream
from ..t import Options, Variables, fit_t_groups
from ..t.parameters import diagonal, unpack
from ..t.variables import MAX_VARIABLES

METHODS = ("em", "sem", "mcem", "auto", "normal", "mean")
MAX_VALUES = 20_000_000


@dataclass(frozen=True)
class Scenario:
    """A t with locations of 0, scatters of 1 and one correlation. Gaps fall wholly at random.

    The defaults are the kind of case in Kinyanjui and others (2020).
    """

    rows: int = 200
    variables: int = 3
    df: float = 3
    correlation: float = 0.5
    missing: float = 0.2

    def __post_init__(self) -> None:
        check_whole("variables", self.variables, 2, MAX_VARIABLES)
        check_whole("rows", self.rows, 5 * self.variables, MAX_VALUES)
        if not self.df >= 0.5:
            raise InputError("df must be at least 0.5, or inf for normal data.")
        if not -1 / (self.variables - 1) < self.correlation < 1:
            raise InputError(
                f"With {self.variables} variables, the correlation must lie between "
                f"{-1 / (self.variables - 1):.3g} and 1."
            )
        if not 0 < self.missing < 1:
            raise InputError("The share missing must lie between 0 and 1, such as 0.2.")

    @property
    def scatter(self) -> Floats:
        return self.correlation + (1 - self.correlation) * np.eye(self.variables)

    def draw(self, random: "np.random.Generator") -> tuple[Floats, Floats]:
        """One sample (rows, variables): whole, and with its gaps."""
        whole = random.standard_normal((self.rows, self.variables))
        whole = whole @ np.linalg.cholesky(self.scatter).T
        if np.isfinite(self.df):
            whole /= np.sqrt(random.chisquare(self.df, (self.rows, 1)) / self.df)
        return whole, np.where(random.random(whole.shape) < self.missing, np.nan, whole)


@dataclass(frozen=True)
class TStudy:
    """Every array has shape (methods,). All methods see the same samples.

    Accuracy is measured on the `compared` samples, which every method could fit and fill.
    """

    methods: tuple[str, ...]
    samples: int
    compared: int
    failed: Ints  # the samples that this method could not fit
    fill_rmse: Floats
    fill_mae: Floats  # steadier: squared errors have no finite variance unless df > 4
    beats_first: Floats  # the share of samples with a lower squared error than the first method's
    coverage: Floats  # of the predictive intervals
    outlying_coverage: Floats  # in the tenth of rows whose observed values lie farthest out
    width: Floats  # the intervals' median
    location_rmse: Floats
    location_coverage: Floats
    scatter_ratio: Floats  # the median of a variable's scatter; "normal" and "mean" give variances
    correlation_rmse: Floats
    median_df: Floats  # NaN where it is not estimated
    seconds: Floats  # of processor time for each sample, when all are fitted at once


class _Answer(NamedTuple):
    values: Floats  # (samples, rows, p)
    lower: Floats
    upper: Floats
    location: Floats  # (samples, p)
    location_margin: Floats
    scatter: Floats  # (samples, p, p)
    df: Floats  # (samples,)


def study_t(
    scenario: Scenario = Scenario(),
    *,
    samples: int = 200,
    methods: Sequence[str] = METHODS,
    confidence: float = 0.95,
    seed: int = 0,
    progress: Progress | None = None,
) -> TStudy:
    """Draw `samples` samples, and fill each in by each of `methods` with its defaults."""
    Options(confidence=confidence, seed=seed)
    check_whole("samples", samples, 2, MAX_VALUES)
    if not methods or not set(methods) <= set(METHODS) or len(set(methods)) < len(methods):
        raise InputError(f"Choose methods from {', '.join(METHODS)}, each at most once.")
    if (size := samples * scenario.rows * scenario.variables) > MAX_VALUES:
        raise InputError(
            f"The study would draw {size:,} values, past the limit of {MAX_VALUES:,}. "
            "Use fewer samples or rows."
        )
    keys = [f"sample {number}" for number in range(samples)]
    drawn = (scenario.draw(stream(seed, key)) for key in keys)
    whole, given = (np.array(part) for part in zip(*drawn, strict=True))

    answers: list[_Answer] = []
    seconds = []

    def advance(done: int, rows: int) -> None:
        if progress:
            progress(len(answers) * samples + samples * done // rows, len(methods) * samples)

    for method in methods:
        started = process_time()
        answers.append(_answer(method, given, keys, confidence, seed, advance))
        seconds.append((process_time() - started) / samples)
        advance(0, 1)

    failed = np.array([np.isnan(answer.values).any((1, 2)) for answer in answers])
    kept = ~failed.any(0) & np.isnan(given).any((1, 2))
    if not kept.any():
        raise InputError("No sample had gaps that every method could fill. Use more rows.")
    answers = [_Answer(*(part[kept] for part in answer)) for answer in answers]
    scores = _scores(answers, whole[kept], given[kept], scenario)
    return TStudy(
        tuple(methods), samples, int(kept.sum()), failed.sum(1), seconds=np.array(seconds), **scores
    )


def _answer(
    method: str, given: Floats, keys: list[str], confidence: float, seed: int, progress: Progress
) -> _Answer:
    if method == "mean":
        return _mean_filled(given, confidence)
    _, rows, p = given.shape
    chosen: dict = {"df": np.inf} if method == "normal" else {"method": method}
    fits = fit_t_groups(
        given.reshape(-1, p),
        np.arange(len(keys)).repeat(rows),
        keys,
        Variables.of([str(j) for j in range(p)]),
        Options(confidence=confidence, seed=seed, **chosen),
        progress=progress,
    )
    filled = (fits.filled.values, fits.filled.ci_lower, fits.filled.ci_upper)
    values, lower, upper = (part.reshape(given.shape) for part in filled)
    location, scatter, df = unpack(fits.estimates.estimate)
    margin = fits.estimates.ci_upper[:, :p] - location
    df = np.where(np.isfinite(df), df, np.nan)
    return _Answer(values, lower, upper, location, margin, scatter, df)


@np.errstate(all="ignore")
def _mean_filled(given: Floats, confidence: float) -> _Answer:
    """Each column's mean in its gaps, then analysed as if nothing had been missing."""
    rows, gaps = given.shape[1], np.isnan(given)
    mean = np.nansum(given, 1) / (~gaps).sum(1)
    values = np.where(gaps, mean[:, None], given)
    centred = values - mean[:, None]
    covariance = centred.mT @ centred / (rows - 1)
    margin = stdtrit(rows - 1, (1 + confidence) / 2) * np.sqrt(diagonal(covariance))
    lower, upper = values - margin[:, None], values + margin[:, None]
    no_df = np.full(len(given), np.nan)
    return _Answer(values, lower, upper, mean, margin / np.sqrt(rows), covariance, no_df)


@np.errstate(invalid="ignore")
def _scores(
    answers: list[_Answer], whole: Floats, given: Floats, scenario: Scenario
) -> dict[str, Floats]:
    gaps, pairs = np.isnan(given), np.triu_indices(scenario.variables, 1)
    outlying = gaps & _outlying_rows(given, scenario)[:, :, None]
    first = ((answers[0].values - whole) ** 2).sum((1, 2))
    scores: list[dict[str, float]] = []
    for answer in answers:
        error, covered = answer.values - whole, (answer.lower <= whole) & (whole <= answer.upper)
        scale = np.sqrt(diagonal(answer.scatter))
        correlation = (answer.scatter / scale[:, None] / scale[:, :, None])[:, *pairs]
        scores.append(
            {
                "fill_rmse": _rms(error[gaps]),
                "fill_mae": np.abs(error[gaps]).mean(),
                "beats_first": ((error**2).sum((1, 2)) < first).mean() if scores else np.nan,
                "coverage": covered[gaps].mean(),
                "outlying_coverage": covered[outlying].sum() / outlying.sum(),
                "width": np.median((answer.upper - answer.lower)[gaps]),
                "location_rmse": _rms(answer.location),
                "location_coverage": (np.abs(answer.location) <= answer.location_margin).mean(),
                "scatter_ratio": np.median(scale**2),
                "correlation_rmse": _rms(correlation - scenario.correlation),
                "median_df": np.median(answer.df),
            }
        )
    return {name: np.array([score[name] for score in scores]) for name in scores[0]}


def _outlying_rows(given: Floats, scenario: Scenario) -> Bools:
    """(samples, rows), by the true distance for each observed value, so alike for every method."""
    seen, rho = (~np.isnan(given)).sum(2), scenario.correlation
    shared = rho * np.nansum(given, 2) ** 2 / (1 + (seen - 1) * rho)
    distance = (np.nansum(given**2, 2) - shared) / np.maximum(seen, 1)
    return distance >= np.quantile(distance, 0.9)


def _rms(errors: Floats) -> float:
    return float(np.sqrt((errors**2).mean()))
