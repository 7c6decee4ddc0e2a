"""Result tables as short tables and sentences, for both the terminal and the report.

Each model has a module of its own name here, with `headline(results)` and `brief(results)`.
"""

from importlib import import_module

from .blocks import Block, Note
from .shown import Results
from .status import flagged


def headline(results: Results) -> Note:
    """One sentence on how much data there was."""
    return import_module(f".{results.settings.model}", __name__).headline(results)


def brief(results: Results) -> list[Block]:
    """What is worth seeing straight after a run."""
    model = import_module(f".{results.settings.model}", __name__)
    return [model.headline(results), *model.brief(results), *flagged(results)]
