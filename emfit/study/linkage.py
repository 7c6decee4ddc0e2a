"""What linkage error does to a crosstab's estimates and intervals, by simulation.

Two files hold the same people, and each file one variable of a 2×2 table. Exact fields narrow the
candidates down to a block of four. Within it the evidence is one number, such as a time, which
the second file records with normal noise. A block's 24 one-to-one linkages are all enumerated, so
that draws come from the posterior itself and not from an approximation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Bools, Floats, Ints
from ..checks import check_whole
from ..crosstab import CrosstabFit, Margin, fit_crosstab
from ..errors import InputError
from ..loop import Progress
from ..streams import stream

# `evidence` links by the matching evidence alone. `joint` weighs the two variables as well.
LINKERS = ("evidence", "joint")
METHODS = ("rubin", "stack", "true_links")
QUANTITIES = ("NN", "NY", "YN", "YY", "first_Y", "second_Y", "kappa", "log_odds_ratio")
ERROR_RATES = (0.0, 0.05, 0.15, 0.3)
MAX_RECORDS = 100_000
MAX_SAMPLES = 100_000
MAX_LINKS = 500_000_000

_BLOCK = 4
_ORDERS = np.array(list(permutations(range(_BLOCK))))  # (orders, block), each record's partner
_PAIRS = np.eye(_BLOCK)[_ORDERS].reshape(len(_ORDERS), -1)  # (orders, block²), the pairs in each
_UNKNOWN = 2
_BATCH_RECORDS = 20_000
_THINNING = 10  # sweeps of the joint chain between linkages; twice as many before the first


@dataclass(frozen=True)
class Scenario:
    """A population whose table is known. Values go unknown wholly at random."""

    records: int = 300
    cells: Sequence[float] = (0.35, 0.15, 0.10, 0.40)  # NN, NY, YN, YY
    missing: float = 0.2  # of each variable
    linkages: int = 5

    def __post_init__(self) -> None:
        check_whole("records", self.records, 20, MAX_RECORDS)
        check_whole("linkages", self.linkages, 2, 100)
        if len(self.cells) != 4 or not (min(self.cells) > 0 and abs(sum(self.cells) - 1) < 1e-9):
            raise InputError("Give four cells (NN, NY, YN, YY), each above 0, that sum to 1.")
        if not 0 <= self.missing <= 0.5:
            raise InputError("The share missing must be from 0 to 0.5, such as 0.2.")

    def truth(self) -> Floats:
        """(quantities,)."""
        nn, ny, yn, yy = self.cells
        first, second = yn + yy, ny + yy
        kappa = 1 - (ny + yn) / (first * (1 - second) + second * (1 - first))
        return np.array([*self.cells, first, second, kappa, np.log(nn * yy / (ny * yn))])


@dataclass(frozen=True)
class LinkageStudy:
    """From `fitted` on, arrays have shape (error rates, linkers, methods, quantities)."""

    error_rates: Floats  # (error rates,), the share of wrong links by the evidence alone
    wrong_links: Floats  # (error rates, linkers), the share in the linkages that were drawn
    truth: Floats  # (quantities,)
    fitted: Floats  # the samples with a finite estimate and interval, which the rest describe
    bias: Floats
    spread: Floats  # the standard deviation of the estimates
    coverage: Floats
    width: Floats  # of the intervals, on average


class _Files(NamedTuple):
    """Every array has shape (samples, blocks, block). True partners are in the same place."""

    first: Ints  # each record's level, or _UNKNOWN
    second: Ints
    key: Floats  # the number that links are made on, in the first file
    noise: Floats  # what the second file adds to it, before scaling


def study_linkage(
    scenario: Scenario = Scenario(),
    *,
    error_rates: Sequence[float] = ERROR_RATES,
    samples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    progress: Progress | None = None,
) -> LinkageStudy:
    """Link and fit `samples` pairs of files at each error rate. All rates see the same files."""
    check_whole("samples", samples, 2, MAX_SAMPLES)
    if not 1 <= len(error_rates) <= 20 or not all(0 <= rate <= 0.5 for rate in error_rates):
        raise InputError("Give from 1 to 20 error rates, each from 0 to 0.5, such as 0.05.")
    if (links := samples * scenario.records * scenario.linkages * len(error_rates)) > MAX_LINKS:
        raise InputError(
            f"The study would draw {links:,} links, past the limit of {MAX_LINKS:,}. "
            "Use fewer samples, records, linkages or error rates."
        )
    truth = scenario.truth()
    wrong_links, scores = [], []
    for done, rate in enumerate(error_rates):
        tables, wrong, noise = [], [], _noise_for(rate)
        for start, files in _batches(scenario, samples, seed):
            random = stream(seed, f"links from sample {start} at {float(rate)}")
            partners = _link(files, noise, scenario.linkages, random)
            tables.append([_count(files, each, scenario.records) for each in partners])
            wrong.append(np.mean(partners[: len(LINKERS)] != np.arange(_BLOCK), axis=(1, 3, 4)))
            if progress:
                progress(done * samples + start + len(files.key), len(error_rates) * samples)
        *linked, true = np.concatenate(tables, axis=1)
        benchmark = _score(true[:, :1], truth, confidence)
        for counts in linked:
            as_one = counts.sum(1, keepdims=True)
            scores += [_score(each, truth, confidence) for each in (counts, as_one)] + [benchmark]
        wrong_links.append(np.concatenate(wrong, axis=1).mean(1))
    shape = (-1, len(error_rates), len(LINKERS), len(METHODS), len(truth))
    measures = np.stack(scores, axis=1).reshape(shape)
    return LinkageStudy(np.array(error_rates, float), np.array(wrong_links), truth, *measures)


def _batches(scenario: Scenario, samples: int, seed: int) -> Iterator[tuple[int, _Files]]:
    size = max(1, _BATCH_RECORDS // scenario.records)
    for start in range(0, samples, size):
        random = stream(seed, f"files from sample {start}")
        shape = (min(size, samples - start), -(-scenario.records // _BLOCK), _BLOCK)
        levels = np.divmod(random.choice(4, shape, p=scenario.cells), 2)
        first, second = np.where(random.random((2, *shape)) < scenario.missing, _UNKNOWN, levels)
        yield start, _Files(first, second, *random.standard_normal((2, *shape)))


def _noise_for(error_rate: float) -> float:
    """The noise at which linkages by the evidence have `error_rate`, by bisection on its log."""
    key, noise = stream(0, "calibration").standard_normal((2, 20_000, _BLOCK))
    wrong = np.mean(np.arange(_BLOCK) != _ORDERS, axis=1)
    low, high = -25.0, 3.0
    for _ in range(14):
        middle = (low + high) / 2
        weights = _weights(_evidence(key, noise, np.exp(middle)))
        too_noisy = np.mean(wrong @ weights / weights.sum(0)) >= error_rate
        low, high = (low, middle) if too_noisy else (middle, high)
    return float(np.exp((low + high) / 2))


def _evidence(key: Floats, noise: Floats, scale: float) -> Floats:
    """The log-likelihood of each pair in a block, (..., block, block)."""
    return -0.5 * ((key[..., None, :] - key[..., :, None]) / scale + noise[..., None, :]) ** 2


def _weights(pairs: Floats) -> Floats:
    """The posterior of each block's linkages up to a factor, (orders, all blocks)."""
    log_weights = _PAIRS @ pairs.reshape(-1, _BLOCK**2).T
    log_weights -= log_weights.max(0)
    # The floor spares exp its slow path for results that underflow.
    return np.exp(np.maximum(log_weights, -100, out=log_weights), out=log_weights)


