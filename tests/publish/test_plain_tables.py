"""Loading typed tables, and what each type looks like when it comes back."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from emfit.etl.database.address import target_address
from emfit.etl.database.config import DatabaseSettings
from emfit.etl.database.values import python_values
from emfit.etl.errors import DataError, JobError
from emfit.etl.outputs.result_table import ResultTable
from emfit.etl.publish import existing_tables, publish_tables, write_tables
from emfit.etl.publish.registry import Owner, Registry
from emfit.etl.publish.store import open_store
from emfit.etl.sources.reader import open_reader
from support.warehouse import on

SAMPLES = {
    "text": (sa.Text(), "a\t'b'\n\\N 100% 🚲"),
    "Big %s": (sa.BigInteger(), 2**62 + 1),
    "x:y": (sa.Double(), 0.1 + 0.2),
    "amount": (sa.Numeric(12, 4), Decimal("12345678.1234")),
    "flag": (sa.Boolean(), True),
    "day": (sa.Date(), date(2024, 2, 29)),
    "local": (sa.DateTime(), datetime(2024, 2, 29, 1, 2, 3, 456789)),
    "moment": (sa.DateTime(timezone=True), datetime(2024, 2, 29, 23, tzinfo=UTC)),
    "clock": (sa.Time(), time(1, 2, 3)),
    "key": (sa.Uuid(), UUID(int=7)),
    "bytes": (sa.LargeBinary(), b"\x00\xff"),
}


def place(warehouse):
    return DatabaseSettings(url=warehouse.url), warehouse.folder


def numbers(*values):
    return ResultTable(pd.DataFrame({"n": values}))


def round_trip(warehouse, name, table):
    database, folder = place(warehouse)
    publish_tables(database, folder, name, {"rows": table}, job="j", model="study", settings={})
    with open_store(target_address(database, folder)) as store:
        (entry,) = Registry(store, Owner("j")).live(name)
        back = store.read(entry.table_name, entry.shape)
    return {column: python_values(back.frame[column]) for column in table.frame}


def test_every_portable_type_survives_publishing_and_being_read_as_a_source(warehouse):
    expected = {name: [value, None] for name, (_, value) in SAMPLES.items()}
    types = {name: kind for name, (kind, _) in SAMPLES.items()}
    table = ResultTable(pd.DataFrame(expected, dtype=object), types)
    assert round_trip(warehouse, "first", table) == expected
    with open_reader(*place(warehouse), {}, ["first_rows"]) as reader:
        source = reader.source("first_rows", list(SAMPLES))
        frame = reader.fetch(sa.select(source.relation))
    round_trip(warehouse, "second", ResultTable(frame, source.types))
    same = " AND ".join(f'a."{name}" = b."{name}"' for name in SAMPLES)
    assert warehouse.sql(f"SELECT count(*) FROM first_rows a JOIN second_rows b ON {same}") == [
        (1,)
    ]


def test_nan_and_infinity_are_written_as_null(warehouse):
    write_tables(*place(warehouse), {"t": numbers(np.nan, np.inf, -np.inf, 1e-300)})
    assert warehouse.sql("SELECT n FROM t WHERE n IS NOT NULL") == [(1e-300,)]


@pytest.mark.parametrize(("kind", "value"), [(sa.BigInteger(), 1.5), (sa.Numeric(5, 1), 1.25)])
def test_a_value_is_never_rounded_to_fit(warehouse, kind, value):
    with pytest.raises(DataError, match="'n'"):
        write_tables(*place(warehouse), {"t": ResultTable(numbers(value).frame, {"n": kind})})
    assert warehouse.tables() == []


def test_a_table_is_replaced_only_when_asked_and_only_whole(warehouse):
    def broken():
        yield numbers(7)
        raise DataError("a ragged row")

    assert write_tables(*place(warehouse), {"t": [numbers(1), numbers(2, 3)]}) == {"t": 3}
    warehouse.sql("CREATE VIEW v AS SELECT n FROM t")
    with pytest.raises(JobError, match="--replace"):
        write_tables(*place(warehouse), {"t": numbers(7)})
    with pytest.raises(DataError, match="ragged"):
        write_tables(*place(warehouse), {"t": broken()}, replace=True)
    assert warehouse.sql("SELECT n FROM v ORDER BY n") == [(1,), (2,), (3,)]
    write_tables(*place(warehouse), {"t": numbers(7)}, replace=True)
    assert warehouse.sql("SELECT n FROM v") == [(7,)]
    with pytest.raises(JobError, match="is a view"):
        write_tables(*place(warehouse), {"v": numbers(7)}, replace=True)
    assert existing_tables(*place(warehouse), ["t", "u", "v"]) == ["t", "v"]
    assert warehouse.tables() == ["t"]


@on("duckdb")
@pytest.mark.parametrize("name", ["study_rows", "EMFIT_RUNS"])
def test_loading_cannot_replace_results(warehouse, name):
    round_trip(warehouse, "study", numbers(1))
    with pytest.raises(JobError, match="keeps results"):
        write_tables(*place(warehouse), {name: numbers(2)}, replace=True)
