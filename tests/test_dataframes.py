"""The models from Python: kinds of source, typed keywords, and what comes back. Synthetic data."""

import pickle
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa

from emfit.etl import JobError, crosstab, diary, impute

MONTHS = ["Jan", "Feb", "Mar"]
INJURIES = ["none seen", "minor", "fatal"]
CONVERSIONS = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "relation": lambda frame: duckdb.connect().from_df(frame),
}


@pytest.fixture
def riders():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "helmet": random.choice(["N", "Y"], 600),
            "injury": random.choice(INJURIES, 600),
            "days": random.normal(20, 2, 600),
            "age": random.normal(40, 5, 600),
        }
    )
    gaps = frame.mask(random.random(frame.shape) < 0.2)
    return gaps.assign(month=random.choice(MONTHS, 600), rider=np.arange(600))


def diary_of(calls, roster, **more):
    keys = {"respondent": "rider", "frequency": "helmet", "classes": {"N": 7, "Y": 14}}
    return diary(calls, roster, window_days=7, **keys, **more)


def test_other_frames_give_what_pandas_gives(riders):
    calls = riders[:300]
    for fit, table in [
        (lambda to: crosstab(to(riders), ["helmet", "injury"], by="month"), "estimates"),
        (lambda to: impute(to(riders), ["days", "age"]), "completed"),
        (lambda to: diary_of(to(calls), to(riders)), "estimates"),
        (lambda to: diary_of(to(calls), riders), "estimates"),
    ]:
        expected = fit(lambda frame: frame)[table]
        for kind, convert in CONVERSIONS.items():
            pd.testing.assert_frame_equal(fit(convert)[table], expected, obj=kind)


def test_polars_needs_no_pyarrow_and_its_nan_is_a_gap(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    frame = pl.DataFrame({"x": [1.0, 2.0, 2.0, 2.0, np.nan, None]})
    assert crosstab(frame, "x").estimates["estimate"].tolist() == pytest.approx([0.25, 0.75])


def test_db_takes_a_url_an_engine_or_a_connection(riders, tmp_path):
    url = f"sqlite:///{tmp_path}/riders.db"
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    riders.to_sql("riders", engine, index=False)
    connection = duckdb.connect()
    connection.from_df(riders).create("riders")
    expected = crosstab(riders, ["helmet", "injury"]).estimates
    for db in (url, engine, connection):
        found = crosstab("riders", ["helmet", "injury"], db=db).estimates
        pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(JobError, match="needs no db"):
        crosstab(pl.from_pandas(riders), "helmet", db=url)


def test_text_comes_back_as_text(riders):
    for table in crosstab(riders, ["helmet", "injury"], by="month", margins="helmet").values():
        assert not any("ENUM" in str(kind) for kind in duckdb.from_df(table).types)


def test_a_categorical_keeps_its_order(riders):
    ordered = riders.assign(
        month=pd.Categorical(riders["month"], [*MONTHS, "Apr"], ordered=True),
        injury=pd.Categorical(riders["injury"], INJURIES),
    )
    compare = {"over": "month", "to": "previous"}
    found = crosstab(ordered, "injury", by="month", overall=True, compare=compare)
    assert found.estimates["injury"][:3].tolist() == INJURIES
    assert found.fit["month"].dropna().tolist() == MONTHS
    pairs = found.contrasts[["month", "versus"]].drop_duplicates()
    assert pairs.to_numpy().tolist() == [["Feb", "Jan"], ["Mar", "Feb"]]
    keys = ["month", "injury"]
    plain = crosstab(riders, "injury", by="month", overall=True).estimates.set_index(keys)
    pd.testing.assert_frame_equal(found.estimates.set_index(keys).sort_index(), plain.sort_index())
    assert diary_of(ordered[:300], ordered, by="month").fit["month"].tolist() == MONTHS
    by_subject = diary_of(ordered[:300], ordered, subject="month")
    assert by_subject.fit["month"].tolist() == MONTHS


def test_a_result_shows_as_a_summary_with_text_as_text(riders):
    marked = riders.assign(helmet=riders["helmet"].replace({"Y": "<b>yes</b>"}))
    found = crosstab(marked, "helmet", detail=True)
    page = found._repr_html_()
    assert f"{found.estimates['estimate'][0]:.1%}" in page
    assert "Patterns of gaps" in page
    assert "Patterns of gaps" not in crosstab(marked, "helmet")._repr_html_()
    assert "&lt;b&gt;yes" in page
    assert "<b>yes" not in page


def test_a_result_is_plotted_and_saved_without_its_source(riders):
    saved = pickle.dumps(crosstab(riders.assign(name="a rider's name"), ["helmet", "injury"]))
    assert b"a rider's name" not in saved
    drawing = pickle.loads(saved).plot()
    assert drawing.figure.axes
    assert "fatal" in drawing._repr_svg_()
