"""The outputs that any model with a completed table can give."""

from ..part import Part
from .completed import Completed
from .margins import MARGINS
from .settings import TableAnalysis

ADD_ONS: list[Part[TableAnalysis, Completed]] = [
    MARGINS,
]
