"""Group keys of unusual types stay apart and join back, or stop the run."""

import pytest

from support.warehouse import SERVERS, on

JOB = '[analysis.keyed]\nmodel = "crosstab"\nsource = "t"\nvariables = "v"\nby = "g"\n'


def keyed(warehouse, kind, *keys):
    """Three rows for each key, which is written as SQL."""
    rows = ", ".join(f"({key}, '{level}')" for key in keys for level in "YNY")
    warehouse.sql(f"CREATE TABLE t (g {kind}, v VARCHAR(1))", f"INSERT INTO t VALUES {rows}")
    return warehouse.write(JOB)


def joined_back(warehouse):
    """For each group, its n and the number of source rows that its key finds."""
    warehouse.run()
    return warehouse.sql("SELECT n, (SELECT count(*) FROM t WHERE t.g = f.g) FROM keyed_fit f")


@on("duckdb", *SERVERS)
def test_floats_of_four_bytes(warehouse):
    assert joined_back(keyed(warehouse, "FLOAT4", 0.1, 1234567, 1234568)) == [(3, 3)] * 3


@on("duckdb", *SERVERS)
def test_bits(warehouse):
    keys = ("'0'", "'1'") if warehouse.kind != "mariadb" else (0, 1)
    keyed(warehouse, "BIT(1)" if warehouse.server else "BIT", *keys).run()
    assert sorted(map(str, warehouse.table("keyed_fit")["g"])) == ["0", "1"]


@on("sqlite")
@pytest.mark.parametrize(
    ("kind", "keys"),
    [("DATE", (20200101, 20200102)), ("DATETIME", (1600000000, 1600000001)), ("BOOLEAN", (-1, 1))],
)
def test_integers_in_a_column_of_another_type(warehouse, kind, keys):
    assert joined_back(keyed(warehouse, kind, *keys)) == [(3, 3)] * 2


@on("mariadb")
def test_a_narrow_character_set_in_the_url_merges_no_groups(warehouse):
    warehouse.url += "&charset=latin1"
    keyed(warehouse, "VARCHAR(5)", "'東'", "'西'").run()
    assert sorted(warehouse.sql("SELECT g, n FROM keyed_fit")) == [("東", 3), ("西", 3)]


@pytest.mark.parametrize(
    ("warehouse", "kind", "keys"),
    [
        ("duckdb", "DOUBLE", ("'inf'", "NULL")),
        ("postgresql", "NUMERIC", ("'Infinity'", "NULL")),
        ("duckdb", "TIMESTAMP_NS", ("'2020-01-01 00:00:00.000000001'", "'2020-01-01'")),
        ("sqlite", "", (2**53, 2**53 + 1, 0.5)),
        ("sqlite", "BOOLEAN", (-1, 1)),
    ],
    indirect=["warehouse"],
)
def test_two_keys_are_never_written_as_one(warehouse, kind, keys):
    keyed(warehouse, kind, *keys).write(JOB, target_url="results.duckdb")
    assert "'g'" in warehouse.fail(3)
