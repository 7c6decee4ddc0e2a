"""Statements compiled for databases that the tests cannot run, and the traps known of each."""

import re
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlalchemy.sql import visitors

from emfit.etl.database.address import Address
from emfit.etl.database.backends import backend_for
from emfit.etl.database.backends.statements import within_parameter_limit
from emfit.etl.database.connection import Database
from emfit.etl.profile.looking import Request, profile
from emfit.etl.publish.join import join_query
from emfit.etl.sources.reader import Reader, open_reader
from emfit.etl.sources.roles import Roles
from emfit.etl.sources.specs import sources_of

VENDORS = ["mssql", "oracle", "snowflake", "bigquery", "redshift", "databricks"]
_LIBRARIES = {
    "snowflake": "snowflake.sqlalchemy",
    "bigquery": "sqlalchemy_bigquery",
    "redshift": "sqlalchemy_redshift",
    "databricks": "databricks.sqlalchemy",
}

_KEYWORDS = "AND AS BY CASE ELSE FROM IN JOIN NOT ON OR OVER SELECT THEN WHEN WHERE DISTINCT ALL"
_STANDARD = f"{_KEYWORDS} CAST COALESCE NULLIF COUNT SUM MIN MAX ABS FLOOR EXP SQRT POWER EXISTS"
_STANDARD += " ROW_NUMBER DENSE_RANK RANK LAG LEAD UPPER LOWER REPLACE LTRIM RTRIM DECIMAL NUMERIC"
# All that may stand before a bracket. Check the vendor's manual before you add a word.
_CALLS = {
    "mssql": "NVARCHAR LOG LEN DATEDIFF DATEPART SUBSTRING",
    "oracle": "VARCHAR2 NVARCHAR2 NUMBER LN LENGTH MOD TRUNC TO_CHAR TO_DATE EXTRACT SUBSTR",
    "snowflake": "VARCHAR LN LENGTH MOD EXTRACT COLLATE SUBSTR SUBSTRING",
    "bigquery": "LN TRIM COLLATE UNIX_DATE",
    "redshift": "VARCHAR LN TRIM COLLATE",
    "databricks": "LN TRIM DATEDIFF STRING BINARY",
}
_EVERYWHERE = {
    r"\bHAVING\b": "MySQL's HAVING cannot see a grouped expression",
    r"\bVALUES\b": "a table of VALUES is spelt differently everywhere",
    r"\bAS (NUMERIC|DECIMAL)\s*\)": "a bare NUMERIC has no decimal places",
    r"\bIS (NOT )?DISTINCT FROM\b": "older servers lack it",
}
_TRAPS = {
    "mssql": {
        r".\bWITH\b": "WITH can only start a statement",
        r"\bAS (N?TEXT|VARCHAR)\b": "text needs NVARCHAR",
        r"\b(LIMIT|TRUE|FALSE|NULLS|USING)\b|\|\|": "T-SQL lacks it",
        r"\[\[": "a name is quoted twice",
    },
    "oracle": {
        r"\bN?CLOB\b": "a CLOB cannot be grouped or joined",
        r"\b(LIMIT|TRUE|FALSE|BIGINT)\b|%": "Oracle lacks it",
        r"\bAS N?VARCHAR2?\s*\)": "a cast to text needs a length",
        r"\de[+-]\d{3}\b": "no NUMBER holds that constant",
    },
    "snowflake": {},
    "bigquery": {
        r"\bAS (DOUBLE|VARCHAR|TEXT)\b": "it has FLOAT64 and STRING",
        r"\bESCAPE\b": "its LIKE has none",
        r"- DATE\b": "the difference of two dates is an interval",
        r"OUTER JOIN (?:(?!JOIN).)* ON 1 = 1": "an outer join needs an equality of columns",
    },
    "redshift": {
        r"\bCOLLATE x": "it has only the function",
        r"\bAS (TEXT|VARCHAR)\s*\)": "that is cut at 256 bytes",
        r"\de[+-]\d{3}\b": "no NUMERIC holds that constant",
    },
    "databricks": {
        r"\bDOUBLE PRECISION\b": "it has only DOUBLE",
        r"- DATE\b": "the difference of two dates is an interval",
    },
}


