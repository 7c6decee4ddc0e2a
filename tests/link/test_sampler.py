"""The sampler and its comparisons against enumeration. All records are synthetic."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit.errors import InputError
from emfit.link import Field, block
from emfit.link.matching import Matching

COPIES = 400


def exact_chances(odds):
    """Each pair's chance of being a link, over all one-to-one linkages."""
    records, others = odds.shape
    chances, total = np.zeros(odds.shape), 0
    for partners in product(range(-1, others), repeat=records):
        links = [(a, b) for a, b in enumerate(partners) if b >= 0]
        if len({b for _, b in links}) == len(links):
            weight = np.prod([odds[link] for link in links])
            total += weight
            for link in links:
                chances[link] += weight
    return chances / total


@pytest.mark.parametrize(("seed", "size"), [(0, 0.3), (1, 5), (2, 3000), (3, 1e6)])
def test_links_have_the_chances_of_exact_enumeration(seed, size):
    random = np.random.default_rng(seed)
    odds = size * random.lognormal(size=(4, 3)) * (random.random((4, 3)) < 0.85)
    copy, a, b = np.nonzero(np.broadcast_to(odds, (COPIES, 4, 3)))
    matching = Matching(4 * copy + a, 3 * copy + b, 4 * COPIES, 3 * COPIES, random)
    w, found = odds[a, b], np.zeros(odds.shape)
    matching.aim(w.take)
    for sweep in range(400):
        matching.offer(w.take)
        matching.trade(matching.rivals(), w.take)
        links = matching.links
        assert len(set(4 * copy[links] + a[links])) == len(links)
        np.add.at(found, (a[links], b[links]), sweep >= 100)
    assert_allclose(found / (300 * COPIES), exact_chances(odds), atol=0.012)


def values(random, size, top):
    return np.where(random.random(size) < 0.1, np.nan, random.integers(top, size=size) / 10)


def test_levels_and_their_chances_are_those_counted_pair_by_pair():
    random = np.random.default_rng(0)
    field = Field(values(random, 40, 12), values(random, 30, 12), [(0, 0), (0.1, 0.1), (-0.2, 0.3)])
    tenths = np.round(10 * (field.b - field.a[:, None]))
    wanted = np.select(
        [np.isnan(tenths), tenths == 0, tenths == 1, abs(tenths - 0.5) < 3], [4, 0, 1, 2], 3
    )
    assert (field.level(*np.indices(wanted.shape)) == wanted).all()
    n = (wanted[:, :, None] == np.arange(4)).sum(1)
    assert_allclose(field.mean_u, (n.sum(0) + 1) / (n.sum() + 4))


def test_u_is_the_true_chance_of_a_value_without_the_noise_of_a_small_file():
    random = np.random.default_rng(0)
    chances = np.arange(1, 31) / 465
    own, other = (random.choice(30, size, p=chances) for size in (50_000, 400))
    assert_allclose(Field(own * 1.0, other * 1.0).u[:, 0], chances[own], rtol=0.3)


@pytest.mark.parametrize("later", [0, 2])
def test_wrong_pairs_have_a_factor_of_one_on_average(later):
    """Even where B has values that A never has, as a hospital's hours are later than a crash's."""
    random = np.random.default_rng(0)
    own, other = (np.minimum(random.gamma(2.5, 10, size) // 1, 45) for size in (4000, 300))
    field = Field(own, other + later, [(later, later)])
    a, _ = block([[field]])
    assert np.sum(1 / field.u[a, 0]) / (4000 * 300) == pytest.approx(1, abs=0.06)


def test_blocks_give_every_pair_of_any_pass_once():
    random = np.random.default_rng(1)
    x, y, z = ([values(random, size, 9) for size in (60, 50)] for _ in range(3))
    passes = [[Field(*x), Field(*y, [(-0.1, 0.3)]), Field(*z, [(0, 0.5)])], [Field(*y), Field(*z)]]
    dx, dy, dz = (np.round(10 * (b - a[:, None])) for a, b in (x, y, z))
    wanted = ((dx == 0) & (abs(dy - 1) <= 2) & (dz >= 0) & (dz <= 5)) | ((dy == 0) & (dz == 0))
    assert np.array_equal(block(passes), np.nonzero(wanted))


def test_too_many_pairs_are_refused_before_they_are_made():
    with pytest.raises(InputError, match="1,000,000,000,000 pairs"):
        block([[Field(np.zeros(10**6), np.zeros(10**6))]])


def test_to_share_a_unique_value_says_far_more_than_its_share_of_the_file():
    field = Field(np.arange(1000.0), np.arange(300.0))
    assert field.u[:300, 0].max() < 1e-5
