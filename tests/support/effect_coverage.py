"""Bias and coverage of every effect and statistic, over synthetic samples of riders."""

from functools import cache

import numpy as np

from emfit import Effect
from emfit.counts.sums import Counts, Design, OutcomeSums
from emfit.crosstab import Variable, fit_counts
from emfit.effects.bins import band_of
from emfit.effects.specification import Extras
from emfit.results import Estimates
from support.riders import Riders, riders, with_gaps

EFFECTS = [Effect(0, 0, (2, 1), [1]), Effect(0, 0, None, [1])]
VARIABLES = [Variable(name, ["0", "1"]) for name in Riders._fields[:3]]
PATTERNS = np.indices((3, 3, 3)).reshape(3, -1).T
UNITS, LINKAGES, DOUBTFUL = 30, 5, 0.15
NO_OUTCOME = "no outcome"  # a scenario whose gaps depend on death instead
SETTINGS = [(3000, "simple"), (300, "simple"), (300, "clustered"), (300, "linked")]


def reported(counts):
    """By name, (groups, values): crude then adjusted, or unexposed then exposed."""
    numeric = counts.outcome is not None
    asked = EFFECTS[: 1 + numeric]
    fit = fit_counts(counts, VARIABLES, PATTERNS, extras=Extras(effects=asked))
    effects, found = fit.effects(*asked), {}
    for name in dict.fromkeys(key.measure for key in effects.keys):
        both = [effects.find(name, each) for each in (False, True)]
        # Events and charges both have attributable numbers.
        for at, suffix in enumerate(["", " of charges"][: both[0].estimate.shape[1]]):
            found[name + suffix] = Estimates.joined([each[:, [at]] for each in both], axis=1)
    return found | (fit.outcome_statistics(0) if numeric else {})


@cache
def truth(scenario, clustered):
    """From a million complete records. A total is for one record."""
    random, n = np.random.default_rng(0), 1_000_000
    full = riders(random, n, scenario, random.normal(size=n) * clustered)
    pattern, y = np.ravel_multi_index(tuple(full.categories.T), (3, 3, 3)), full.charges
    counts = Counts(0 * pattern, pattern, np.ones(n), outcome=OutcomeSums(band_of(y), y, y**2))
    found = reported(counts)
    return {name: each.estimate[0] / (n if "total" in name else 1) for name, each in found.items()}


def sample(random, samples, n, scenario, design):
    """Counts with a group for each sample. `design` is simple, clustered or linked."""
    size, weight = samples * n, np.ones(samples * n)
    group, unit = np.arange(size) // n, np.arange(size) * UNITS // n
    place = random.normal(size=samples * UNITS)[unit] * (design == "clustered")
    full = riders(random, size, scenario, place)
    categories, y, linkage, survey = with_gaps(random, full), full.charges, None, None
    if scenario == NO_OUTCOME:
        categories[:, 0] = np.where(random.random(size) < 0.35 + 0.3 * full.died, -1, full.exposed)
    if design == "clustered":
        weight = random.gamma(4, 1 / 4, size)
        survey = Design(weight, group, np.full(samples, float(UNITS)), unit)
    if design == "linked":
        # Each linkage fills the doubtful places from a resample of the sample's certain riders.
        certain, shape = round((1 - DOUBTFUL) * n), (LINKAGES, samples, n)
        donors = random.integers(certain, size=shape)
        drawn = np.take_along_axis(donors, random.integers(certain, size=shape), axis=2)
        rider = (
            np.where(np.arange(n) < certain, np.arange(n), drawn) + n * np.arange(samples)[:, None]
        )
        categories, y = categories[rider.ravel()], y[rider.ravel()]
        group, weight = np.tile(group, LINKAGES), np.tile(weight, LINKAGES)
        linkage = np.arange(LINKAGES * size) // size
    pattern = np.ravel_multi_index(tuple(categories.T % 3), (3, 3, 3))
    sums = None if scenario == NO_OUTCOME else OutcomeSums(band_of(y), weight * y, weight * y**2)
    linkages = 1 if linkage is None else LINKAGES
    return Counts(group, pattern, np.ones(len(y)), samples, linkage, linkages, survey, sums)


def covers(found, true):
    """An upper limit may be blank only where the estimate is infinite, and so is blank too."""
    is_open = np.isnan(found.ci_upper) & np.isnan(found.estimate)
    return (found.ci_lower <= true) & ((true <= found.ci_upper) | is_open)


def bias_and_coverage(samples, n, scenario, design="simple"):
    """By name: the relative bias, and the share of intervals that hold the truth."""
    # With an outcome, groups would share their slopes. So each sample is then fitted alone.
    random = np.random.default_rng(n)
    sizes = [samples] if scenario == NO_OUTCOME else [1] * samples
    fits = [reported(sample(random, each, n, scenario, design)) for each in sizes]
    results = {}
    for name in fits[0]:
        found = Estimates.joined([each[name] for each in fits])
        true = truth(scenario, design == "clustered")[name] * (n if "total" in name else 1)
        results[name] = np.nanmean(found.estimate, axis=0) / true - 1, covers(found, true).mean(0)
    return results
