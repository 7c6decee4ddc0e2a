"""A diary's result tables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import largest_remainders
from emfit.counts.quantity import Cells
from emfit.diary.model import NEVER

from ...outputs import frames, standard
from ...outputs.declaration import Basis, Column, Needs, Output, Role
from ...outputs.result_table import ResultTable
from ...values.categories import combine
from ..comparing.contrasts import contrasts_part
from ..comparing.totals import Margins, totals_part
from ..part import MainPart, Part, Tables
from . import summary
from .fitting import PanelFit, class_keys, compared, statistics
from .settings import DiarySettings

_NAIVE = "The same if no call meant never."


def _outputs(settings: DiarySettings) -> Iterator[Output]:
    yield standard.fit_output(
        "The number of respondents on the roster.",
        "The number of respondents with a call and one class noted.",
        Role.COUNT.column("n_called", "The number of respondents with a call.", Needs.PATTERNS),
        Role.COUNT.column(
            "n_blank", "The number with a call who noted no frequency.", Needs.PATTERNS
        ),
        Role.COUNT.column(
            "n_conflicting", "The number who noted several frequencies.", Needs.PATTERNS
        ),
        *standard.deviance_columns("a free multinomial"),
        *settings.design_df_columns(),
    )
    frequency = Role.KEY.column(settings.frequency, "The class of planned frequency, or never.")
    shares = standard.estimate_columns("The estimated share of respondents in the class.", _NAIVE)
    description = "The shares, with one row for each class."
    yield Output("estimates", description, [frequency, *shares], rests_on=Basis(is_share=True))
    yield standard.stats_output(
        "reach, rate, frequency, observed_rate and reach_CLASS; with a subject, share_of_voice; "
        "with `universe`, reached and events.",
        _NAIVE,
        subject=settings.subject,
    )
    called = Role.KEY.column("called", "Whether the diary shows a call.")
    columns = [
        Role.KEY.column("window_days", "The length of the diary in days."),
        called,
        Role.KEY.column(settings.frequency, "The frequencies noted, joined by |. NULL is none."),
        Role.COUNT.column("n", "The number of respondents with this pattern.", Needs.ROWS),
        *standard.weighted_columns(settings.weight),
    ]
    description = "The data, with one row for each pattern that occurs."
    yield Output("counts", description, columns, rests_on=Basis())
    share = Role.ESTIMATE.column(
        "estimate", "The estimated share, before rounding.", Needs.PATTERNS
    )
    yield from standard.simulated_outputs([frequency, called], settings.simulate_rows, share)
    yield from standard.requested_outputs([frequency], settings.trace, settings.covariance)
    yield standard.LEVELS


def _tables(settings: DiarySettings, fitted: PanelFit) -> Tables:
    groups, fit = fitted.fits.groups, fitted.fit
    classes, names = class_keys(settings), [*settings.class_names, NEVER]
    blank, conflicting = fitted.fits.with_overall(fitted.observed.blank_and_conflicting()).T
    cells: dict[str, Any] = {
        settings.frequency: classes[settings.frequency].repeat(2),
        "called": np.tile([False, True], len(names)),
    }
    shares = fit.crosstab.reshape(len(groups), -1)
    simulated = largest_remainders(shares, settings.simulate)
    return {
        "fit": settings.fit_table(
            fitted.fits,
            fit.outcome,
            n_called=fit.n_called,
            n_blank=blank,
            n_conflicting=conflicting,
            deviance=fit.misfit.deviance,
            deviance_df=fit.misfit.df,
            p_value=fit.misfit.p_value,
        ),
        "estimates": frames.estimates_table(groups, classes, fit.shares),
        "stats": frames.stats_table(groups, statistics(settings, fit)),
        "counts": _counts_table(settings, fitted),
        **frames.simulated_tables(
            groups, cells, simulated, settings.simulate_rows, estimate=shares
        ),
        **frames.requested_tables(groups, classes, fit.trace, fit.covariance),
        "levels": frames.levels_table({settings.frequency: names}),
    }


def _counts_table(settings: DiarySettings, fitted: PanelFit) -> ResultTable:
    observed = fitted.observed
    days, notes = observed.diary.logs.days, len(observed.labels)
    window = np.unique(days, return_inverse=True)[1]
    shown, example = combine([window, observed.note], len(days))
    counts = replace(observed.counts, pattern=shown[observed.counts.pattern])
    n = fitted.fits.with_overall(counts.table(counts.n, len(example)))
    group, pattern = np.nonzero(n)
    note = observed.note[example[pattern]]
    named = pd.Index([label for label in observed.labels if label is not None], dtype=str)
    columns = {
        "window_days": days[example[pattern]],
        "called": note < notes,
        settings.frequency: pd.Categorical([*observed.labels, None], named.unique())[note],
        "n": n[group, pattern],
    }
    if settings.weight:
        weights = fitted.fits.with_overall(counts.table(counts.weight, len(example)))
        columns["weighted_n"] = weights[group, pattern]
    return frames.table(fitted.fits.groups, group, columns)


def _class_columns(settings: DiarySettings) -> list[Column]:
    return [Role.KEY.column(settings.frequency, "The class, or never, where it applies.")]


def _all_classes(settings: DiarySettings, fitted: PanelFit) -> Margins:
    yield {"margin": settings.frequency, **class_keys(settings)}, Cells()


TOTALS = totals_part(_class_columns, _all_classes)
CONTRASTS: Part[DiarySettings, PanelFit] = contrasts_part(_class_columns)
DIARY = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=summary.seen,
    compared=compared,
    overview=summary.overview,
    series=summary.series,
    details=summary.details,
    methods=summary.methods,
)
