"""Which kind of data file a name stands for, and which files a pattern matches."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import JobError, nearest
from .file_source import FileSource


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    settings: tuple[str, ...]  # the keys of FileSource that apply


_TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat")
_CELLS = ("header_row", "label_rows", "footer_rows", "blank_rows", "decimal", "date_order", "text")
DELIMITED = Format(
    "text",
    (*_TEXT, *(f"{suffix}.gz" for suffix in _TEXT)),
    (*_CELLS, "delimiter", "encoding", "ragged"),
)
PARQUET = Format("Parquet", (".parquet", ".pq"), ())
WORKBOOK = Format("workbook", (".xlsx", ".xlsm", ".xls", ".ods"), (*_CELLS, "sheet"))
FORMATS = (
    DELIMITED,
    PARQUET,
    WORKBOOK,
    Format("SAS", (".sas7bdat", ".xpt"), ("encoding",)),
    Format("SPSS", (".sav", ".zsav"), ("encoding", "labels", "user_missing")),
    Format("Stata", (".dta",), ("encoding", "labels")),
)

_QUERY = re.compile(r"\s*(select|with)\s.*\bfrom\b", re.IGNORECASE | re.DOTALL)


def _format(name: str) -> Format | None:
    return next((form for form in FORMATS if name.lower().endswith(form.suffixes)), None)


def is_data_file(spec: str) -> bool:
    """Whether a source names data files rather than a table, a query or a .sql file."""
    return _format(spec) is not None and not _QUERY.match(spec)


def is_path(spec: str) -> bool:
    """Whether a source names data files or a .sql file."""
    return is_data_file(spec) or (spec.lower().endswith(".sql") and not _QUERY.match(spec))


def applicable(spec: str) -> tuple[str, ...]:
    """The settings that a source of this name can take."""
    form = _format(spec)
    return form.settings if form else ()


def format_of(source: FileSource) -> Format:
    """The format by the file's ending. Settings that it has no use for are refused."""
    form = _format(source.path) or (DELIMITED if source.delimiter else None)
    if form is None:
        raise JobError(
            f"{source.path!r} does not end like a data file (.csv, .csv.gz, .tsv, .txt, .parquet, "
            ".xlsx, .sas7bdat, .xpt, .sav, .dta). If it is delimited text, name its delimiter."
        )
    for key in source.model_dump(exclude_defaults=True, exclude={"path"}):
        if key not in form.settings:
            raise JobError(f"{source.path}: {key} does not apply to {form.name} files. Remove it.")
    return form


def matching_files(pattern: str, folder: Path) -> list[Path]:
    """The file of that name, else those that match it as a glob, in order of name."""
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if files := sorted(folder / match for match in matches if (folder / match).is_file()):
        return files
    neighbours = [other.name for other in path.parent.glob("*") if _format(other.name)]
    raise JobError(f"No file matches {str(path)!r}. {nearest(path.name, neighbours)}".strip())
