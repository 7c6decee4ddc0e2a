"""A job of one analysis that has no job file, and the job file that it can become."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..database.address import from_command_line, source_address
from ..database.config import DatabaseSettings
from ..errors import JobError
from ..models import parse_analysis
from ..sources.files.formats import is_data_file, is_inline, is_path
from ..sources.files.names import table_name
from ..sources.specs import is_file, reads_files, sources_of
from ..system import relative_path, staged_files
from ..values.advice import toml_key, toml_value
from .job_file import Job, Origin, check_analysis_name

_SOURCE_KEYS = ("source", "roster")
_WITH_A_SOURCE = ("to", "pairs", "population")
_COMMANDS = {"t": "impute"}


@dataclass(frozen=True)
class OneShot:
    name: str
    settings: Mapping[str, Any]  # an [analysis] table, with paths that start at the working folder
    database: Mapping[str, str]  # the [database] table
    params: Mapping[str, object]
    is_named: bool  # or else `name` is only the source's

    @classmethod
    def of(
        cls,
        model: str,
        settings: Mapping[str, Any],
        name: str | None,
        db: str | None,
        to_db: str | None,
        params: Mapping[str, object],
    ) -> "OneShot":
        """`db` holds the sources, and `to_db` takes the results."""
        if "model" in settings:
            raise JobError("The command chooses the model. Leave out --set model.")
        settings = {"model": model, **settings}
        settings = _each_source(settings, _source)
        is_named = bool(name)
        name = name or _default_name(settings["source"]) or _COMMANDS.get(model, model)
        check_analysis_name(name)
        _check_urls(db, to_db)
        url = db or to_db
        database = {"url": url} if url else {}
        if to_db and to_db != url:
            database["target_url"] = to_db
        shot = cls(name, settings, database, params, is_named)
        specs = sources_of(shot.job().analyses[name])
        tables = [spec for spec in specs if not reads_files(spec, Path.cwd())]
        if db and all(map(is_file, specs)):
            raise JobError(
                "--db names the database that holds a table, but the source is a file. "
                "To write the results to a database, use --to-db."
            )
        if tables and not db:
            raise JobError(
                "A source that does not end like a data file (.csv, .xlsx, .parquet, …) is taken "
                "for a table or a query. Check its name, or name its database with --db."
            )
        if params and all(map(is_file, specs)) and not shot.job().params_of(name):
            raise JobError("--param applies to SQL, but the source is a file. Leave it out.")
        return shot

    def job(self) -> Job:
        model = self.settings["model"]
        command = _COMMANDS.get(model, model)
        return Job(
            name=f"{command} {self.name}",
            folder=Path.cwd(),
            database=DatabaseSettings.parse(self.database, "--db"),
            params=self.params,
            analyses={self.name: parse_analysis(self.settings, f"emfit {command}")},
            is_named=self.is_named,
            source=self._origin(),
        )

    def _origin(self) -> Origin:
        source = self.settings["source"]
        given = source if isinstance(source, dict) else {"path": source}
        spec = str(given.get("path", ""))
        if isinstance(source, dict) or is_path(spec):
            path = Path(os.path.expanduser(spec)).resolve()  # noqa: PTH111
            # A pattern, or a member of a zip, is part of a file or folder that can be looked for.
            file = next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110
            parts = [*path.relative_to(file).parts, *filter(None, [given.get("sheet")])]
            if is_data_file(spec) or isinstance(source, dict):
                return Origin(file, "/".join(map(str, parts)))
            spec = path.as_posix()
        elif is_inline(spec):  # its text may hold ids
            spec = f"query {hashlib.sha256(' '.join(spec.split()).encode()).hexdigest()[:8]}"
        if reads_files(source, Path.cwd()):
            return Origin(Path.cwd(), spec)
        address = source_address(DatabaseSettings.parse(self.database, "--db"), Path.cwd())
        if address is None or address.file:
            return Origin(address.file if address else None, spec)
        return Origin(None, f"{spec} in {address.label}")

    def check_job_file(self, path: Path, replace: bool) -> None:
        if path.suffix.lower() != ".toml":
            raise JobError(f"A job file's name ends in .toml, as in {self.name}.toml.")
        if path.exists() and not replace:
            raise JobError(f"{path} already exists. Choose another name, or add --replace.")

    def save(self, path: Path, more: Sequence[str] = ()) -> list[str]:
        """Write the job file, with `more` lines at the end of its analysis.

        Returns the environment variables that stand for its secrets.
        """
        folder = path.resolve().parent
        database = {} if self.database else {"url": f"duckdb:///{self.name}.duckdb"}
        for key, url in self.database.items():
            database |= _without_secrets(key, url, folder)
        settings = _each_source(self.settings, lambda source: _rebased(source, folder))
        tables = {
            "database": database,
            "params": self.params,
            f"analysis.{toml_key(self.name)}": settings,
        }
        lines = [f"name = {toml_value(self.job().name)}"]
        for heading, table in tables.items():
            lines += ["", f"[{heading}]", *_lines(table)] if table else []
        with staged_files(folder) as scratch:
            (scratch / path.name).write_text("\n".join([*lines, *more, ""]), encoding="utf-8")
        return re.findall(r"\$\{(\w+)\}", " ".join(database.values()))


def _check_urls(db: str | None, to_db: str | None) -> None:
    """Later errors would name the keys of [database], which the user never wrote."""
    if to_db and ":/" not in to_db and is_data_file(to_db):
        raise JobError("--to-db takes a database. To write the results to a file, use --out.")
    for flag, url in (("--db", db), ("--to-db", to_db)):
        if url is not None:
            from_command_line(url, flag)


def _each_source(settings: Mapping[str, Any], changed: Callable[[Any], Any]) -> dict[str, Any]:
    """`settings` as they are written, with every source in them `changed`."""
    inner = {
        key: _each_source(settings[key], changed)
        for key in _WITH_A_SOURCE
        if isinstance(settings.get(key), Mapping)
    }
    own = {key: changed(settings[key]) for key in _SOURCE_KEYS if key in settings}
    return {**settings, **inner, **own}


def _source(given: Any) -> Any:
    """A path with no settings is written as a plain string, which may also be a table or query."""
    if not isinstance(given, dict) or len(given) > 1:
        return given
    return given.get("path", given)


def _default_name(source: Any) -> str | None:
    text = str(source.get("path", "") if isinstance(source, dict) else source)
    if re.search(r"[*?]", text):
        return None
    if isinstance(source, dict) or is_path(text):
        return table_name(text)
    return table_name(text.rpartition(".")[2]) if re.fullmatch(r"[\w.]+", text) else None


def _rebased(source: Any, folder: Path) -> Any:
    if isinstance(source, dict):
        return {**source, "path": _relative(source["path"], folder)}
    return _relative(source, folder) if is_path(source) else source


def _relative(path: str, folder: Path) -> str:
    """`path` as seen from `folder`, so that the job can move together with its files."""
    if Path(path).expanduser().is_absolute():
        return path
    return relative_path(Path(path).parent.resolve() / Path(path).name, folder)


def _without_secrets(key: str, written: str, folder: Path) -> dict[str, str]:
    """The keys for one URL, with a variable of the environment for each secret."""
    address = source_address(DatabaseSettings.parse({"url": written}, "--db"), Path.cwd())
    assert address is not None
    url, prefix = address.url, key.removesuffix("url")
    options = [
        f"{option}=${{EMFIT_{prefix.upper()}{re.sub('[^A-Z0-9]', '_', option.upper())}}}"
        if address.scrub(value) != value
        else f"{option}={quote(value)}"
        for option, values in url.normalized_query.items()
        for value in values
    ]
    bare = address.label
    if address.file:
        bare = f"{url.drivername}:///{_relative(str(url.database), folder)}"
    keys = {key: f"{bare}?{'&'.join(options)}" if options else bare}
    if url.password:
        keys[f"{prefix}password"] = f"${{EMFIT_{prefix.upper()}PASSWORD}}"
    return keys


def _lines(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if key == "codes":
            # Dotted, so that the line which an error recommends can be added beside them.
            for variable, own in value.items():
                yield from (f"codes.{toml_key(variable)}.{line}" for line in _lines(own))
        else:
            yield f"{toml_key(key)} = {toml_value(value)}"
