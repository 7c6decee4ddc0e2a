"""Groups that share a roster, against the same counts written out respondent by respondent."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit.counts.roster import with_everyone
from emfit.counts.sampling import Sampling, sampling_df
from emfit.counts.sums import Counts, Design

PEOPLE, SUBJECTS, PATTERNS = 60, 3, 4


@pytest.fixture
def both():
    """Two families, whose members log nothing (pattern 0 or 1, by window) or pattern 2 or 3."""
    random = np.random.default_rng(0)
    family, window, unit = (random.integers(size, size=PEOPLE) for size in (2, 2, 8))
    w, ones = random.uniform(1, 3, PEOPLE), np.ones(PEOPLE)
    design = Design(w, unit // 4, np.array([4.0, 4]), unit, w**2, ones)
    roster = Counts(family, window, ones, 2, design=design)
    person, subject = np.indices((PEOPLE, SUBJECTS)).reshape(2, -1)
    called = random.random(len(person)) < 0.3
    listed = replace(
        roster.take(person),
        group=family[person] * SUBJECTS + subject,
        pattern=np.where(called, random.integers(2, 4, len(person)), window[person]),
        groups=2 * SUBJECTS,
    )
    families = np.arange(2).repeat(SUBJECTS)
    return with_everyone(listed.take(called), person[called], roster, families), listed


@pytest.mark.parametrize("owner", [[0, 1, 2, 3, 4, 5], [0, 1, 2, 0, 1, 2]])
def test_sums_and_variances_are_those_of_everyone_listed(both, owner):
    short, listed = (each.regrouped(np.array(owner)) for each in both)
    assert_allclose(short.table(short.fitted, PATTERNS), listed.table(listed.fitted, PATTERNS))
    assert_allclose(sampling_df(short), sampling_df(listed))
    z = np.random.default_rng(1).normal(size=(listed.groups, PATTERNS, 2))
    expected, _ = Sampling(listed, PATTERNS).variance(z, np.zeros((listed.groups, 2)))
    for run, part in short.split([slice(0, 2), slice(2, listed.groups)]):
        found, _ = Sampling(part, PATTERNS).variance(z[run], np.zeros((part.groups, 2)))
        assert_allclose(found, expected[run])


def test_those_who_logged_nothing_take_one_entry_for_each_group_and_window(both):
    short, listed = both
    assert len(short.n) == (listed.pattern >= 2).sum() + 2 * listed.groups
