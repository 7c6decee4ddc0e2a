"""From the `[database]` table to a URL that connects, and a label that is safe to print."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from pydantic import SecretStr
from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import JobError
from .borrowed import Borrowed, Db, DuckDBHandle, borrowed
from .config import DatabaseSettings

_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^${}]*))?\}")
# What shells and templates would expand, and emfit would otherwise take for part of a name.
_OTHER_FORM = re.compile(r"\$[{(]|\$[A-Z_][A-Z\d_]*(?![a-z])|\{\{")
_QUERY_START = re.compile(r"\?(?=\w+=)")
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|credential|header|odbc_connect", re.I)
_PASSWORD_OPTION = re.compile(r"(password|passwd|pwd)\s*=", re.I)
_FILE_SUFFIXES = {".duckdb": "duckdb", ".ddb": "duckdb", ".sqlite": "sqlite", ".sqlite3": "sqlite"}


@dataclass(frozen=True)
class Address:
    url: URL = field(repr=False)
    folder: Path  # where relative paths start
    lock_timeout: float
    schema: str | None = None  # where results go
    handle: Engine | DuckDBHandle | None = field(default=None, repr=False)  # the caller's own

    @property
    def is_embedded(self) -> bool:
        return self.url.get_backend_name() in _FILE_SUFFIXES.values()

    @cached_property
    def file(self) -> Path | None:
        """The database's file; None for a server, or for a database in memory."""
        if not self.is_embedded or self.url.database in (None, "", ":memory:"):
            return None
        # Path.expanduser would raise for a user that does not exist.
        return (self.folder / os.path.expanduser(self.url.database)).resolve()  # noqa: PTH111

    @property
    def label(self) -> str:
        """For messages. The query string is left out whole, since any option may be a secret."""
        url = self.url
        if self.is_embedded:
            return str(self.file or f"{url.get_backend_name()} in memory")
        bare = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        return bare.render_as_string()

    def scrub(self, text: str) -> str:
        """`text` without this address's secrets, in any spelling that a driver might echo."""
        secrets = [self.url.password or ""]
        for key, values in self.url.normalized_query.items():
            secrets += values if _SECRET_OPTION.search(key) else []
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            for spelling in (
                secret,
                quote(secret, safe=""),
                quote_plus(secret),
                repr(secret)[1:-1],
            ):
                text = text.replace(spelling, "***")
        return text


def source_address(settings: DatabaseSettings, folder: Path) -> Address | None:
    if settings.url is None:
        return None
    return _address("url", settings.url, settings.password, folder, settings.lock_timeout)


def target_address(settings: DatabaseSettings, folder: Path) -> Address:
    if settings.target_url is not None:
        given = ("target_url", settings.target_url, settings.target_password)
    elif settings.url is not None:
        given = ("url", settings.url, settings.password)
    else:
        raise JobError(
            'The job names no database for its results. Add url = "duckdb:///results.duckdb" '
            "under [database], or pass --db; emfit creates the file."
        )
    schema = settings.target_schema and _schema(settings.target_schema)
    return replace(_address(*given, folder, settings.lock_timeout), schema=schema)


def from_command_line(db: Db, flag: str = "--db") -> str | Borrowed:
    """An option as a `url`: a relative file starts at the working folder, and not at the job's."""
    if isinstance(db, URL):
        db = db.render_as_string(hide_password=False)
    if not isinstance(db, str | Path):
        return borrowed(db)
    db = str(db)
    address = Address(_url(flag, SecretStr(db), None), Path.cwd(), 0)
    if address.file is None:
        return db
    return address.url.set(database=str(address.file)).render_as_string()


def is_same_server(written: str, other: str | Borrowed) -> bool:
    """Whether two URLs certainly lead to one server, and in the same way.

    An option can name a host or switch off encryption, so the options must agree too.
    """
    if isinstance(other, Borrowed):
        return False
    try:
        urls = [_url("url", SecretStr(text), None) for text in (written, other)]
    except JobError:  # the job's own URL needs a variable that is not set here
        return False
    first, second = (
        (url.get_backend_name(), (url.host or "").lower(), url.port, url.query) for url in urls
    )
    return first == second


def _address(
    key: str, written: SecretStr, password: SecretStr | None, folder: Path, lock_timeout: float
) -> Address:
    if isinstance(written, Borrowed):
        return Address(written.url, folder, lock_timeout, handle=written.handle)
    return Address(_url(key, written, password), folder, lock_timeout)


