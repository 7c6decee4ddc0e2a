"""How many respondents a diary needs, read off simulated studies of many sizes."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..loop import Progress
from .diary import Scenario, study_diary

SIZES = tuple(digit * 10**power for power in range(1, 8) for digit in (1, 2, 5))
# An interval's average width settles long before its coverage does.
SAMPLES = 300


def respondents_needed(
    scenario: Scenario,
    windows: Sequence[float],
    margin: float = 0.05,
    *,
    confidence: float = 0.95,
    seed: int = 0,
    progress: Progress | None = None,
) -> Floats:
    """(windows, classes + 1): the respondents at which a share's interval averages `± margin`.

    `never` is last. NaN where the largest of `SIZES` is too few. A formula from the variance
    would promise too much for a class that is rarely seen, whose interval is wide even at 0.
    """
    if not 0.001 <= margin <= 0.25:
        raise InputError("The margin must be from 0.001 to 0.25, such as 0.05 for five points.")
    study = study_diary(
        scenario,
        sizes=SIZES,
        windows=windows,
        samples=SAMPLES,
        confidence=confidence,
        seed=seed,
        progress=progress,
    )
    margins = study.em.width[:, :, : len(scenario.classes) + 1] / 2
    needed = np.apply_along_axis(_size_at, 1, margins, margin)
    # Up to two digits, since the shares behind a plan are guesses.
    unit = 10 ** (np.floor(np.log10(needed)) - 1)
    return np.ceil(needed / unit - 1e-9) * unit


def _size_at(margins: Floats, wanted: float) -> float:
    """Between neighbouring sizes, a margin is close to a power of the size."""
    rising = np.fmax.accumulate(margins[::-1])
    return np.exp(np.interp(np.log(wanted), np.log(rising), np.log(SIZES[::-1]), left=np.nan))
