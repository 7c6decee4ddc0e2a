"""The databases that cannot run here: their SQL is compiled and inspected."""

import re
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlalchemy.schema import CreateTable

from emfit.etl.database import portable
from emfit.etl.database.address import Address
from emfit.etl.database.backends import backend_for
from emfit.etl.database.backends.statements import within_parameter_limit
from emfit.etl.database.connection import Database
from emfit.etl.database.values import type_from_name, type_name
from emfit.etl.errors import JobError
from emfit.etl.models import MODELS
from emfit.etl.sources.reader import Reader, Source
from emfit.etl.values.codes import Codes
from support import conformance
from support.conformance import JOB
from support.vendors import VENDORS, backend_of, compiled, dialect_of, statements, traps
from support.warehouse import HELMET, Warehouse, on

pytestmark = pytest.mark.slow

T = sa.table("t", sa.column("x"))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    warehouse = conformance.load(Warehouse("duckdb", tmp_path_factory.mktemp("vendors")))
    return warehouse.write(JOB).job()


def test_the_conformance_job_has_every_model_and_every_key_that_changes_the_sql(job):
    analyses = job.analyses.values()
    assert {each.model for each in analyses} == set(MODELS)
    known = {key for model in MODELS.values() for key in model().model_fields}
    known |= set(Codes.model_fields)
    used = set(re.findall(r"(\w+) =", JOB))
    assert known & conformance.KEYS_IN_SQL <= used


@pytest.mark.parametrize("vendor", VENDORS)
def test_no_query_of_any_model_meets_a_known_trap(job, vendor):
    sent = statements(job, vendor)
    assert len(sent) >= 2 * len(job.analyses)
    found = {str(compiled(query, vendor)): traps(query, vendor) for query in sent}
    assert {sql: why for sql, why in found.items() if why} == {}


@pytest.mark.parametrize(
    ("vendor", "query"),
    [
        ("mssql", sa.select(sa.func.ln(T.c.x))),
        ("mssql", sa.select((T.c.x > 1).label("big"))),
        ("mssql", sa.select(sa.cast(T.c.x, sa.Numeric))),
        ("mssql", sa.select(T).where(portable.among(T.c.x, range(2200)))),
        ("oracle", sa.select(sa.cast(T.c.x, sa.Text))),
        ("oracle", sa.select(T).where(T.c.x.in_(range(1001)))),
        ("oracle", sa.select(sa.literal_column("1e+300"))),
        ("bigquery", sa.select(T).where(T.c.x.like("a", escape="/"))),
        ("bigquery", sa.select(sa.literal_column("(x - DATE '1970-01-01')"))),
        ("redshift", sa.select(sa.type_coerce(T.c.x, sa.Text).collate("C"))),
        ("snowflake", sa.select(sa.func.count()).group_by(T.c.x + 1)),
    ],
)
def test_the_inspection_finds_traps(vendor, query):
    assert traps(query, vendor)


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_portable_expressions_meet_none(vendor):
    x = T.c.x
    parts = [portable.floor(portable.ln(portable.as_double(x))), portable.day_number(x)]
    parts += [portable.as_text(x), portable.flag(portable.among(x, [f"é{n}" for n in range(2500)]))]
    parts += [portable.number(-1e300), portable.flag(portable.like(portable.lower(x), "a_*"))]
    query = within_parameter_limit(sa.select(*parts), dialect_of(vendor))
    assert traps(query, vendor) == []
    assert ("N'é7'" in str(compiled(query, vendor))) == (vendor == "mssql")


def reader_of(vendor, folder, exists=lambda sql: True):
    backend, dialect = backend_of(vendor, folder), dialect_of(vendor)

    def describe(connection, relation):
        if not exists(str(sa.select(sa.text("*")).select_from(relation).compile(dialect=dialect))):
            raise JobError("no such table")
        return {"N": sa.Text(20)}

    backend.describe = describe
    return Reader(Database(backend.address, backend, SimpleNamespace(dialect=dialect)), {"y": 1})


@pytest.mark.parametrize(
    ("vendor", "source", "name"),
    [
        ("mssql", "[dbo].[All riders]", "[dbo].[All riders]"),
        ("mssql", "crashes.dbo.riders", "[crashes].[dbo].[riders]"),
        ("oracle", "raw.riders", '"RAW"."RIDERS"'),
        ("oracle", "Riders", '"Riders"'),
        ("snowflake", "crashes.raw.riders", '"CRASHES"."RAW"."RIDERS"'),
    ],
)
def test_a_table_is_named_as_the_database_keeps_it(vendor, source, name, tmp_path):
    reader = reader_of(vendor, tmp_path, lambda sql: sql.endswith(f"FROM {name}"))
    column = reader.source(source, ["n"]).column("n")
    assert f"FROM {name} " in reader.render(sa.select(column))


