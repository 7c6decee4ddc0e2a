"""Sources, parameters, types and snapshots, through the same code on every backend."""

from contextlib import contextmanager
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
import sqlalchemy as sa

from emfit.etl.database import values
from emfit.etl.database.config import DatabaseSettings
from emfit.etl.database.portable import as_double
from emfit.etl.errors import DataError, JobError
from emfit.etl.sources.reader import open_reader
from support.warehouse import SERVERS, TARGETS, on


@contextmanager
def reading(warehouse, *specs, **params):
    settings = DatabaseSettings(url=warehouse.url)
    with open_reader(settings, warehouse.folder, params, specs) as reader:
        yield reader


def read(warehouse, spec, *columns, **params):
    with reading(warehouse, spec, **params) as reader:
        source = reader.source(spec, columns)
        return reader.fetch(sa.select(*(source.column(name).label(name) for name in columns)))


def test_names_match_whatever_their_case(warehouse):
    warehouse.create('"Größe 5%"', '"Select" INTEGER, "a:b %s" INTEGER', [(1, 2)])
    warehouse.sql('CREATE VIEW "Order" AS SELECT * FROM "Größe 5%"')
    for spec in ("Größe 5%", "größe 5%", "ORDER", '"Order"'):
        assert read(warehouse, spec, "select", "A:B %S").to_numpy().tolist() == [[1, 2]]


@on("duckdb", *SERVERS)
def test_a_table_in_a_schema(warehouse):
    schema = f"raw_{warehouse.name}"
    warehouse.sql(f"CREATE SCHEMA {schema}")
    warehouse.create(f"{schema}.riders", "n INTEGER", [(1,)])
    assert len(read(warehouse, f"{schema}.riders", "n")) == 1
    assert len(read(warehouse, f"{schema}.riders".upper(), "n")) == 1
    with pytest.raises(JobError, match="Did you mean 'riders'"):
        read(warehouse, f"{schema}.ridrs", "n")


@pytest.mark.parametrize(
    ("spec", "column", "words"),
    [
        ("ridrs", "n", "Did you mean 'riders'"),
        ("nowhere.riders", "n", "no table or view"),
        ("riders", "polce", "Did you mean 'police'"),
        ("missing.sql", "n", "Cannot read"),
        ("SELECT polce FROM riders", "n", "polce"),
        ("SELECT n FROM riders WHERE n > :yaer", "n", "Did you mean 'year'"),
    ],
)
def test_a_misspelling_is_named(warehouse, spec, column, words):
    with pytest.raises(JobError, match=words):
        read(warehouse.with_riders(), spec, column, year=1)


def test_only_declared_parameters_outside_strings_and_comments_are_bound(warehouse):
    warehouse.create("t", "day DATE, note VARCHAR(30)", [("2024-03-01", "x"), ("2023-01-01", "x")])
    (warehouse.folder / "q.sql").write_text(
        "-- it's :undeclared; really\n/* :also ( */\n"
        "WITH recent AS (SELECT * FROM t WHERE day >= :since)\n"
        "SELECT ':since; 12:30 5% ?' AS kept, :label AS label, :number + :number AS twice\n"
        "FROM recent WHERE note LIKE 'x%'; -- done",
        encoding="utf-8-sig",
    )
    params = {"since": "2024-01-01", "label": "o'; DROP TABLE t; --%\\", "number": 2, "unused": 1}
    expected = [(":since; 12:30 5% ?", params["label"], 4)]
    with reading(warehouse, "q.sql", **params) as reader:
        query = sa.select(reader.source("q.sql", ["kept", "label", "twice"]).relation)
        assert list(reader.fetch(query).itertuples(index=False, name=None)) == expected
        rendered = reader.render(query)
    assert warehouse.sql(rendered) == expected


def test_a_date_or_boolean_parameter(warehouse):
    warehouse.create("t", "day DATE, flag BOOLEAN", [("2024-03-01", True), ("2024-03-01", False)])
    query = "SELECT * FROM t WHERE day = :day AND flag = :flag"
    assert len(read(warehouse, query, "day", day=date(2024, 3, 1), flag=True)) == 1


@on("duckdb", "postgresql")
def test_casts_slices_and_dollar_quotes_are_not_parameters(warehouse):
    query = "SELECT :n::int + ((ARRAY[5, 6])[1:k])[1] AS n, $$:n;$$ AS s FROM (SELECT 1 AS k) one"
    assert read(warehouse, query, "n", "s", n="2").to_numpy().tolist() == [[7, ":n;"]]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 AS n; DELETE FROM riders",
        "SELECT 1 AS n) AS x; COMMIT; DELETE FROM riders; SELECT * FROM (SELECT 1 AS n",
        "WITH gone AS (DELETE FROM riders RETURNING n) SELECT n FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM riders",
    ],
)
def test_a_query_cannot_change_data(warehouse, query):
    with pytest.raises(JobError):
        read(warehouse.with_riders(), query, "n")
    assert len(warehouse.table("riders")) == 12


@on(*SERVERS)
def test_nor_can_a_function_that_it_calls(warehouse):
    body = {
        "postgresql": "LANGUAGE sql AS 'DELETE FROM riders; SELECT 1'",
        "mariadb": "BEGIN DELETE FROM riders; RETURN 1; END",
    }
    warehouse.with_riders().sql(f"CREATE FUNCTION wipe() RETURNS INTEGER {body[warehouse.kind]}")
    with pytest.raises(JobError, match=r"(?i)read.only"):
        read(warehouse, "SELECT wipe() AS n", "n")
    assert len(warehouse.table("riders")) == 12