def _schema(written: str) -> str:
    if re.search(r"[${}]|%\w+%", _VARIABLE.sub("", written)):
        raise _other_form("target_schema")
    schema = _VARIABLE.sub(lambda match: _part_of_name(match, "target_schema"), written)
    if not schema.strip():
        raise JobError("target_schema is blank. Name a schema, or leave the key out.")
    return schema


def _url(key: str, written: SecretStr, password: SecretStr | None) -> URL:
    text = _expand_url(written.get_secret_value().strip(), key)
    # One letter before a colon is a Windows drive.
    has_scheme = re.match(r"[\w+]{2,}:", text)
    if not has_scheme and (backend := _FILE_SUFFIXES.get(Path(text).suffix.lower())):
        return URL.create(backend, database=text)
    try:
        url = _parse(text)
    except (ArgumentError, ValueError):
        raise JobError(
            f"{key} is not a database URL. Write it like duckdb:///results.duckdb, "
            "sqlite:///study.db or postgresql://user@host/database."
        ) from None
    if url.get_backend_name() in _FILE_SUFFIXES.values():
        if url.host:
            raise JobError(
                f"{key}: a file's URL has three slashes, as in duckdb:///results.duckdb."
            )
        return url
    if any(_PASSWORD_OPTION.search(part) for part in _public_parts(url)):
        raise JobError(
            f"{key} has a password where it would be taken for part of a name. Options start with "
            "? and are joined by &, as in postgresql://user@host/db?sslmode=require&password=…"
        )
    if password is not None and not url.password:
        return url.set(password=_expand(password.get_secret_value()))
    return url


def _public_parts(url: URL) -> list[str]:
    """The parts that a label or a driver's error may show."""
    parts = [url.username or "", url.host or "", url.database or ""]
    for key, values in url.normalized_query.items():
        parts += () if _SECRET_OPTION.search(key) else values
    return parts


def _parse(text: str) -> URL:
    """Like `make_url`, which would take the end of a password that holds an @ for the host."""
    head, query = [*_QUERY_START.split(text, maxsplit=1), ""][:2]
    scheme, rest = head.split("://", 1)
    login, _, place = ("", "", rest) if rest.startswith("/") else rest.rpartition("@")
    user, _, password = login.partition(":")
    url = make_url(f"{scheme}://{place}").update_query_pairs(parse_qsl(query))
    # Not every driver looks for a password in the query string.
    password = unquote(password) or url.normalized_query.get("password", [""])[-1]
    url = url.difference_update_query(["password"])
    return url.set(username=unquote(user) or None, password=password or None)


def _expand(text: str) -> str:
    return _VARIABLE.sub(_value, text)


def _expand_url(text: str, key: str) -> str:
    """Expand variables. One that stands for a password or an option is taken literally."""
    place = _QUERY_START.split(_VARIABLE.sub("", text))[0].rpartition("@")[2]
    if _OTHER_FORM.search(place):
        raise _other_form(key)
    done, end = "", 0
    for match in _VARIABLE.finditer(text):
        done, end = done + text[end : match.start()], match.end()
        in_password = re.search(r"://[^/:]*:", done) and "@" in _QUERY_START.split(text[end:])[0]
        is_literal = in_password or _QUERY_START.search(done)
        done += quote(_value(match), safe="") if is_literal else _part_of_name(match, key)
    return done + text[end:]


def _value(variable: re.Match[str]) -> str:
    """As in a shell, the default stands in for a variable that is unset or empty."""
    name, default = variable["name"], variable["default"]
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise JobError(
            f"[database] uses the environment variable {name}, which is not set. Set it."
        )
    return os.environ[name]


def _part_of_name(variable: re.Match[str], key: str) -> str:
    """Left empty by mistake, it would lead to some other database or schema."""
    value, name = _value(variable), variable["name"]
    if not value.strip() and variable["default"] is None:
        raise JobError(
            f"{key} uses the environment variable {name}, which is empty. Set it, or give a "
            f"default, as in ${{{name}:-dev}}."
        )
    return value


def _other_form(key: str) -> JobError:
    return JobError(
        f"{key} has a variable in a form that emfit does not read. Write ${{NAME}}, or "
        "${NAME:-default}."
    )