def dialect_of(vendor):
    """As it is once it has connected to a supported server."""
    _require(vendor)
    # BigQuery's dialect writes types into parameters of its own style only.
    style = "pyformat" if vendor == "bigquery" else "named"
    dialect = sa.make_url(f"{vendor}://").get_dialect()(paramstyle=style)
    if vendor == "mssql":
        dialect.server_version_info = (14,)
        dialect._setup_version_attributes()
    return dialect


def _require(vendor):
    if vendor in _LIBRARIES:
        pytest.importorskip(_LIBRARIES[vendor])


def backend_of(vendor, folder=None):
    _require(vendor)
    return backend_for(Address(sa.make_url(f"{vendor}://"), folder, 30))


def statements(job, vendor):
    """Every query that `job` would send to `vendor`."""
    sent = []
    for analysis in job.analyses.values():
        specs, roles = sources_of(analysis), Roles(also=analysis.roles().also)
        sent += sent_by(analysis.extract, job, specs, vendor, roles)
        if "probabilities" in analysis.outputs and not backend_of(vendor).source_only:
            stored = {
                suffix: sa.select(sa.table(suffix, *map(sa.column, output.names())))
                for suffix, output in analysis.outputs.items()
            }
            join = partial(join_query, analysis, stored=stored)
            sent += sent_by(join, job, specs, vendor, roles)
    request = Request("rides", by=["link"])

    def look(reader):
        return profile(request, lambda roles: nullcontext(reader))

    return sent + sent_by(look, job, ["rides"], vendor)


def sent_by(read, job, specs, vendor, roles=None):
    """The queries that `read(reader)` sends or returns, when `vendor` answers as DuckDB does."""
    sent, dialect = [], dialect_of(vendor)
    described, fetched = _answers(read, job, specs, roles)
    backend = backend_of(vendor, job.folder)

    def fetch(connection, query):
        sent.append(within_parameter_limit(query, dialect))
        return fetched.pop(0)

    backend.describe = lambda *_: described.pop(0)
    backend.fetch = fetch
    database = Database(backend.address, backend, SimpleNamespace(dialect=dialect))
    result = read(Reader(database, job.params, roles))
    assert not fetched
    return [*sent, result] if isinstance(result, sa.Executable) else sent


def _answers(read, job, specs, roles):
    described, fetched = [], []
    with open_reader(job.database, job.folder, job.params, specs, roles) as reader:
        backend = reader.backend
        backend.can_seek = lambda *_: False  # like the vendor's
        describe, fetch = backend.describe, backend.fetch
        backend.describe = lambda *given: described.append(describe(*given)) or described[-1]
        backend.fetch = lambda *given: fetched.append(fetch(*given)) or fetched[-1].copy()
        read(reader)
    return described, fetched


def compiled(query, vendor):
    return query.compile(dialect=dialect_of(vendor), compile_kwargs={"render_postcompile": True})


def traps(query, vendor):
    """Why `vendor` would refuse `query`, or answer it wrongly."""
    statement = compiled(query, vendor)
    code = " ".join(
        re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\[\]]*\]""", "x", str(statement)).split()
    )
    rules = {**_EVERYWHERE, **_TRAPS[vendor]}
    found = [why for pattern, why in rules.items() if re.search(pattern, code, re.I)]
    calls = {call.upper() for call in re.findall(r"\b([A-Za-z]\w*)\(", code)}
    found += [f"{call}()" for call in calls - {*_STANDARD.split(), *_CALLS[vendor].split()}]
    if vendor == "mssql" and len(re.findall(r":\w+", code)) > 2098:
        found.append("too many parameters")
    if any(each.count(",") >= 1000 for each in re.findall(r"\bIN \(([^)]*)\)", code)):
        found.append("too long a list")
    for part in visitors.iterate(query):
        if isinstance(part, sa.Label) and len(part.name) > 30:
            found.append(f"the label {part.name} is too long")
        if isinstance(part, sa.Select):
            found += _misuses(part, is_whole=part is query)
    return sorted(set(found))


def _misuses(select, is_whole):
    if not all(isinstance(key, sa.ColumnClause) for key in select._group_by_clauses):
        yield "GROUP BY an expression"
    if select._order_by_clauses and not is_whole and select._limit_clause is None:
        yield "ORDER BY in a subquery"
    for column in select.selected_columns:
        value = column.element if isinstance(column, sa.Label) else column
        if getattr(value, "_is_implicitly_boolean", False):
            yield "a condition is selected"