def test_sql_server_gets_with_at_the_start_and_compares_text_exactly(tmp_path):
    reader = reader_of("mssql", tmp_path)
    query = ";WITH a ([n)]) AS (SELECT ')' WHERE 1 = :y), -- (\n b AS (SELECT * FROM a) "
    query += "SELECT * FROM b"
    source = reader.source(query, ["n"])
    sql = " ".join(reader.render(sa.select(reader.exact(source, "n").label("k"))).split())
    assert sql == (
        "WITH a ([n)]) AS (SELECT ')' WHERE 1 = 1 ), b AS (SELECT * FROM a ) "
        "SELECT CAST(source_1.[N] AS NVARCHAR(20)) COLLATE Latin1_General_100_BIN2 AS k "
        "FROM (SELECT * FROM b ) AS source_1"
    )
    for hidden in ("b", "WITH a AS (SELECT 1 AS n) SELECT * FROM a"):
        with pytest.raises(JobError, match="rename one"):
            reader.source(hidden, ["n"])


@on("sqlite")
def test_a_lifted_with_gives_the_same_rows(warehouse, monkeypatch):
    query = "WITH a AS (SELECT * FROM riders), b AS (SELECT * FROM a WHERE n > 9) SELECT * FROM b"
    nested = warehouse.with_riders().write(HELMET.replace("riders", query)).run()["helmet"]
    monkeypatch.setattr("emfit.etl.database.backends.sqlite.SQLite.nests_with", False)
    assert warehouse.run()["helmet"].tables["counts"].equals(nested.tables["counts"])


def test_sql_servers_columns_hold_every_type_whole():
    wanted = {
        "text": "NVARCHAR(max)",
        "decimal": "NUMERIC(38, 18)",
        "decimal(6, 2)": "NUMERIC(6, 2)",
        "double": "DOUBLE PRECISION",
        "timestamp": "DATETIME2(6)",
        "timestamptz": "DATETIMEOFFSET(6)",
        "date": "DATE",
        "boolean": "BIT",
        "blob": "VARBINARY(max)",
    }
    table = backend_of("mssql").table("t", {name: type_from_name(name) for name in wanted}, "dbo")
    ddl = str(CreateTable(table).compile(dialect=dialect_of("mssql")))
    assert dict(re.findall(r"\t\[(.*?)\] (.*?) NULL", ddl)) == wanted


@on("sqlite")
def test_what_publishing_sends_compiles_for_sql_server(warehouse):
    sent = []

    def note(connection, statement, *_):
        sent.append(statement)

    sa.event.listen(sa.Engine, "before_execute", note)
    try:
        warehouse.with_riders().write(HELMET + "history = true\n").run()
        warehouse.run()
    finally:
        sa.event.remove(sa.Engine, "before_execute", note)
    edits = [each for each in sent if isinstance(each, sa.Select | sa.Update | sa.Delete)]
    assert {type(each) for each in edits} == {sa.Select, sa.Update, sa.Delete}
    assert [why for each in edits for why in traps(each, "mssql")] == []


def test_types_come_from_each_drivers_description():
    oracledb = pytest.importorskip("oracledb")
    oracle = backend_of("oracle")
    oracle._driver = oracledb
    columns = [
        (oracle, oracledb.DB_TYPE_NUMBER, 10, 0, "bigint"),
        (oracle, oracledb.DB_TYPE_NUMBER, 10, 2, "decimal"),
        (oracle, oracledb.DB_TYPE_BINARY_DOUBLE, 0, 0, "double"),
        (oracle, oracledb.DB_TYPE_DATE, 0, 0, "timestamp"),
        (backend_of("snowflake"), 0, 38, 0, "bigint"),
        (backend_of("snowflake"), 3, None, None, "date"),
        (backend_of("mssql"), bool, 1, 0, "boolean"),
    ]
    for backend, code, precision, scale, name in columns:
        assert type_name(backend.portable(("x", code, 0, 0, precision, scale))) == name
    assert isinstance(oracle.portable(("x", oracledb.DB_TYPE_VARCHAR, 0, 0, 0, 0)), sa.Text)
    # A NUMBER without a precision may hold whole numbers or fractions, so its values decide.
    bare = oracle.portable(("x", oracledb.DB_TYPE_NUMBER, 0, 0, 0, -127))
    assert bare._isnull and Source("t", T, {}, {"x": bare}, True).is_numeric("x")


@pytest.mark.parametrize(
    ("vendor", "code", "name"),
    [
        ("bigquery", "INTEGER", "bigint"),
        ("bigquery", "FLOAT", "double"),
        ("bigquery", "BIGNUMERIC", "decimal"),
        ("bigquery", "TIMESTAMP", "timestamptz"),
        ("databricks", "decimal", "decimal"),
        ("databricks", "smallint", "bigint"),
        ("redshift", 1700, "decimal"),
        ("clickhousedb", "LowCardinality(Nullable(UInt8))", "bigint"),
        ("clickhousedb", "Nullable(Decimal(6, 2))", "decimal(6, 2)"),
        ("clickhousedb", "UInt64", "decimal(38, 0)"),
    ],
)
def test_a_warehouses_numbers_are_known_as_such(vendor, code, name):
    assert type_name(backend_of(vendor).portable(("x", code))) == name


def test_redshift_keeps_long_text_and_is_not_taken_for_postgresql():
    table = backend_of("redshift").table("t", {"shape": sa.Text()}, None)
    assert "VARCHAR(65535)" in str(CreateTable(table).compile(dialect=dialect_of("redshift")))
    url = sa.make_url("postgresql://a.b.eu-west-1.redshift.amazonaws.com/dev")
    with pytest.raises(JobError, match="redshift://"):
        backend_for(Address(url, None, 1))
