"""Repeat calls, held against the assumption that calls come at regular intervals."""

from emfit.diary.repeats import calls_beyond_regular

from ...errors import DataError
from .observed import Observed
from .settings import DiarySettings

# With more than one call in this many beyond regular arrivals, the job must say how calls arrive.
_ONE_IN = 15

_EFFECT = {
    "regular": "They were taken for duplicate rows. If they are real calls, set arrivals = "
    '"observed".',
    "random": "Calls were taken to arrive at random.",
    "observed": "Each class's chance of showing up was taken from its repeat calls.",
}


def check_repeats(settings: DiarySettings, observed: Observed) -> list[str]:
    """Stop where the calls contradict arrivals that were only assumed. Otherwise count them."""
    counts, n = observed.counts, observed.counts.n
    if settings.subject is not None:
        # Calls with no subject may each be for another.
        n = n * observed.groups.keys[settings.subject].notna().to_numpy()[counts.group]
    group_calls, group_beyond = (
        counts.by_group(n * each[counts.pattern])
        for each in (observed.diary.logs.calls, calls_beyond_regular(observed.diary))
    )
    calls, beyond = group_calls.sum(), group_beyond.sum()
    if settings.detection or not beyond > 0:
        return []
    found = (
        f"{beyond:,.0f} of {calls:,.0f} calls ({beyond / calls:.1%}) "
        f"{'is a repeat' if beyond == 1 else 'are repeats'} beyond what regular arrivals allow."
    )
    if settings.arrivals is None and settings.timing == "regular" and _ONE_IN * beyond > calls:
        raise DataError(
            f"{found} Ignoring real calls would make reach and rate too low, so say which they are."
            '\nIf they are real calls, add: arrivals = "observed"'
            '\nIf they are duplicate rows, add: arrivals = "regular"'
        )
    # A subject with many repeats can hide among others with few.
    allowed = group_calls / _ONE_IN
    if 0 < (high := (group_beyond > allowed + 3 * allowed**0.5 + 1).sum()) < len(allowed):
        found += f" In {high:,} of {len(allowed):,} groups they are far more than one in {_ONE_IN}."
    return [f"{found} {_EFFECT[settings.timing]}"]
