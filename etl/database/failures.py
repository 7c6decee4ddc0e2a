"""What a driver's error means for the user, and how much of its text is safe to show.

Drivers quote the offending cell in errors that arise while rows are processed. So text is logged
only for the kinds of error that are known to arise before any row is read, or apart from rows.
"""

import re
from collections.abc import Sequence

from sqlalchemy import URL

from ..errors import DataError, EmfitError, JobError, RetryError, private

# SQLSTATE classes: connection, rollback, resources, locks, shutdown or cancel, system, time-out.
_RETRY_STATES = ("08", "40", "53", "55P03", "57", "58", "HYT")
# Unsupported, read-only, login, dependent objects, catalog, schema, syntax or rights, limits, ODBC.
_REFUSED_STATES = ("0A", "25006", "28", "2B", "3D", "3F", "42", "54", "55000", "IM")
_VALUE_STATES = ("21", "22", "23")
# Drivers class these with a server that is down, but they are about the login or the URL.
_BAD_URL = re.compile(
    r"authentication failed|password|does not exist|pg_hba|permission denied|not permitted|"
    r'invalid [\w "]*(value|option|number)|unrecognized configuration|^bad value for|'
    r"trying to open file|certificate verify failed|not allowed to access|locked|JWT|"
    r"access token|validating the login",
    re.I,
)
# Spark and others give no attribute for it.
_STATE_IN_TEXT = re.compile(r"SQLSTATE[:= ]+([0-9A-Z]{5})\b")
_EXTRAS = {
    **dict.fromkeys(("postgresql", "postgres"), "postgres"),
    **dict.fromkeys(("mariadb", "mysql"), "mysql"),
    "trino": "trino",
}
_PACKAGES = {
    "bigquery": "sqlalchemy-bigquery",
    "clickhousedb": "clickhouse-connect",
    "databricks": "databricks-sqlalchemy",
    "firebird": "sqlalchemy-firebird",
    "hive": "pyhive thrift-sasl",
    "redshift": "sqlalchemy-redshift psycopg2-binary",
    "snowflake": "snowflake-sqlalchemy",
}
_WITHHELD = "The database's own message is withheld, as it may quote a row."
_LONGEST_MESSAGE = 400


class SourceOnly(JobError):
    """The database can be read, but results cannot be published to it."""


def retry(text: str) -> EmfitError:
    return RetryError(f"{_first_line(text)} Try again later.")


def refused(text: str) -> EmfitError:
    """The statement, the login or the account's rights are wrong."""
    return JobError(_first_line(text))


def not_connected(text: str) -> EmfitError:
    return refused(text) if _BAD_URL.search(text) else retry(text)


def bad_value(kind: object, text: str) -> EmfitError:
    return DataError(
        f"a value could not be processed ({kind}). {private(_first_line(text), _WITHHELD)} Look "
        "first at casts in the source, and at joins of text to numbers."
    )


def unclassed(kind: object, text: str) -> EmfitError:
    return EmfitError(
        f"the database gave an error that emfit cannot class ({kind}), so the fault may be in the "
        f"job, the data, the server or emfit. {private(_first_line(text), _WITHHELD)}"
    )


def by_state(state: str, text: str) -> EmfitError | None:
    """The meaning of a standard SQLSTATE."""
    if state in ("08001", "08004"):
        return not_connected(text)
    if state.startswith(_RETRY_STATES):
        return retry(text)
    if state.startswith(_VALUE_STATES):
        return bad_value(f"SQLSTATE {state}", text)
    return refused(text) if state.startswith(_REFUSED_STATES) else None


def of_any_driver(error: BaseException, text: str, is_connecting: bool) -> EmfitError:
    """The meaning of an error, from what the standards say of all drivers."""
    # ODBC drivers give the SQLSTATE as the first of two arguments.
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    state = state or (error.args[0] if error.args[1:] else "")
    if not state and (written := _STATE_IN_TEXT.search(text)):
        state = written[1]
    if meaning := by_state(str(state), " ".join(text.split())):
        return meaning
    kind, kinds = type(error).__name__, {kind.__name__ for kind in type(error).__mro__}
    # Later on this class means little: some drivers raise it for every error.
    if "OperationalError" in kinds and is_connecting:
        return not_connected(text)
    if _is_from_network(error):
        return retry("the server cannot be reached")
    if kinds & {"DataError", "IntegrityError"}:
        return bad_value(kind, text)
    # An unknown driver's words may quote a row, so only the kind of error is logged.
    if kinds & {"ProgrammingError", "InterfaceError", "NotSupportedError"}:
        cause = private(text.split("\n")[0], kind)
        return JobError(
            f"the database refused a statement ({cause}). Check the source's name, its SQL "
            "and the account's rights."
        )
    return unclassed(kind, text)


def _is_from_network(error: BaseException | None) -> bool:
    while error and not isinstance(error, ConnectionError | TimeoutError):
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return error is not None


def missing_driver(url: URL, error: Exception) -> EmfitError:
    scheme = url.get_backend_name()
    if extra := _EXTRAS.get(scheme):
        return JobError(
            f"The driver for {scheme}:// is not installed. Install emfit with its {extra} extra: "
            f'in its folder, run pip install ".[{extra}]".'
        )
    module = error.name if isinstance(error, ModuleNotFoundError) else None
    if package := _PACKAGES.get(scheme, module):
        return JobError(
            f"The driver for {url.drivername}:// is not installed. Run pip install {package}."
        )
    if isinstance(error, ImportError):  # such as pyodbc without the system's ODBC library
        return JobError(
            f"The driver for {url.drivername}:// cannot be loaded: {_first_line(str(error))} "
            "Install the library that it names."
        )
    return JobError(
        f"No SQLAlchemy dialect is installed for {url.drivername}://. Check the start of the URL, "
        "or install the dialect's package."
    )


def would_lose(table: str, attached: Sequence[str]) -> JobError:
    return JobError(
        f"{table} has to be remade, which would remove {', '.join(attached)}. Nothing was changed. "
        "Drop what is named for this one run, and create it again afterwards."
    )


def too_long(name: str, limit: str) -> JobError:
    return JobError(f"The name {name!r} is longer than the limit of {limit}. Shorten it.")


def in_memory() -> JobError:
    return JobError(
        "Results written to a database in memory would be lost. Name a file, as in "
        "duckdb:///results.duckdb."
    )


def not_atomic(database: str) -> JobError:
    return SourceOnly(
        f"{database} cannot publish results atomically. Keep it as the source, and add a "
        'target_url under [database], such as "duckdb:///results.duckdb" or a PostgreSQL database.'
    )


def _first_line(text: str) -> str:
    line = " ".join(text.strip().split("\n")[0].split())[:_LONGEST_MESSAGE]
    return line if line.endswith((".", "?", "!")) else f"{line}."
