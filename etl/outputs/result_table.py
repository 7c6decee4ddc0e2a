"""A table on its way to a database or a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from sqlalchemy.types import TypeEngine

from .declaration import Output


@dataclass(frozen=True)
class ResultTable:
    """Rows without `run_id`, which publishing adds. NaN and infinity are written as NULL.

    `types` gives the portable SQL type of each column copied from a source (group keys, ids).
    Any other column is a double, a big integer, a boolean or text, by its dtype; categorical and
    object columns are text. The shape must depend on the job alone, never on the data.
    """

    frame: pd.DataFrame
    types: Mapping[str, TypeEngine[Any]] = field(default_factory=dict)
    output: Output | None = None  # its declaration, where an analysis made it