def _draw_partners(pairs: Floats, random: Generator) -> Ints:
    """One linkage from the posterior: each first record's partner, (samples, blocks, block)."""
    running = np.tri(len(_ORDERS)) @ _weights(pairs)  # several times faster than cumsum
    chosen = (running < running[-1] * random.random(running.shape[1])).sum(0)
    return _ORDERS[chosen].reshape(pairs.shape[:-1])


def _link(files: _Files, noise: float, linkages: int, random: Generator) -> Ints:
    """Partners by each linker and then the true ones, (3, linkages, samples, blocks, block)."""
    evidence = _evidence(files.key, files.noise, noise)
    plain = np.array([_draw_partners(evidence, random) for _ in range(linkages)])
    joint = list(_joint_chain(files, evidence, linkages, random))
    return np.array([plain, joint, np.broadcast_to(np.arange(_BLOCK), plain.shape)])


def _joint_chain(
    files: _Files, evidence: Floats, linkages: int, random: Generator
) -> Iterator[Ints]:
    """A Gibbs sampler that draws the links given the table, and the table given the links."""
    samples = len(evidence)
    sample = np.arange(samples).reshape(-1, 1, 1, 1)
    pattern = 9 * sample + 3 * files.first[..., :, None] + files.second[..., None, :]
    table = np.full((samples, 2, 2), 0.25)
    for sweep in range(1, (linkages + 1) * _THINNING + 1):
        # A pair's chance against independence, which is 1 where either value is unknown.
        lift = np.zeros((samples, 3, 3))
        lift[:, :2, :2] = np.log(table / table.sum(1)[:, None] / table.sum(2)[:, :, None])
        partners = _draw_partners(evidence + lift.take(pattern), random)
        table = _draw_table(_count(files, partners[None])[:, 0], table, random)
        if sweep > _THINNING and sweep % _THINNING == 0:
            yield partners


