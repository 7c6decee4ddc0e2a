"""The outputs that any model with a completed table can give."""

import numpy as np

from emfit.crosstab.quantities import MarginShares

from ...outputs.frames import levels_table
from ...outputs.standard import LEVELS
from ..comparing.totals import Margins, totals_part
from ..part import Part
from .completed import Completed
from .counts import further_output, further_table
from .effect_contrasts import CONTRASTS
from .effects import EFFECTS
from .margins import MARGINS
from .outcome import OUTCOME
from .probabilities import PROBABILITIES
from .rates import RATES
from .settings import TableAnalysis
from .table1 import TABLE1


def _counted_margins(settings: TableAnalysis, completed: Completed) -> Margins:
    kept = settings.counted_margins
    shares = {name: MarginShares(completed.shape, each) for name, each in kept.items()}
    return shares, completed.keys(np.hstack([completed.cells(each) for each in kept.values()]))


_TOTALS: Part[TableAnalysis, Completed] = totals_part(
    lambda settings: settings.cell_keys("The level of {name}, or NULL where it is summed out."),
    _counted_margins,
)


_LEVELS: Part[TableAnalysis, Completed] = Part(
    outputs=lambda settings: [LEVELS],
    tables=lambda settings, completed: {"levels": levels_table(completed.levels)},
)
_FURTHER_COUNTS: Part[TableAnalysis, Completed] = Part(
    outputs=further_output,
    tables=lambda settings, completed: {
        "further_counts": further_table(settings, completed.observed)
    },
)

ADD_ONS: list[Part[TableAnalysis, Completed]] = [
    MARGINS,
    OUTCOME,
    TABLE1,
    EFFECTS,
    RATES,
    _TOTALS,
    CONTRASTS,
    PROBABILITIES,
    _LEVELS,
    _FURTHER_COUNTS,
]