@on(*TARGETS, "mysql")
def test_values_arrive_without_loss(warehouse, monkeypatch):
    monkeypatch.setattr("emfit.etl.database.backends.generic.CHUNK_ROWS", 1)
    columns = "big BIGINT, word VARCHAR(9), x DOUBLE PRECISION, amount DECIMAL(24, 4), day DATE"
    amount = "1.5" if warehouse.kind == "sqlite" else "12345678901234567890.1234"
    warehouse.create("t", columns, [(2**62 + 1, "007", 0.1, amount, "2024-02-29"), (None,) * 5])
    frame = read(warehouse, "t", "big", "word", "x", "amount", "day")
    day = "2024-02-29" if warehouse.kind == "sqlite" else date(2024, 2, 29)
    assert [frame[name][0] for name in frame] == [2**62 + 1, "007", 0.1, Decimal(amount), day]
    assert frame.iloc[1].isna().all()
    with reading(warehouse, "t") as reader:
        source = reader.source("t", ["big", "word", "amount", "day"])
        nothing = reader.fetch(sa.select(source.relation).where(sa.false()))
    assert nothing.shape == (0, 4)
    assert [values.type_name(source.type_of(n)) for n in ("big", "day")] == ["bigint", "date"]
    if warehouse.kind != "sqlite":
        assert values.type_name(source.type_of("amount")) == "decimal(24, 4)"
        assert [source.is_numeric(name) for name in source.columns] == [True, False, True, False]


@on(*TARGETS, "mysql")
def test_exact_grouping_defeats_a_lenient_collation(warehouse):
    kinds = {
        "duckdb": "VARCHAR COLLATE NOCASE",
        "sqlite": "TEXT COLLATE NOCASE",
        "postgresql": "citext",
        "mariadb": "VARCHAR(5) CHARACTER SET latin1",
    }
    if warehouse.kind == "postgresql":
        warehouse.sql("CREATE EXTENSION citext")
    ids = ["a1", "A1", "a1 ", "e", "é"]
    warehouse.create("t", f"id {kinds[warehouse.kind]}", [(each,) for each in ids])
    with reading(warehouse, "t") as reader:
        rows = sa.select(reader.exact(reader.source("t", ["id"]), "id").label("id")).subquery()
        found = reader.fetch(sa.select(rows.c.id).group_by(rows.c.id))
    assert sorted(found["id"]) == sorted(ids)


def test_averages_keep_their_digits(warehouse):
    with reading(warehouse.create("t", "n INTEGER", [(0,), (0,), (1,)]), "t") as reader:
        mean = sa.func.avg(as_double(reader.source("t", ["n"]).column("n")))
        assert reader.fetch(sa.select(mean)).iloc[0, 0] == pytest.approx(1 / 3, rel=1e-15)


@on(*TARGETS, "mysql")
def test_two_reads_see_one_snapshot(warehouse):
    warehouse.with_riders().create("roster", "n INTEGER", [(1,)])
    if warehouse.kind == "sqlite":
        warehouse.sql("PRAGMA journal_mode = WAL")  # otherwise the writer simply has to wait
    writer = warehouse.connect()
    with reading(warehouse, "riders", "roster") as reader:
        reader.fetch(sa.select(reader.source("riders", ["n"]).relation))
        writer.cursor().execute("INSERT INTO roster VALUES (2)")
        assert len(reader.fetch(sa.select(reader.source("ROSTER", ["n"]).relation))) == 1
    writer.close()
    assert len(read(warehouse, "roster", "n")) == 2


def test_an_error_in_a_row_does_not_quote_the_row(warehouse):
    warehouse.create("t", "id VARCHAR(20)", [("patient-4711",)])
    expression = "CAST(id AS INTEGER)"
    if warehouse.kind == "sqlite":
        expression = "json_extract('{}', id)"
    if warehouse.kind == "mariadb":
        warehouse.sql("CREATE FUNCTION whole(s TEXT) RETURNS INTEGER RETURN s")
        expression = "whole(id)"
    with pytest.raises(DataError) as caught:
        read(warehouse, f"SELECT {expression} AS n FROM t", "n")
    assert "4711" not in str(caught.value)
    assert caught.value.__cause__ is None and caught.value.__suppress_context__


@on("duckdb", "sqlite")
def test_a_missing_or_foreign_file_is_an_error_and_stays_as_it_is(warehouse):
    warehouse.with_riders().file.unlink()
    assert "no database file" in warehouse.fail(2)
    assert not warehouse.file.exists()
    warehouse.file.write_text("not a database\n" * 1000)
    warehouse.fail(2)
    assert warehouse.file.read_text() == "not a database\n" * 1000


@on("duckdb", "sqlite")
def test_a_data_file_joins_a_table_only_in_duckdb(warehouse):
    frame = pd.DataFrame({"n": [1, 2]})
    with reading(warehouse.with_riders(), "riders", frame) as reader:
        if warehouse.kind == "sqlite":
            with pytest.raises(JobError, match="emfit load"):
                reader.source(frame, ["n"])
        else:
            both = (reader.source(spec, ["n"]).relation for spec in ("riders", frame))
            assert len(reader.fetch(sa.select(sa.join(*both, sa.true())))) == 24


def test_only_files_can_do_without_a_url(tmp_path):
    (tmp_path / "with x.csv").write_text("n\n1\n")
    with open_reader(DatabaseSettings(), tmp_path, {}, ["with x.csv"]) as reader:
        assert len(reader.fetch(sa.select(reader.source("with x.csv", ["n"]).relation))) == 1
    with (
        pytest.raises(JobError, match="Add url"),
        open_reader(DatabaseSettings(), tmp_path, {}, ["t"]),
    ):
        pass
