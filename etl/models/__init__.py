"""One package for each model: its settings, its queries and its result tables."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import JobError, nearest

if TYPE_CHECKING:
    from .base import Analysis

# Each names a package here whose `analysis` module has an `ANALYSIS` class.
MODELS = ("crosstab", "diary", "t")


def parse_analysis(given: object, where: str) -> "Analysis":
    """Validate one analysis's settings. Only the model that it names is imported."""
    if not isinstance(given, Mapping):
        raise JobError(f"{where} should be a table of settings, under a heading [analysis.NAME].")
    model = given.get("model")
    if model is None:
        raise JobError(f"{where}: the key 'model' is missing. {nearest('', MODELS)}")
    if model not in MODELS:
        raise JobError(f"{where}: unknown model {model!r}. {nearest(str(model), MODELS)}")
    return import_module(f".{model}.analysis", __name__).ANALYSIS.parse(given, where)
