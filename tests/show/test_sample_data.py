import sqlite3
from collections import Counter
from importlib.resources import files

import pytest

from emfit.sample_data import TABLES, rows
from emfit.sample_data.generate import generate

TUTORIAL = {
    ("U", "U"): 163, ("U", "N"): 14, ("U", "Y"): 36,
    ("N", "U"): 89, ("N", "N"): 8, ("N", "Y"): 0,
    ("Y", "U"): 27, ("Y", "N"): 4, ("Y", "Y"): 19,
}  # fmt: skip


@pytest.fixture(scope="module")
def raw():
    connection = sqlite3.connect(":memory:")
    for table, columns in TABLES.items():
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        marks = ", ".join("?" * len(columns))
        connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows(table))
    yield connection
    connection.close()


def test_the_script_reproduces_the_committed_files(tmp_path):
    generate(tmp_path)
    committed = {
        file.name: file.read_text("utf-8")
        for file in files("emfit.sample_data").iterdir()
        if file.name.endswith(".csv")
    }
    assert {file.name: file.read_text("utf-8") for file in tmp_path.iterdir()} == committed


def test_the_join_gives_the_tutorials_nine_counts(raw):
    query = files("emfit.sql").joinpath("helmet_links.sql").read_text("utf-8")
    links = raw.execute(query, {"year": 2024}).fetchall()
    assert Counter((link[3], link[4] or "U") for link in links) == Counter(TUTORIAL)
    assert all(link[5] > 0 for link in links)


@pytest.mark.parametrize("position", [1, 2, 3], ids=["crash", "ems", "stay"])
def test_each_linkage_is_one_to_one(position):
    uses = Counter(
        (link[0], link[position]) for link in rows("imputed_match_pairs") if link[position]
    )
    assert set(uses.values()) == {1}


def test_the_five_linkages_differ():
    links = rows("imputed_match_pairs")
    linkages = {frozenset(link[1:] for link in links if link[0] == i) for i in range(1, 6)}
    assert len(linkages) == 5


@pytest.mark.parametrize("table", ["crash", "ems", "hospital", "physicians", "calls"])
def test_a_record_appears_once(table):
    keys = [row[0] for row in rows(table)]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    "left_out",
    [
        "crash JOIN imputed_match_pairs USING (crash_id) WHERE vehicle <> 'MC'",
        "crash JOIN imputed_match_pairs USING (crash_id) JOIN hospital USING (stay_id)"
        " WHERE vehicle = 'MC' AND discharge = 'died'",
        "crash WHERE crash_id NOT IN (SELECT crash_id FROM imputed_match_pairs)",
        "hospital WHERE stay_id NOT IN (SELECT stay_id FROM imputed_match_pairs)",
    ],
)
def test_the_join_has_records_to_leave_out(raw, left_out):
    assert raw.execute(f"SELECT COUNT(*) FROM {left_out}").fetchone()[0] > 10
