"""The outputs that any model with a completed table can give."""

from ...outputs.frames import levels_table
from ...outputs.standard import LEVELS
from ..part import Part
from .completed import Completed
from .margins import MARGINS
from .settings import TableAnalysis

_LEVELS: Part[TableAnalysis, Completed] = Part(
    outputs=lambda settings: [LEVELS],
    tables=lambda settings, completed: {"levels": levels_table(completed.levels)},
)

ADD_ONS: list[Part[TableAnalysis, Completed]] = [
    MARGINS,
    _LEVELS,
]
