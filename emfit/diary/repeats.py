"""Detection chances measured from repeat calls, and how each respondent moves them.

Whatever the timing of its calls, class `i` expects `window / period_i` of them. So

    γ_i = min(1, (window / period_i) / m_i),

where `m_i` is the mean number of calls among its respondents who logged any, and `window` is the
group's mean length. Blanks and conflicts lend their respondents and calls to the classes that they
allow, in proportion to those with one class noted.
"""

import numpy as np

from ..arrays import Bools, Floats, ratio
from .model import Diary, divided, divided_slopes


class Repeats:
    """Of groups with the counts `n` (groups, logs)."""

    def __init__(self, diary: Diary, n: Floats) -> None:
        self._diary, logs = diary, diary.logs
        self._respondents, self._days = n.sum(axis=1), n @ logs.days
        # (groups, notes) each: the respondents with a call, and their calls.
        self._noted = [diary.by_pattern(each)[:, :-1] for each in (n, n * logs.calls)]
        self._by_class = [divided(diary, each) for each in self._noted]
        callers, calls = self._by_class
        window = ratio(self._days, self._respondents)
        expected = np.where(window > 0, window, np.inf)[:, None] / diary.periods
        self._squares = n @ logs.calls**2
        self._random_pairs = (calls * window[:, None] / diary.periods).sum(axis=1)
        # A class that nobody was seen in is taken to have no repeats.
        self._uncapped = expected / np.where(callers > 0, ratio(calls, callers), 1)
        self.detection = np.minimum(self._uncapped, 1)  # (groups, classes)

    def influence(self, slopes: Floats) -> Floats:
        """(groups, logs, Q), of estimates with these `slopes` (groups, classes, Q) by log γ."""
        diary, logs = self._diary, self._diary.logs
        slopes = slopes * (self._uncapped <= 1)[:, :, None]
        # log γ = log window + log callers − log calls + a constant.
        by_callers, by_calls = (
            divided_slopes(diary, noted, slopes * ratio(total > 0, total)[:, :, None])
            for noted, total in zip(self._noted, self._by_class, strict=True)
        )
        by_callers, by_calls = (
            np.pad(each, ((0, 0), (0, 1), (0, 0)))[:, logs.pattern]
            for each in (by_callers, by_calls)
        )
        per_day, per_head = (ratio(x > 0, x)[:, None] for x in (self._days, self._respondents))
        by_window = (logs.days * per_day - per_head)[:, :, None] * slopes.sum(axis=1)[:, None]
        return by_window + by_callers - logs.calls[:, None] * by_calls

    def usual_effect(self, bears_on: Bools) -> Floats:
        """The factor (groups, Q) by which repeats like the whole group's would raise the variance
        of estimates that rest on the classes `bears_on` (classes, Q).

        A few callers may all have one call by chance, though calls come in bursts.
        """
        callers, calls = (each.sum(axis=1) for each in self._by_class)
        uneven = ratio(callers * self._squares, calls**2)
        # Σ c² / Σ c, less what random arrivals add to it: the size of a call's own burst.
        burst = ratio(np.maximum(self._squares - self._random_pairs, 0), calls)
        own_callers, own_calls = (each @ bears_on for each in self._by_class)
        per_call = np.where(own_calls > 0, ratio(own_callers, own_calls), 1)
        return np.maximum(np.maximum(uneven, 1)[:, None], burst[:, None] * per_call)


def calls_beyond_regular(diary: Diary) -> Floats:
    """(logs,), the calls past the `ceil(window / period)` that regular arrivals allow.

    Where a note allows several classes, the most frequent of them sets the limit.
    """
    logs = diary.logs
    shortest = np.append(np.where(diary.notes, diary.periods, np.inf).min(axis=1), np.inf)
    allowed = np.ceil(logs.days / shortest[logs.pattern % len(shortest)] - 1e-9)
    return np.maximum(logs.calls - allowed, 0)
