"""What a diary offers to `compare` and `totals`."""

from collections.abc import Iterator

import pandas as pd

from emfit.counts.quantity import Cells
from emfit.diary.model import NEVER
from emfit.diary.quantities import Reach, rate_of

from ...outputs.declaration import Column, Role
from ...outputs.frames import Keys
from ..comparing.contrasts import contrasts_part
from ..comparing.totals import totals_part
from ..part import Estimated, Part
from .completed import Completed
from .settings import DiarySettings


def class_keys(settings: DiarySettings) -> Keys:
    names = [*settings.class_names, NEVER]
    return {settings.frequency: pd.Categorical(names, categories=names)}


def compared(settings: DiarySettings, completed: Completed) -> Iterator[Estimated]:
    fit, rate = completed.fit, rate_of(completed.observed.diary, settings.rate_days)
    yield Estimated("reach", Reach(), fit.statistics["reach"][:, None], {})
    yield Estimated("rate", rate, fit.statistics["rate"][:, None], {})
    yield Estimated("estimate", Cells(), fit.shares, class_keys(settings))


def _columns(settings: DiarySettings) -> list[Column]:
    return [Role.KEY.column(settings.frequency, "The class, or never, where it applies.")]


ADD_ONS: list[Part[DiarySettings, Completed]] = [
    totals_part(
        _columns, lambda settings, _: ({settings.frequency: Cells()}, class_keys(settings))
    ),
    contrasts_part(_columns),
]
