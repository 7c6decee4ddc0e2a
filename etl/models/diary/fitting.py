"""The fit to a diary's counts, as its result tables, `compare` and `totals` take it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd

from emfit.arrays import Ints
from emfit.counts import Solver
from emfit.counts.quantity import Cells, Linear
from emfit.diary import DiaryFit, DiaryOptions, fit_counts
from emfit.diary.fit import results_of, with_overall
from emfit.diary.fitted import InOtherUnits
from emfit.diary.model import NEVER
from emfit.diary.run import Frequency, Reach, rate_of, reach_by_class
from emfit.diary.voice import ComparedVoices
from emfit.loop import Progress
from emfit.results import Estimates

from ...outputs.frames import Keys
from ..fits import Estimated, GroupFits, families
from .observed import Panel
from .settings import DiarySettings


@dataclass(frozen=True)
class PanelFit:
    observed: Panel
    fits: GroupFits
    fit: DiaryFit  # with a group for each row of `fits.groups`


def fit_panel(settings: DiarySettings, observed: Panel, progress: Progress | None) -> PanelFit:
    solver = Solver(settings.method, settings.tolerance, settings.max_iterations, settings.trace)
    options = DiaryOptions(
        solver, settings.confidence, settings.rate_days, observed.universe, settings.covariance
    )
    fit = fit_counts(observed.diary, observed.counts, options, progress, observed.markets)
    sharing = InOtherUnits(fit.fitted, observed.by_respondent) if observed.by_respondent else None
    fits = GroupFits.of(observed.groups, settings.pooled_columns, fit.fitted, sharing)
    if fits.together:
        fit = with_overall(fit, fits.together, observed.markets)
    return PanelFit(observed, fits, fit)


def class_keys(settings: DiarySettings) -> Keys:
    names = [*settings.class_names, NEVER]
    return {settings.frequency: pd.Categorical(names, categories=names)}


def statistics(settings: DiarySettings, fit: DiaryFit) -> dict[str, Estimates]:
    by_class = {name: fit.reach_by_class[:, at] for at, name in enumerate(settings.class_reaches)}
    return {**fit.statistics, **by_class}


def compared(settings: DiarySettings, fitted: PanelFit) -> Iterator[Estimated]:
    fit, diary, markets = fitted.fit, fitted.observed.diary, fitted.observed.markets
    found, rate = statistics(settings, fit), rate_of(diary, settings.rate_days)
    quantities = {"reach": Reach(), "rate": rate, "frequency": Frequency(diary, settings.rate_days)}
    for name, row in zip(settings.class_reaches, reach_by_class(diary).matrix, strict=True):
        quantities[name] = Linear(row[None])
    for name, quantity in quantities.items():
        yield Estimated(name, quantity, found[name][:, None], {})
    yield Estimated("estimate", Cells(), fit.shares, class_keys(settings))
    if markets is None:
        return

    def of_sets(owner: Ints) -> Estimates:
        pooled = fit.fitted.refit(fit.fitted.counts.regrouped(owner))
        together = results_of(pooled, None, markets.regrouped(owner))
        return together.statistics["share_of_voice"][:, None]

    market, _ = families(fitted.fits.groups.keys, [str(settings.subject)])
    voices = partial(ComparedVoices, market, found["rate"].estimate, of_sets)
    yield Estimated("share_of_voice", rate, found["share_of_voice"][:, None], {}, voices)
