"""Survey designs against R's survey 4.1.1. survey.R, beside this file, prints the figures."""

import numpy as np
import pytest
from pytest import approx

from emfit import etl
from support.surveys import survey_rows

ROWS = survey_rows()
THREE = ROWS[ROWS.stratum < 3]
DESIGN = {"weight": "w", "strata": "stratum", "psu": "psu"}


def belted(rows, table="estimates", **keys):
    frame = etl.crosstab(rows, variables=["belt"], **{**DESIGN, **keys})[table]
    return frame.loc[frame.belt == "Y", ["estimate", "std_error"]].to_numpy().ravel().tolist()


@pytest.mark.parametrize(
    ("rows", "keys", "share", "total"),
    [
        (THREE, {}, 0.0174180107, 64.8062497),
        (THREE.assign(units=THREE.stratum.map({0: 0.4, 1: 0.125, 2: 1})), {}, 0.0174180107, None),
        (THREE.assign(units=100 * THREE.units), {"psu": None}, 0.0202154055, 85.6986531),
    ],
)
def test_a_finite_population(rows, keys, share, total):
    assert belted(rows, fpc="units", **keys) == approx([0.70188172, share])
    if total:
        assert belted(rows, "totals", fpc="units", totals=True, **keys) == approx([2611, total])


@pytest.mark.parametrize(
    ("rule", "fpc", "error"),
    [
        ("certainty", None, 0.0170630068),
        ("certainty", "units", 0.0149941518),
        ("centre", None, 0.0299285988),
        ("centre", "units", 0.0269932758),
    ],
)
def test_a_stratum_with_one_unit(rule, fpc, error):
    assert belted(ROWS, single_unit=rule, fpc=fpc) == approx([0.730448866, error])


def test_the_total_of_a_single_unit_is_centred_on_the_mean_of_all_units():
    totals = (ROWS.w * (ROWS.belt == "Y")).groupby(ROWS.psu).sum()
    certain, centred = (
        belted(ROWS, "totals", totals=True, single_unit=rule)[1] for rule in ("certainty", "centre")
    )
    assert centred**2 - certain**2 == approx((totals[11] - totals.mean()) ** 2)


def test_a_stratum_whose_one_unit_is_all_of_it_needs_no_rule():
    rows = ROWS.assign(units=ROWS.units.where(ROWS.stratum < 3, 1))
    assert belted(rows, fpc="units") == approx([0.730448866, 0.0149941518])


def test_a_subsample_keeps_the_units_that_it_misses():
    assert belted(THREE, weight="sub", subsample=True) == approx([0.716337522, 0.0283731782])
    assert belted(THREE.dropna(), weight="sub")[1] != approx(0.0283731782, rel=0.01)
    fit = etl.crosstab(THREE, variables=["belt"], weight="sub", subsample=True)["fit"]
    assert fit.n.tolist() == [THREE["sub"].count()]


def test_rows_outside_a_subsample_may_lack_their_place_in_the_design():
    rows = THREE.assign(**THREE[["psu", "stratum", "units"]].where(THREE["sub"].notna()))
    expected = belted(THREE.dropna(), weight="sub", fpc="units")
    assert belted(rows, weight="sub", subsample=True, fpc="units") == approx(expected)


def test_contrasts_between_domains():
    compare = [{"over": "year", "baseline": 2020}, {"over": "year", "to": "trend"}]
    tables = etl.crosstab(
        THREE, variables=["belt"], by="year", compare=compare, overall=True, totals=True, **DESIGN
    )
    columns = ["estimate", "std_error"]
    found = tables["contrasts"].query("belt == 'Y'")
    found = found[found.year.fillna(2023) == 2023].set_index("measure")[columns]
    assert found.loc["difference"].tolist() == approx([0.129032258, 0.0817700963])
    assert found.loc["ratio"].tolist() == approx([1.20477816, 0.142763086])
    assert found.loc["trend"].tolist() == approx([0.0403225806, 0.0298494824])
    overall = tables["estimates"].query("belt == 'Y' and overall")
    assert overall[columns].iloc[0].tolist() == approx([0.70188172, 0.0198124462])
    total = tables["totals"].query("belt == 'Y'").iloc[3]
    assert total[["year", *columns]].tolist() == approx([2023, 706, 54.0709411])


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (ROWS, {}, 'stratum 3 of .stratum. there is only one .* single_unit = "centre"'),
        (THREE, {"weight": "sub"}, "NULL in 120 rows.* subsample = true"),
        (THREE.assign(w=np.nan), {"subsample": True}, "NULL in every row"),
        (THREE, {"fpc": "year"}, "'year' differs within the stratum"),
        (THREE.assign(units=4), {"fpc": "units"}, "below the number .* stratum 1 of"),
        (THREE.assign(units=np.nan), {"fpc": "units"}, "fpc column 'units' is NULL"),
        (THREE, {"fpc": "units", "weight": None}, "`fpc` needs `weight`"),
        (THREE, {"single_unit": "centre", "strata": None}, "needs `strata`"),
    ],
)
def test_designs_that_cannot_be_right_are_refused(rows, keys, message):
    with pytest.raises(etl.EmfitError, match=message):
        belted(rows, **keys)
