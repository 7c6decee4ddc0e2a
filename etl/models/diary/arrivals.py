"""Repeat calls, held against the assumption that calls come at regular intervals."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from emfit.arrays import Floats
from emfit.diary.repeats import calls_beyond_regular

from ...counting.groups import Groups
from ...errors import DataError, source_values
from .observed import Panel
from .settings import DiarySettings

# With more than one call in this many beyond regular arrivals, the job must say how calls arrive.
_ONE_IN = 15
_LEVEL = 0.01  # of the test that some part of the calls is past that

_EFFECT = {
    "regular": "They were taken for duplicate rows. If they are real calls, set arrivals = "
    '"observed".',
    "random": "Calls were taken to arrive at random.",
    "observed": "Each class's chance of showing up was taken from its repeat calls.",
}


def check_repeats(settings: DiarySettings, observed: Panel) -> list[str]:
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
    worst = _clearly_beyond(observed.groups, group_calls, group_beyond)
    is_assumed = settings.arrivals is None and settings.timing == "regular"
    if is_assumed and (worst or _ONE_IN * beyond > calls):
        raise DataError(
            f"{found}{worst} Ignoring real calls would make reach and rate too low, so say which "
            'they are.\nIf they are real calls, add: arrivals = "observed"'
            '\nIf they are duplicate rows, add: arrivals = "regular"',
            {"arrivals": "observed"},
        )
    return [f"{found}{worst} {_EFFECT[settings.timing]}"]


def _clearly_beyond(groups: Groups, calls: Floats, beyond: Floats) -> str:
    """A sentence on the subject, wave or group whose many repeats would hide among others."""
    names = [str(name) for name in groups.keys]
    sums = pd.DataFrame({"calls": calls, "beyond": beyond}).round().astype(int)
    # Each column alone, and then all together.
    alone = [[name] for name in names]
    for columns in [*alone, names] if len(names) > 1 else alone:
        keys = [groups.keys[name] for name in columns]
        parts = sums.groupby(keys, dropna=False, observed=True, sort=False).sum()
        parts = parts[parts["calls"] > 0]
        # P(X ≥ beyond), for X ~ Binomial(calls, 1 / _ONE_IN)
        chances = bdtrc(parts["beyond"] - 1, parts["calls"], 1 / _ONE_IN)
        if len(parts) > 1 and chances.min() * len(parts) < _LEVEL:
            at = int(np.argmin(chances))
            own_calls, own_beyond = parts.iloc[at]
            where = " and ".join(
                f"{name!r} is {source_values({value: own_calls})}"
                for name, value in parts.index.to_frame().iloc[at].items()
            )
            return f" Where {where}, {own_beyond:,} of {own_calls:,} are."
    return ""
