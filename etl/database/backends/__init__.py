"""All that differs between databases: one file for each, over the generic path."""

import re
from importlib import import_module

from sqlalchemy import Engine

from ...errors import JobError
from ..address import Address
from ..failures import missing_driver
from .generic import Backend, OtherDriver

# By the scheme of a URL.
_BACKENDS = {
    "bigquery": "bigquery.BigQuery",
    "clickhousedb": "clickhouse.ClickHouse",
    "databricks": "spark.Databricks",
    "duckdb": "duckdb.DuckDB",
    "hive": "spark.Spark",
    "mariadb": "mariadb.MariaDB",
    "mssql": "sqlserver.SQLServer",
    "mysql": "mariadb.MariaDB",
    "oracle": "oracle.Oracle",
    "postgres": "postgresql.PostgreSQL",
    "postgresql": "postgresql.PostgreSQL",
    "redshift": "redshift.Redshift",
    "snowflake": "snowflake.Snowflake",
    "sqlite": "sqlite.SQLite",
    "trino": "trino.Trino",
}
_DRIVERS = {"postgresql": "psycopg", "mariadb": "pymysql", "mysql": "pymysql"}
_REDSHIFT_HOST = re.compile(r"\.redshift(-serverless)?\.amazonaws\.com")


def backend_for(address: Address) -> Backend:
    """Each backend is imported when it is wanted, since a driver takes long to load."""
    scheme, engine = address.url.get_backend_name(), address.handle
    if scheme.startswith("postgres") and _REDSHIFT_HOST.search(address.url.host or ""):
        raise JobError("Redshift lacks some of PostgreSQL's SQL. Start its URL with redshift://.")
    if scheme == "clickhouse":
        raise JobError("Start ClickHouse's URL with clickhousedb://, for clickhouse-connect.")
    if isinstance(engine, Engine) and _DRIVERS.get(scheme, engine.driver) != engine.driver:
        return OtherDriver(address)
    if scheme not in _BACKENDS:
        return Backend(address)
    module, name = _BACKENDS[scheme].split(".")
    try:
        return getattr(import_module(f".{module}", __name__), name)(address)
    except ImportError as error:
        raise missing_driver(address.url, error) from None
