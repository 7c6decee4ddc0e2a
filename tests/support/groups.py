"""Synthetic 2×2 tables in several groups, and what is asked of them together."""

import numpy as np

from emfit.counts.contrasts import Compared
from emfit.counts.overall import Together
from emfit.counts.quantity import Cells, Total
from emfit.counts.sums import Counts, Design
from emfit.crosstab import CrosstabOptions, Variable, fit_counts

VARIABLES = [Variable(name, ["N", "Y"]) for name in ("first", "second")]
PATTERNS = np.indices((3, 3)).reshape(2, -1).T


def fitted(n, weights=None, strata=None, **options):
    """`n` is (groups, linkages, units, patterns). `weights` (groups, units) makes it a design."""
    group, linkage, unit, pattern = np.nonzero(n)
    design, records = None, n[n > 0].astype(float)
    if weights is not None:
        stratum = np.zeros(n.shape[2], int) if strata is None else strata
        units = np.bincount(stratum).astype(float)
        design = Design(records * weights[group, unit], stratum[unit], units, unit)
    counts = Counts(group, pattern, records, len(n), linkage, n.shape[1], design)
    return fit_counts(counts, VARIABLES, PATTERNS, CrosstabOptions(**options)).fitted


def everything(fit, size, quantity=None):
    """Every kind of comparison, by name, for families of `size` consecutive groups."""
    quantity = quantity or Cells()
    family, place = np.divmod(np.arange(fit.counts.groups), size)
    together = Together(fit, family)
    (own,), (overall,) = fit.estimate(quantity), together.estimate(quantity)
    compared = Compared(fit, quantity, own)
    previous = compared.pairs(np.where(place > 0, np.arange(len(place)) - 1, -1))
    against = compared.against(together, overall)
    return {
        "overall": overall,
        "total": fit.estimate(Total(quantity))[0],
        "overall total": together.estimate(Total(quantity))[0],
        "difference": previous.difference().estimates,
        "ratio": previous.ratio().estimates,
        "difference from overall": against.difference().estimates,
        "ratio to overall": against.ratio().estimates,
        "trend": compared.trend(family, place.astype(float)).estimates,
    }


def true_values(cells, sizes):
    """What `everything` estimates for one family, with `cells` (groups, 4) and `sizes`."""
    overall = sizes @ cells / sizes.sum()
    return {
        "overall": overall[None],
        "total": sizes[:, None] * cells,
        "overall total": sizes.sum() * overall[None],
        "difference": cells[1:] - cells[:-1],
        "ratio": cells[1:] / cells[:-1],
        "difference from overall": cells - overall,
        "ratio to overall": cells / overall,
        "trend": np.polyfit(np.arange(len(cells)), cells, 1, w=np.sqrt(sizes))[:1],
    }


def with_gaps(cells, missing):
    """Each pattern's probability (..., 9), where each variable is `missing` (...,) at random."""
    one = np.array([[1, 0], [0, 1], [1, 1]])
    kept = np.stack([1 - missing, 1 - missing, missing], axis=-1)
    chance = (kept[..., :, None] * kept[..., None, :]).reshape(*kept.shape[:-1], 9)
    return chance * (cells @ np.kron(one, one).T)


def simulated(random, cells, n, sampling, samples):
    """`everything` for `samples` samples of `n` records in all, and their true values.

    Gaps run from 10% in the first group to 50% in the last. A clustered sample has 30 units with
    unequal weights, whose departures from the truth are the same in every group. In a linked one,
    a fifth of the records are uncertain, and are drawn anew in each of five linkages.
    """
    size = len(cells)
    missing, mix = np.linspace(0.1, 0.5, size), np.full(size, 1 / size)

    def draw(records, p, *shape):
        chance = (mix[:, None] * with_gaps(p, missing)).reshape(*p.shape[:-2], -1)
        return random.multinomial(records, chance, shape).reshape(*shape, size, 9)

    if sampling == "clustered":
        shift = random.uniform(-0.8, 0.8, (samples, 30, 1, 1)) * cells[:, [0, 3]].min()
        counts = draw(n // 30, cells + shift * np.array([1, 0, 0, -1]), samples, 30)
        sample, unit, group, pattern = np.nonzero(counts)
        records, weight = counts[counts > 0] * 1.0, random.uniform(0.5, 1.5, (samples, 30))
        units = np.full(samples, 30.0)
        design = Design(records * weight[sample, unit], sample, units, 30 * sample + unit)
        entries = Counts(sample * size + group, pattern, records, samples * size, design=design)
        fit = fit_counts(entries, VARIABLES, PATTERNS).fitted
    elif sampling == "linked":
        sure = draw(4 * n // 5, cells, samples)
        # Proper imputation: each linkage draws the uncertain records from a posterior.
        guess = random.gamma(sure[:, None] + 1e-9, size=(samples, 5, size, 9)).reshape(
            samples, 5, -1
        )
        unsure = random.multinomial(n // 5, guess / guess.sum(2, keepdims=True))
        counts = sure[:, None] + unsure.reshape(samples, 5, size, 9)
        fit = fitted(counts.transpose(0, 2, 1, 3).reshape(-1, 5, 1, 9))
    else:
        fit = fitted(draw(n, cells, samples).reshape(-1, 1, 1, 9))
    truth = true_values(cells, n * mix)
    if sampling != "clustered":
        # Without a design, a group's total is for the records that it happens to have.
        truth["total"] = fit.counts.size.reshape(samples, size, 1) * cells
    return everything(fit, size), truth


def covered(found, truth):
    """The share of intervals that hold the `truth`, for each row of a family and each cell."""
    shape = (-1, *truth.shape[-2:])
    lower = found.ci_lower.reshape(shape)
    upper = np.nan_to_num(found.ci_upper, nan=np.inf).reshape(shape)
    return ((lower <= truth) & (truth <= upper)).sum(0) / (~np.isnan(lower)).sum(0)
