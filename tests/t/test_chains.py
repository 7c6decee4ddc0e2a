"""Stochastic and Monte Carlo EM, and that nothing depends on row order or on other groups."""

import numpy as np
import pytest

from emfit.t import fit_t
from emfit.t.streams import Streams
from support.t_samples import FILLED, fit_groups, sample

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("df", ["estimate", 4, np.inf])
@pytest.mark.parametrize(("method", "within"), [("sem", 0.25), ("mcem", 0.05)])
def test_chains_agree_with_em(method, within, df):
    _, values = sample(600, 3, df=6)
    exact, chain = fit_t(values, df=df), fit_t(values, df=df, method=method)
    assert chain.status == "ok"
    free = np.isfinite(exact.estimates.std_error)
    offsets = chain.estimates.estimate[free] - exact.estimates.estimate[free]
    assert 0 < np.abs(offsets / exact.estimates.std_error[free]).max() < within
    # Neither an inflated scatter, nor intervals that shrink with the number of samples.
    assert chain.scatter == pytest.approx(exact.scatter, rel=0.03)
    widths = [filled.ci_upper - filled.ci_lower for filled in (chain.fill(), exact.fill())]
    assert widths[0] == pytest.approx(widths[1], rel=0.03, nan_ok=True)


def test_the_estimate_is_the_average_after_burn_in():
    fit = fit_t(sample(200, 3)[1], method="sem", burn_in=20, iterations=80, trace=True)
    assert fit.iterations == 100
    assert fit.trace.iteration.tolist() == list(range(101))
    kept = fit.trace.parameters[21:]
    assert fit.estimates.estimate == pytest.approx(
        [*kept.mean(0)[:-1], 1 / (1 / kept[:, -1]).mean()]
    )


def test_monte_carlo_noise_falls_with_the_root_of_samples():
    _, values = sample(200, 3, missing=0.4)
    one, many = (
        fit_t(values, df=4, method="mcem", samples=samples, burn_in=20, iterations=400, trace=True)
        .trace.parameters[21:, :-1]
        .std(0)
        for samples in (2, 50)
    )
    assert one / many == pytest.approx(5, rel=0.3)


@pytest.mark.parametrize("df", [1, 2, 7])
def test_wishart_draws_have_their_mean_even_when_singular(df):
    root = Streams.of(0, [""], "test").wishart_root(np.zeros(20_000, int), np.full(20_000, df), 3)
    drawn = np.einsum("ikn,jkn->nij", root, root)
    assert drawn.mean(0) == pytest.approx(df * np.eye(3), abs=0.08)
    assert np.linalg.matrix_rank(drawn[0]) == min(df, 3)


@pytest.mark.parametrize("method", ["sem", "mcem"])
def test_an_unsettled_chain_gives_no_estimates(method):
    _, values = sample(1000, 3, missing=0.5, correlation=0.9)
    fit = fit_t(values, method=method, burn_in=0, iterations=5)
    assert fit.status == "not_converged"
    assert "burn_in" in fit.reason
    assert np.isnan(fit.estimates.estimate).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "em"},
        {"method": "sem", "burn_in": 10, "iterations": 60},
        {"method": "mcem", "burn_in": 15, "iterations": 10},
    ],
    ids=["auto", "em", "sem", "mcem"],
)
def test_results_depend_on_a_groups_own_rows_alone(options):
    sizes = [70, 90, 75, 3, 300, 80]
    _, values = sample(sum(sizes), 4, df=3)
    values[np.isnan(values).all(1)] = 0.5
    group = np.repeat(np.arange(len(sizes)), sizes)
    values[group == 2, 3] = values[group == 2, 2]
    everyone = fit_groups(values, group, copies=2, **options)
    assert everyone.outcome.status.tolist() == ["ok", "ok", *["unidentified"] * 2, "ok", "ok"]
    for kept in ([1], [1, 4, 5]):
        rows = np.random.default_rng(1).permutation(np.flatnonzero(np.isin(group, kept)))
        some = fit_groups(values[rows], group[rows], copies=2, **options)
        for name, found in vars(some.estimates).items():
            np.testing.assert_array_equal(found, getattr(everyone.estimates, name)[kept])
        for name in FILLED:
            found = getattr(some.filled, name)
            np.testing.assert_array_equal(found, getattr(everyone.filled, name)[rows])
        np.testing.assert_array_equal(some.draws, everyone.draws[:, rows])


def test_each_group_and_seed_has_its_own_stream():
    values = np.tile(sample(100, 2)[1], (2, 1))
    short = {"method": "mcem", "burn_in": 15, "iterations": 5}
    first, second = (
        fit_groups(values, 100, seed=seed, **short).estimates.estimate for seed in (0, 1)
    )
    assert len({*first[:, 0], *second[:, 0]}) == 4