def _draw_table(counts: Ints, table: Floats, random: Generator) -> Floats:
    """One step of data augmentation for `counts` (samples, 3, 3), under Jeffreys' prior."""
    by_row = random.multinomial(counts[:, :2, _UNKNOWN], table / table.sum(2)[:, :, None])
    by_column = random.multinomial(counts[:, _UNKNOWN, :2], (table / table.sum(1)[:, None]).mT)
    drawn = random.standard_gamma(counts[:, :2, :2] + by_row + by_column.mT + 0.5)
    return drawn / drawn.sum((1, 2), keepdims=True)


def _count(files: _Files, partners: Ints, records: int | None = None) -> Ints:
    """The crosstabs of the first file's leading `records`, (samples, linkages, 3, 3)."""
    linkages, samples = partners.shape[:2]
    pattern = 3 * files.first + np.take_along_axis(files.second[None], partners, -1)
    table = np.arange(samples * linkages).reshape(samples, linkages, 1).swapaxes(0, 1)
    cell = 9 * table + pattern.reshape(linkages, samples, -1)[:, :, :records]
    return np.bincount(cell.ravel(), minlength=9 * table.size).reshape(samples, linkages, 3, 3)


@np.errstate(divide="ignore", invalid="ignore")
def _score(counts: Ints, truth: Floats, confidence: float) -> Floats:
    """The measures of `LinkageStudy` for counts (samples, linkages, 3, 3): (5, quantities)."""
    margins = [Margin([0]), Margin([1])]
    fit = fit_crosstab(counts, grouped=True, linked=True, margins=margins, confidence=confidence)
    estimate, lower, upper = (_columns(fit, name) for name in ("estimate", "ci_lower", "ci_upper"))
    kept = np.isfinite(estimate + lower + upper)

    def mean(values: Floats | Bools) -> Floats:
        return np.where(kept, values, 0).sum(0) / kept.sum(0)

    spread = np.sqrt(mean((estimate - mean(estimate)) ** 2))
    coverage = mean((lower <= truth) & (truth <= upper))
    return np.array([kept.sum(0), mean(estimate) - truth, spread, coverage, mean(upper - lower)])


def _columns(fit: CrosstabFit, field: str) -> Floats:
    """One field of the estimates, (samples, quantities)."""
    found = (fit.cells, *fit.margins, fit.statistics["kappa"], fit.statistics["odds_ratio"])
    cells, first, second, kappa, odds_ratio = (getattr(each, field) for each in found)
    return np.column_stack([cells, first[:, 1], second[:, 1], kappa, np.log(odds_ratio)])
