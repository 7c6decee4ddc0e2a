"""What a job names as a source, and what can be told about it before any database is opened."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import BaseModel

from ..errors import JobError
from .file_queries import reads_a_file
from .files.file_source import FileSource
from .files.formats import is_data_file, is_inline
from .linked import LinkedSource
from .sql_text import query_text

# A table, view, .sql file, query or data file; a link's result; from Python, a DataFrame too.
SourceSpec = str | FileSource | LinkedSource | pd.DataFrame

S = TypeVar("S", bound=BaseModel)


def reads_files(spec: SourceSpec, folder: Path) -> bool:
    """Whether `spec` is a data file, a DataFrame, or a query that reads a data file."""
    try:
        return is_file(spec) or reads_a_file(query_text(str(spec), folder) or "")
    except JobError:  # reading the source reports its missing .sql file
        return False


def sources_of(settings: BaseModel) -> list[SourceSpec]:
    """Every source that an analysis names, such as a roster too. A link stands for its own."""
    found: list[SourceSpec] = []
    for name, value in settings:
        if _is_source(settings, name):
            found.append(value)
        elif isinstance(value, BaseModel):
            found += sources_of(value)
    return found


def with_sources(settings: S, changed: Callable[[SourceSpec], object]) -> S:
    """`settings` with each of the `sources_of` it `changed`."""
    update = {
        name: changed(value) if _is_source(settings, name) else with_sources(value, changed)
        for name, value in settings
        if _is_source(settings, name) or isinstance(value, BaseModel)
    }
    return settings.model_copy(
        update={x: y for x, y in update.items() if y is not getattr(settings, x)}
    )


def _is_source(settings: BaseModel, name: str) -> bool:
    is_link = isinstance(getattr(settings, name), LinkedSource)
    return type(settings).model_fields[name].annotation == SourceSpec and not is_link


def is_file(spec: SourceSpec) -> bool:
    """Whether the embedded DuckDB reads `spec`: a data file, a DataFrame or a link's result."""
    return not isinstance(spec, str) or is_data_file(spec)


def describe_source(spec: SourceSpec) -> str:
    """A source's name for messages. An inline query is not shown, since it may hold ids."""
    if isinstance(spec, pd.DataFrame):
        return "DataFrame"
    if isinstance(spec, LinkedSource):
        return spec.label
    if not isinstance(spec, str):
        return repr(spec.path)
    return "'SELECT …'" if is_inline(spec) else repr(spec)
