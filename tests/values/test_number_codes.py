"""Codes among numbers are found, and ordinary amounts pass. All but the last test are synthetic."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from emfit.etl.values.number_codes import BAND, codes_among, may_hide_codes

RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 91, 2000)
CHARGES = RANDOM.lognormal(8, 1.2, 2000).round(2)
DAYS = RANDOM.geometric(0.15, 2000) - 1
SCALE = np.tile([1, 2, 3, 4, 5], 9)
PULSES = RANDOM.normal(75, 12, 500).round()


def codes(*parts, real=()):
    values, rows = np.unique(np.concatenate(parts).astype(float), return_counts=True)
    return codes_among(values, values, rows.astype(float), real)


@pytest.mark.parametrize(
    ("values", "found"),
    [
        (AGES, {999: 1}),
        (AGES, {98: 2, 99: 2}),
        (AGES / 3, {float(np.float32(99.9)): 3}),
        (SCALE, {9: 2}),
        (SCALE, {7: 12, 8: 5, 9: 4}),
        (SCALE, {-2: 2}),
        (DAYS, {-1: 2}),
        (DAYS[DAYS < 31], {77: 1, 88: 400, 99: 12}),
        (DAYS * 40, {-9: 1, -7: 4}),
        (np.tile(range(8), 9), {-1: 2}),
        ([*AGES, 1200], {999: 5}),
        ([*AGES, -10], {-9: 5}),
        ([*CHARGES, 0, 0], {-4: 500, -3: 4, -2: 30, -1: 20}),
        (CHARGES, {9998: 4, 9999: 30}),
        (CHARGES, {999_997: 1, 999_998: 20, 999_999: 60}),
        (CHARGES, {999_999_998: 15, 999_999_999: 120}),
        (RANDOM.normal(0, 50, 2000), {-9: 30}),
        (PULSES, {0: 5}),
        (DAYS, {-4: 20, -1: 9}),
        (np.tile(SCALE, 6), {-3: 10, -2: 10, -1: 10}),
    ],
)
def test_a_whole_run_of_codes_is_found(values, found):
    parts = values, np.repeat([*found], [*found.values()])
    assert codes(*parts) == found
    bands = in_bands(*parts)
    assert may_hide_codes(*bands) or codes_among(*bands) == found


def in_bands(*parts):
    """As an outcome's first scan gives them."""
    x = pd.Series(np.concatenate(parts), dtype=float)
    ends = x.groupby([np.sign(x), np.log(x.abs().clip(1e-9)) // BAND]).agg(["min", "max", "size"])
    return ends.to_numpy(float).T


def test_many_ordinary_charges_need_no_second_scan():
    assert not may_hide_codes(*in_bands(np.random.default_rng(0).lognormal(9, 1, 10**6).round(2)))


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 99],
        RANDOM.integers(0, 100, 5000),
        RANDOM.binomial(100, 0.96, 5000),
        np.tile([1, 3, 5, 7, 9], 20),
        np.tile([-1, 0, 1, 2], 20),
        np.tile([0, 1, 2, 3, 4, 5, 7], 20),
        np.tile(range(-5, 12), 20),
        RANDOM.poisson(3, 500),
        RANDOM.lognormal(2, 1.2, 100_000).round(),
        (RANDOM.standard_t(3, 100_000) * 20).round(),
        RANDOM.normal(98.6, 1, 5000).round(1),
        [*RANDOM.lognormal(7, 1, 100_000).round(2), *[999] * 200],
        [*CHARGES, *[0] * 900],
        [*RANDOM.lognormal(9, 0.2, 2000), *[0] * 900],
        [*np.ceil(RANDOM.lognormal(3, 0.5, 2000)), *[0] * 900],
        [*RANDOM.normal(8, 5, 9000).round().clip(-9), -12],
        [*RANDOM.poisson(8, 2000), *[0] * 900],
        [*PULSES, 0],
    ],
)
def test_ordinary_values_pass(values):
    assert codes(values) == {}


def test_small_samples_of_signed_whole_numbers_seldom_stop():
    random = np.random.default_rng(5)
    shapes = product([random.normal, random.laplace], (1, 2, 3, 5, 10), (0, 1, 2), (30, 100, 300))
    samples = (draw(z * sd, sd, n).round() for draw, sd, z, n in [*shapes] * 5)
    assert np.mean([bool(codes(sample)) for sample in samples]) < 0.03


def test_a_real_value_does_not_vouch_for_its_neighbour():
    found = codes(CHARGES, [999_999_998] * 5, [999_999_999], real=[999_999_999])
    assert found == {999_999_998: 5}


@pytest.mark.slow
def test_false_stops_on_real_files(shared_data):
    """Every numeric column, whole and in samples. Run with -s to see the rates."""
    read_sas = pytest.importorskip("pyreadstat").read_sas7bdat
    files = [read_sas(shared_data / "nass_cds_2015_oa.sas7bdat")[0]]
    files += [pd.read_csv(path, encoding="latin1") for path in sorted(shared_data.glob("*.csv*"))]
    columns = [
        (name, values.to_numpy(float))
        for frame in files
        for name, column in frame.items()
        if len(values := pd.to_numeric(column, errors="coerce").dropna())
    ]
    stopped = {name for name, values in columns if codes(values)}
    # Each has codes such as 97 or 998, or is a category whose own code 9 or 0 stands apart.
    with_codes = """AGE SEX HELM_USE SEATPOS BAGEVENT BAGDAMAG CAUSE1 CHMAKE DVBAG INJNUM INJNUM08
        SEATPERF SEATTYPE BAGDAMSO WORKDAYS MAIS08 POSPRES GLASGOW BICARB ALQ121"""
    assert stopped == set(with_codes.split())
    clean = [values[~np.isin(values, [*codes(values)])] for _, values in columns]
    random = np.random.default_rng(1)
    for size in (30, 100, 1000):
        samples = (random.choice(x, size, False) for x in clean * 10 if len(x) > size)
        stops = [bool(codes(sample)) for sample in samples]
        print(f"{len(columns)} columns; samples of {size}: {sum(stops)} of {len(stops)} stop")
        assert np.mean(stops) < 0.01
