"""Planned frequencies from a diary that is shorter than their periods."""

from .dense import fit_diary
from .fit import fit_tally
from .model import Diary, detection_chances
from .results import DiaryFit, DiaryOptions, MisfitTest

__all__ = [
    "Diary",
    "DiaryFit",
    "DiaryOptions",
    "MisfitTest",
    "detection_chances",
    "fit_diary",
    "fit_tally",
]
