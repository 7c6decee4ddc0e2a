"""Each tuned constant, with a case that comes out worse without it. All records are synthetic."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from emfit.link import Classes, Field, block, compared, draw_linkages, tuning
from emfit.link.classes import field_levels, number_levels
from emfit.link.evidence import is_cut, is_off_scale, nearly_tells
from emfit.link.sampler import LinkCounts
from support.tuned import tuning_tests

pytestmark = pytest.mark.slow

SIZE = 6000
RANK = np.linspace(0, 1, SIZE, endpoint=False)


@dataclass
class Files:
    """A's records are in B with a `chance`, beside `spare` others. Three fields tell them apart."""

    chance: object = 0.2
    spare: int = 300
    values: int = 15  # of each field but the block
    size: int = SIZE
    seed: int = 0

    def __post_init__(self):
        random = self.random = np.random.default_rng(self.seed)
        self.is_linked = random.random(self.size) < self.chance
        linked = np.flatnonzero(self.is_linked)
        self.row = np.r_[linked, random.choice(linked, self.spare)]  # of A, that each B is like
        has_partner, self.fields = np.arange(len(self.row)) < len(linked), []
        for values, right in ((self.size // 30, 1), *[(self.values, 0.9)] * 3):
            a = random.integers(values, size=self.size) * 1.0
            is_copy = has_partner & (random.random(len(self.row)) < right)
            b = np.where(is_copy, a[self.row], random.integers(values, size=len(self.row)))
            self.fields.append(Field(a, b))

    def pairs(self):
        return compared(*block([self.fields[:1]]), self.size, self.fields)

    def fit(self, pairs=None, **classes):
        classes = Classes(self.size, len(self.row), **classes)
        return draw_linkages(pairs or self.pairs(), classes, max_sweeps=200)

    def excess(self, weight=1.0, **keys):
        """Of the records that are linked, over the truth."""
        found = (self.fit(**keys).partner >= 0).mean(0)
        return np.sum(weight * found) / np.sum(weight * self.is_linked) - 1

    def noise(self, levels, size, columns):
        return list(self.random.integers(levels, size=(columns, size)))


def drops_hopeless_pairs():
    fields = Files(values=300).fields
    a, b = block([fields[:1]])
    return len(compared(a, b, SIZE, fields + 2 * fields[1:]).a) < len(a) / 2


def knows_that_the_heaviest_records_are_seldom_linked():
    weight = np.where(RANK < 0.99, 1, 300.0) + RANK
    files = Files(np.where(RANK < 0.99, 0.4, 0), values=6)
    return files.excess(weight, own=[number_levels(weight)]) < 0.1


def lets_the_rate_differ_by_a_field(levels):
    """Only the young have partners, and B's other records are of all ages."""
    files, age = Files(np.where(RANK < 0.5, 0.4, 0.02), spare=600, values=6), RANK * 4 // 1
    other = np.r_[age[files.is_linked], files.random.integers(4, size=files.spare)]
    files.fields[1] = field = Field(age, other, levels)
    return abs(files.excess(age > 1, fields=[field_levels(field)])) < 1


def keeps_a_strong_effect():
    exposed = RANK < 0.5
    files = Files(np.where(exposed, 0.4, 0.05), values=6)
    return abs(files.excess(~exposed, own=[1 * exposed])) < 0.15


def is_not_put_off_by_idle_fields():
    files = Files(0.1, spare=100, values=5)
    other = files.noise(8, len(files.row), 1)
    return abs(files.excess(fields=files.noise(8, SIZE, 8), other=other)) < 0.06


def is_not_put_off_by_idle_variables():
    excess = []
    for seed in range(3):
        files = Files(0.1, spare=100, values=5, seed=seed)
        other = files.noise(6, len(files.row), 2)
        excess.append(files.excess(own=files.noise(6, SIZE, 2), other=other))
    return abs(np.mean(excess)) < 0.05


def forgets_a_start_with_far_too_many_links():
    return abs(Files(0.1, spare=2000, values=8).excess()) < 0.1


def sees_that_chains_disagree():
    return not LinkCounts(
        np.random.default_rng(0).normal([[3000], [3200]], 100, (2, 100))
    ).has_mixed


def goes_on_while_chains_that_agree_are_slow():
    wave = 100 * np.sin(np.linspace(0, 2 * np.pi, 100))
    return not LinkCounts(3000 + np.array([wave, -wave])).is_enough


def calls_guesses_guesses():
    return Files(values=1, size=900).fit().is_guesswork


def scored(files, times=1.0, least=0.0):
    """The pairs with their true odds, but for a factor, and their fit."""
    pairs = files.pairs()
    right = 0.9 + 0.1 / files.values
    score = pairs.factor * np.array([right, 1 - right])[pairs.patterns[pairs.pattern, 1:]].prod(1)
    kept = score >= least
    pairs = compared(pairs.a[kept], pairs.b[kept], files.size, [], times * score[kept])
    return pairs, files.fit(pairs)


def sees_a_threshold():
    return is_cut(*scored(Files(), least=1000))


def passes(files, times=1.0):
    return not is_off_scale(*scored(files, times), len(files.row))


def passes_right_scores_in_small_files():
    return all(passes(Files(size=150, spare=10, seed=seed)) for seed in range(5))


def passes_nearly_right_scores_in_large_files():
    return passes(Files(size=30_000, spare=2000, values=6), times=0.5)


def sees_that_an_age_tells_its_band():
    age = np.arange(500) % 60
    return nearly_tells(age, age // 10)


def does_not_judge_by_one_couple():
    return not nearly_tells(np.r_[0, 0:99], np.arange(100) // 50)


CASES = [
    ("NEGLIGIBLE", 0, drops_hopeless_pairs),
    ("CUTS", tuning.CUTS[:-1], knows_that_the_heaviest_records_are_seldom_linked),
    ("FIELD_CUTS", (), partial(lets_the_rate_differ_by_a_field, [(0, 0), (1, 1)])),
    ("COMMONEST", 0, partial(lets_the_rate_differ_by_a_field, [(0, 0)])),
    ("ASKED_SHAPE", 1e4, keeps_a_strong_effect),
    ("LEARNT_SHAPES", (1.0,), is_not_put_off_by_idle_fields),
    ("GIVEN_BACK", 0, is_not_put_off_by_idle_variables),
    ("BURN_IN", 0, forgets_a_start_with_far_too_many_links),
    ("MIXED", np.inf, sees_that_chains_disagree),
    ("CARRIED_OVER", np.inf, goes_on_while_chains_that_agree_are_slow),
    ("LEAST_SURE", 0, calls_guesses_guesses),
    ("AT_THE_CUT", 1, sees_a_threshold),
    ("CLEAR", 0, passes_right_scores_in_small_files),
    ("LARGE", 1, passes_nearly_right_scores_in_large_files),
    ("TELLS", 1, sees_that_an_age_tells_its_band),
    ("FEWEST_COUPLES", 1, does_not_judge_by_one_couple),
]
test_a_case_needs_the_constant, test_every_constant_has_a_case = tuning_tests(tuning, CASES)
