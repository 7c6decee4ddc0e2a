"""A diary's result tables."""

from typing import Any

import numpy as np
import pandas as pd

from emfit.counts import largest_remainders
from emfit.diary import DiaryFit
from emfit.diary.model import NEVER

from ...outputs import frames
from ...outputs.result_table import ResultTable
from .observed import Observed
from .settings import DIARY_FIT_COLUMNS, DiarySettings


def result_tables(
    settings: DiarySettings, observed: Observed, fit: DiaryFit
) -> dict[str, ResultTable]:
    groups, names = observed.groups, [*settings.class_names, NEVER]
    classes: dict[str, Any] = {settings.frequency: pd.Categorical(names, categories=names)}
    more = (fit.n_called, *blank_and_conflicting(observed), *vars(fit.misfit).values())
    cells: dict[str, Any] = {
        settings.frequency: classes[settings.frequency].repeat(2),
        "called": np.tile([False, True], len(names)),
    }
    simulated = largest_remainders(fit.crosstab.reshape(len(groups), -1), settings.simulate)
    return {
        "fit": frames.fit_table(
            groups, fit.outcome, **dict(zip(DIARY_FIT_COLUMNS, more, strict=True))
        ),
        "estimates": frames.estimates_table(groups, classes, fit.shares),
        "stats": frames.stats_table(groups, fit.statistics),
        "counts": _counts_table(settings, observed),
        **frames.simulated_tables(groups, cells, simulated, settings.simulate_rows),
        **frames.requested_tables(groups, classes, fit.trace, fit.covariance),
    }


def blank_and_conflicting(observed: Observed) -> list[Any]:
    """How many called respondents of each group noted no frequency, and how many several."""
    tally = observed.tally
    note = tally.pattern % (len(observed.labels) + 1)
    kinds = ([label is None for label in observed.labels], observed.conflicting)
    return [
        np.bincount(tally.group, tally.n * np.append(kind, False)[note], tally.groups)
        for kind in kinds
    ]


def _counts_table(settings: DiarySettings, observed: Observed) -> ResultTable:
    tally, patterns, notes = observed.tally, observed.diary.patterns, len(observed.labels)
    n = tally.table(tally.n, patterns)
    group, pattern = np.nonzero(n)
    window, note = np.divmod(pattern, notes + 1)
    named = pd.Index([label for label in observed.labels if label is not None], dtype=str)
    columns = {
        "window_days": observed.windows[window],
        "called": note < notes,
        settings.frequency: pd.Categorical([*observed.labels, None], named.unique())[note],
        "n": n[group, pattern],
    }
    if settings.weight and tally.design:
        columns["weighted_n"] = tally.table(tally.design.weight, patterns)[group, pattern]
    return observed.groups.table(group, columns)
