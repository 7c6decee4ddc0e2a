"""How well a diary of a given length and size recovers known shares, by simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..arrays import Floats, Ints
from ..diary import detection_chances, fit_diary
from ..diary.model import NEVER, Timing
from ..errors import InputError
from ..loop import Progress
from ..results import Estimates, Status
from ..streams import stream

PAPER_SIZES = (25, 50, 100, 200, 500, 1000, 2000, 5000, 10000)
MAX_SAMPLES = 1_000_000
MAX_RESPONDENTS = 1_000_000_000


@dataclass(frozen=True)
class Scenario:
    """A population whose shares are known."""

    classes: Mapping[str, float]  # each one's period in days
    shares: Sequence[float]  # of each class; `never` takes the rest, and may be given last
    arrivals: Timing = "regular"

    def truth(self) -> Floats:
        """(classes + 1,), `never` last."""
        classes, shares = len(self.classes), np.asarray(self.shares, dtype=float)
        if NEVER in map(str.casefold, self.classes):
            raise InputError(
                "`never` is always added, and has no period. Leave it out of the classes."
            )
        if shares.shape not in ((classes,), (classes + 1,)):
            raise InputError(f"Give one share for each of the {classes} classes, in their order.")
        rest = 1 - shares.sum()
        if not (shares >= 0).all() or rest < -1e-9 or (len(shares) > classes and rest > 1e-9):
            raise InputError(
                f"The shares sum to {shares.sum():g}. They must be fractions such as 0.25 that sum "
                "to at most 1, or to exactly 1 with `never`'s."
            )
        return np.append(shares[:classes], max(1 - shares[:classes].sum(), 0))


# Nygren and Coopersmith's scenarios, in which a month is four weeks.
PRESETS = {
    "four": Scenario({"weekly": 7, "monthly": 28, "quarterly": 84}, (0.25, 0.30, 0.20)),
    "seven": Scenario(
        {
            "weekly": 7,
            "biweekly": 14,
            "monthly": 28,
            "bimonthly": 56,
            "quarterly": 84,
            "half-yearly": 168,
        },
        (0.10, 0.15, 0.20, 0.20, 0.15, 0.10),
    ),
}


@dataclass(frozen=True)
class Performance:
    """Of one estimator. Every array has shape (windows, sizes, quantities)."""

    bias: Floats
    mse: Floats
    coverage: Floats
    width: Floats  # of the intervals, on average


@dataclass(frozen=True)
class DiaryStudy:
    windows: Floats  # (windows,), in days
    sizes: Ints  # (sizes,), respondents
    quantities: tuple[str, ...]  # each class, never, reach and rate
    truth: Floats  # (quantities,)
    em: Performance  # over the samples that gave estimates
    naive: Performance  # over the same samples, with Wilson intervals; none for the rate
    fitted: Ints  # (windows, sizes), the samples that gave estimates; the others were misfits
    never_at_zero: Floats  # (windows, sizes), the share of those with `never` on the boundary


def study_diary(
    scenario: Scenario,
    *,
    sizes: Sequence[int] = PAPER_SIZES,
    windows: Sequence[float] = (7,),
    samples: int = 1000,
    rate_days: float = 28,
    confidence: float = 0.95,
    seed: int = 0,
    progress: Progress | None = None,
) -> DiaryStudy:
    """Draw and fit `samples` diaries for each window length and number of respondents.

    Each of those combinations has its own random stream, so adding one changes no other.
    """
    if not 2 <= samples <= MAX_SAMPLES:
        raise InputError(f"A study needs from 2 to {MAX_SAMPLES:,} samples.")
    if not len(sizes) or not all(1 <= size <= MAX_RESPONDENTS and size % 1 == 0 for size in sizes):
        raise InputError(f"Sample sizes must be whole numbers from 1 to {MAX_RESPONDENTS:,}.")
    if not len(windows):
        raise InputError("A study needs at least one window length.")
    shares, periods = scenario.truth(), np.array(list(scenario.classes.values()), dtype=float)
    detection = detection_chances(periods, windows, scenario.arrivals)
    truth = np.append(shares, [1 - shares[-1], shares[:-1] @ (rate_days / periods)])
    shape = (len(windows), len(sizes))
    em, naive = np.empty((2, 4, *shape, len(truth)))
    fitted, never_at_zero = np.empty(shape, dtype=np.int64), np.empty(shape)
    for done, (at, place) in enumerate(np.ndindex(shape), 1):
        size, seen = int(sizes[place]), shares[:-1] * detection[at]
        random = stream(seed, f"{float(windows[at])} days, {size} respondents")
        drawn = random.multinomial(size, np.append(seen, 0), samples)[:, :-1]
        # Small samples repeat, and each distinct one is fitted once.
        called, times = np.unique(drawn, axis=0, return_counts=True)
        fit = fit_diary(
            called,
            respondents=size,
            periods=periods,
            detection=detection[at],
            rate_days=rate_days,
            confidence=confidence,
        )
        kept = np.isin(fit.outcome.status, [Status.OK, Status.BOUNDARY])
        more = (fit.statistics[name][:, None] for name in ("reach", "rate"))
        found, times = Estimates.joined([fit.shares, *more], axis=1)[kept], times[kept]
        weights = times / times.sum() if kept.any() else np.array([])
        limits = found.ci_lower, found.ci_upper
        em[:, at, place] = _performance(truth, weights, found.estimate, *limits)
        limits = _wilson(found.naive, size, confidence)
        naive[:, at, place] = _performance(truth, weights, found.naive, *limits)
        fitted[at, place] = times.sum()
        never_at_zero[at, place] = weights @ (found.estimate[:, len(periods)] == 0)
        if progress:
            progress(done, fitted.size)
    naive[2:, :, :, -1] = np.nan
    return DiaryStudy(
        np.array(windows, dtype=float),
        np.array(sizes, dtype=np.int64),
        (*scenario.classes, NEVER, "reach", "rate"),
        truth,
        Performance(*em),
        Performance(*naive),
        fitted,
        never_at_zero,
    )


def _performance(
    truth: Floats, weights: Floats, estimate: Floats, lower: Floats, upper: Floats
) -> Floats:
    """The fields of `Performance`, (4, quantities)."""
    error = estimate - truth
    # A true share of 0 or 1 is a limit of its interval, up to rounding.
    covered = (lower - 1e-12 <= truth) & (truth <= upper + 1e-12)
    means = weights @ np.stack([error, error**2, covered, upper - lower])
    return means if len(weights) else np.full_like(means, np.nan)


def _wilson(share: Floats, size: int, confidence: float) -> tuple[Floats, Floats]:
    pull = ndtri((1 + confidence) / 2) ** 2 / size
    margin = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)
