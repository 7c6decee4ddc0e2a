"""Which kind of data file a name stands for, and which files a pattern matches."""

import glob
import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import DataError, JobError, listed, nearest
from .file_source import FileSource


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    settings: tuple[str, ...]  # the keys of FileSource that apply


_TEXT = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat")
_CELLS = ("header_row", "label_rows", "footer_rows", "blank_rows", "decimal", "date_order", "text")
DELIMITED = Format("text", _TEXT, (*_CELLS, "delimiter", "encoding", "ragged"))
PARQUET = Format("Parquet", (".parquet", ".pq"), ())
WORKBOOK = Format("workbook", (".xlsx", ".xlsm", ".xls", ".ods"), (*_CELLS, "sheet"))
FORMATS = (
    DELIMITED,
    PARQUET,
    WORKBOOK,
    Format("SAS", (".sas7bdat", ".xpt"), ("encoding", "user_missing")),
    Format("SPSS", (".sav", ".zsav"), ("encoding", "labels", "user_missing")),
    Format("Stata", (".dta",), ("encoding", "labels", "user_missing")),
)
_ACCESS = (
    "an Access database, which emfit does not read. In Access, export the table with External "
    "Data > Export > Text File, with field names. Or install sqlalchemy-access and pass "
    "--db access+pyodbc://@YOUR_DSN."
)
_UNREAD = {
    ".accdb": _ACCESS,
    ".mdb": _ACCESS,
    ".dbf": "a dBase file, which emfit does not read. Open it in a spreadsheet and save it as CSV.",
}
_IN_ZIP = re.compile(r"(.+\.zip)[/\\](.+)", re.IGNORECASE)

QUERY = re.compile(
    r"([\s;]|--[^\n]*\n|/\*(?:(?!\*/).)*\*/|\()*(SELECT|WITH)\b(?!\.|$)", re.I | re.S
)


def _format(name: str) -> Format | None:
    bare = name.lower().removesuffix(".gz")
    return next((form for form in FORMATS if bare.endswith(form.suffixes)), None)


def is_inline(spec: str) -> bool:
    """Whether a source is itself a query, and not a file such as "with helmets.csv"."""
    like_a_file = _ends_like_data(spec) or spec.lower().endswith(".sql")
    return bool(QUERY.match(spec) and (not like_a_file or re.search(r"\sFROM\s", spec, re.I)))


def is_data_file(spec: str) -> bool:
    """Whether a source names data files rather than a table, a query or a .sql file."""
    return _ends_like_data(spec) and not is_inline(spec)


def is_path(spec: str) -> bool:
    """Whether a source names data files or a .sql file."""
    return (_ends_like_data(spec) or spec.lower().endswith(".sql")) and not is_inline(spec)


def _ends_like_data(spec: str) -> bool:
    return _format(spec) is not None or spec.lower().endswith((".zip", *_UNREAD))


def applicable(spec: str) -> tuple[str, ...]:
    """The settings that a source of this name can take."""
    form = DELIMITED if spec.lower().endswith(".zip") else _format(spec)
    return form.settings if form else ()


def format_of(source: FileSource, paths: Sequence[Path]) -> Format:
    """The format of `source`'s files by their ending. Settings it has no use for are refused."""
    if advice := _UNREAD.get(paths[0].suffix.lower()):
        raise JobError(f"{paths[0].name} is {advice}")
    form, *others = {
        _format(path.name) or (DELIMITED if source.delimiter else None) for path in paths
    }
    if others:
        raise JobError("The files of one table must share a format. Read each kind apart.")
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
    if (inside := _IN_ZIP.fullmatch(pattern)) and not (folder / inside[1]).is_dir():
        return [archive / inside[2] for archive in matching_files(inside[1], folder)]
    matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if files := sorted(folder / match for match in matches if (folder / match).is_file()):
        return files
    neighbours = [other.name for other in path.parent.glob("*") if _format(other.name)]
    raise JobError(f"No file matches {str(path)!r}. {nearest(path.name, neighbours)}".strip())


def unpacked(path: Path, scratch: Callable[[], Path]) -> Path:
    """`path`, or a copy of what it holds if it is a zip, inside one, or gzipped and not text."""
    try:
        if path.suffix.lower() == ".gz" and _format(path.name) not in (DELIMITED, None):
            with gzip.open(path) as packed:
                return _copied(packed, scratch() / path.stem)
        inside = None if path.is_file() else _IN_ZIP.fullmatch(str(path))
        if not inside and path.suffix.lower() != ".zip":
            return path
        with zipfile.ZipFile(inside[1] if inside else path) as archive:
            member = _member(archive, inside[2].replace("\\", "/") if inside else None)
            with archive.open(member) as packed:
                return _copied(packed, scratch() / Path(member).name)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError):
        raise DataError(
            f"{path.name} is cut short, has a password, or is packed in an unusual way. Unpack it "
            "and name the file inside."
        ) from None


def _member(archive: zipfile.ZipFile, wanted: str | None) -> str:
    label = Path(str(archive.filename)).name
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    data = [name for name in names if is_data_file(name)]
    if wanted is not None:
        found = [name for name in names if f"/{name}".lower().endswith(f"/{wanted.lower()}")]
    else:  # a text file beside a table is its notes
        found = [name for name in data if not name.lower().endswith(".txt")] or data
    if len(found) == 1:
        return found[0]
    if wanted is not None and not found:
        raise JobError(f"{label} has no file {wanted!r}. {nearest(wanted, data)}")
    if not found:
        raise JobError(f"{label} holds no data file. Unpack it, and name the file to read.")
    raise JobError(f"{label} holds {listed(found, 12)}. Name one, as in {label}/{found[0]}")


def _copied(packed: Any, target: Path) -> Path:
    with target.open("wb") as copy:
        shutil.copyfileobj(packed, copy)
    return target
