"""What holds of every job's estimates, tried on the random ones of tests/support/random_jobs.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from emfit import etl
from emfit.etl.models import parse_analysis
from emfit.etl.models.results import Results
from support.random_jobs import TABLES, effects

pytestmark = pytest.mark.slow

FUNCTIONS = {"crosstab": etl.crosstab, "latent": etl.latent, "t": etl.impute}


def keys_of(job):
    return {key: job.keys[key] for key in job.keys if key not in ("partition", "history")}


def fitted(job, records=None, **more):
    keys = keys_of(job) | more
    return FUNCTIONS[keys.pop("model")](job.records if records is None else records, **keys)


def with_estimates(tables):
    return {name: table for name, table in tables.items() if "std_error" in table and len(table)}


def gaps(job):
    """Whether each record lacks each column that the model uses, by the records alone."""
    keys, records = job.keys, job.records
    names = [*keys.get("reports", ()), *keys["variables"]]
    further = [*keys.get("numeric", ()), *keys.get("auxiliary", ())]
    further += {each["within"] for each in keys.get("effects", ()) if "within" in each}
    further += [keys["outcome"]] if "outcome" in keys else []
    if "admitted" in records and further:
        further.append("admitted")
    missing = records[[*names, *further]].isna()
    for name in keys.get("codes", ()):
        missing[name] &= records["admitted"] != "No"
    return missing


def with_effects(job):
    if "effects" not in job.keys:
        job = replace(job, keys=dict(job.keys))
        effects(job)
    return job


@pytest.mark.parametrize("model", ["crosstab", "t"])
def test_with_no_gaps_the_estimate_is_the_naive_one(for_random_jobs):
    def law(job, random):
        found = with_estimates(fitted(job, job.records[~gaps(job).any(axis=1)]))
        assert found["estimates"]["naive"].notna().any()
        for name, table in found.items():
            rows = table.dropna(subset="naive")
            assert rows["estimate"].tolist() == approx(rows["naive"].tolist(), 1e-5, 1e-7), name

    for_random_jobs(law)


@pytest.mark.parametrize("model", FUNCTIONS)
def test_one_more_record_moves_an_estimate_by_about_its_worth(for_random_jobs):
    """Among n records, one is worth a standard error over √n, times how unusual it is."""

    def law(job, random):
        records = job.records
        numbers = records.reindex(columns=["charges", "days", "cost", "age"]).dropna(
            how="all", axis=1
        )
        is_ordinary = ~((numbers.rank(pct=True) - 0.5).abs() > 0.35).any(axis=1)
        chosen = random.choice(records["id"][is_ordinary].tolist())
        more = pd.concat([records, records[records["id"] == chosen].assign(id=1)])
        before, after = (with_estimates(fitted(job, each)) for each in (records, more))
        for name, table in before.items():
            moved = (after[name]["estimate"] - table["estimate"]).abs()
            reach = (table["ci_upper"] - table["ci_lower"]) / 4
            assert moved.notna().equals(table["estimate"].notna()), name
            assert not (moved > 0.6 * reach + 1e-6).any(), (name, (moved / reach).max())

    for_random_jobs(law)


@pytest.mark.parametrize("model", TABLES)
def test_a_column_of_noise_hardly_moves_an_effect(for_random_jobs):
    def law(job, random):
        job = with_effects(job)
        values = pd.Series(job.rng.integers(1, 60, 2000))[job.records["id"]].to_numpy()
        is_number = random.random() < 0.5
        records = job.records.assign(noise=values if is_number else np.where(values < 30, "a", "b"))
        more = [{**x, "adjust": [*x.get("adjust", ()), "noise"]} for x in job.keys["effects"]]
        numeric = [*job.keys.get("numeric", ()), *["noise"] * is_number]
        before, after = (
            fitted(job).effects,
            fitted(job, records, effects=more, numeric=numeric).effects,
        )
        after = after[after["adjusted_for"].notna()].reset_index()
        if before["adjusted_for"].notna().any():
            before = before[before["adjusted_for"].notna()].reset_index()
        moved = (after["estimate"] - before["estimate"]).abs() / before["std_error"]
        assert moved.notna().any() and moved.max() < 0.5 and moved.mean() < 0.25

    for_random_jobs(law)


@pytest.mark.parametrize("model", FUNCTIONS)
def test_what_is_said_of_the_data_is_true_of_every_column(for_random_jobs):
    def law(job, random):
        # Effects on many variables would bring a condition into the model.
        job = replace(job, keys={key: job.keys[key] for key in job.keys if key != "effects"})
        settings = parse_analysis({"source": "records", **keys_of(job)}, "here")
        results, missing = Results.of(settings, fitted(job)), gaps(job)
        linkages = job.records["link"].nunique() if "link" in job.records else 1
        assert results.total("n") == approx(len(missing) / linkages)
        assert results.total("n_complete") == approx((~missing.any(axis=1)).sum() / linkages)
        assert results.seen.gaps()["unknown"].to_dict() == approx(dict(missing.sum() / linkages))

    for_random_jobs(law)


@pytest.mark.parametrize("model", TABLES)
def test_one_hypothesis_has_one_p_value_that_agrees_with_its_intervals(for_random_jobs):
    def law(job, random):
        job = with_effects(job)
        confidence = random.choice([0.5, 0.8, 0.95])
        found = fitted(job, confidence=confidence)
        for name in {"effects", "contrasts"} & set(found):
            rows = found[name].dropna(subset=["p_value", "ci_lower", "ci_upper"])
            measure = rows["measure"].astype(str)
            # The trend of a ratio is a factor.
            null = measure.str.endswith("ratio") | rows.get("quantity", measure).str.endswith(
                "ratio"
            )
            excluded = (rows["ci_lower"] > null) | (rows["ci_upper"] < null)
            assert len(rows) and excluded.equals(rows["p_value"] < 1 - confidence), name
            keys = list(rows.columns[: rows.columns.get_loc("measure")])
            # An adjusted risk ratio is of a Poisson model, and the rest are of a logistic one.
            is_poisson = (measure == "risk_ratio") & pd.notna(rows.get("adjusted_for"))
            p = rows.groupby([*keys, is_poisson], dropna=False, observed=True)["p_value"]
            assert (p.max() - p.min()).max() < 1e-9, name

    for_random_jobs(law)
