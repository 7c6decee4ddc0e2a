"""One package for each model, and the registry of them all."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ..errors import JobError, nearest

if TYPE_CHECKING:
    from .base import Analysis


def _lazily(path: str) -> Callable[[], type["Analysis"]]:
    """So that a run imports only the models that it uses."""
    return partial(resolve_name, f"{__name__}.{path}")


MODELS = {
    "crosstab": _lazily("crosstab.analysis:CrosstabAnalysis"),
    "diary": _lazily("diary.analysis:DiaryAnalysis"),
    "latent": _lazily("latent.analysis:LatentAnalysis"),
    "link": _lazily("link.analysis:LinkAnalysis"),
    "t": _lazily("t.analysis:TAnalysis"),
}


def parse_analysis(given: object, where: str) -> "Analysis":
    """Validate one analysis's settings."""
    return model_of(given, where).parse(given, where)


def model_of(given: object, where: str) -> type["Analysis"]:
    if not isinstance(given, Mapping):
        raise JobError(f"{where} should be a table of settings, under a heading [analysis.NAME].")
    model = given.get("model")
    if model is None:
        raise JobError(f"{where}: the key 'model' is missing. {nearest('', MODELS)}")
    if str(model) not in MODELS:
        raise JobError(f"{where}: unknown model {model!r}. {nearest(str(model), MODELS)}")
    return MODELS[model]()
