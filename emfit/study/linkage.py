"""What linkage error does to a crosstab's estimates and intervals, by simulation.

Two files hold the same people, and each file one variable of a 2×2 table. Exact fields narrow the
candidates down to a block of four. Within it the evidence is one number, such as a time, which
the second file records with normal noise. Everyone has a partner, so of the steps of the sampler
in `emfit.link`, only its trades and its draws of the table are needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Bools, Floats, Ints
from ..checks import check_whole
from ..crosstab import Margin, fit_crosstab
from ..errors import InputError
from ..link.classes import Classes, Kinds
from ..link.matching import Matching
from ..link.rates import Rates
from ..loop import Progress
from ..results import Estimates
from ..streams import stream

# `evidence` links by the matching evidence alone. `joint` weighs the two variables as well.
LINKERS = ("evidence", "joint")
METHODS = ("rubin", "stack", "true_links")
QUANTITIES = ("NN", "NY", "YN", "YY", "first_Y", "second_Y", "kappa", "log_odds_ratio")
ERROR_RATES = (0.0, 0.05, 0.15, 0.3)
MAX_RECORDS = 100_000
MAX_SAMPLES = 100_000
MAX_LINKS = 20_000_000

_BLOCK = 4
_UNKNOWN = 2
_BATCH_RECORDS = 20_000
# The three ways to couple a block's records, each (2, couples). A round of trades takes them all.
_COUPLES = np.array([[[0, 2], [1, 3]], [[0, 1], [2, 3]], [[0, 1], [3, 2]]])
_APART, _UNUSED = 2, 4  # rounds between linkages, and the linkages that are burn-in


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
            drawn = [_link(files, noise, each, scenario.linkages, random) for each in LINKERS]
            partners = np.array([*drawn, np.broadcast_to(np.arange(_BLOCK), drawn[0].shape)])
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
    key, noise = stream(0, "calibration").standard_normal((2, 1, 8_000, _BLOCK))
    unknown = np.full(key.shape, _UNKNOWN)
    files, low, high = _Files(unknown, unknown, key, noise), -9.0, 3.0
    for _ in range(10):
        middle = (low + high) / 2
        partners = _link(files, np.exp(middle), "evidence", 1, stream(0, "calibration"))
        too_noisy = np.mean(partners != np.arange(_BLOCK)) >= error_rate
        low, high = (low, middle) if too_noisy else (middle, high)
    return float(np.exp((low + high) / 2))


def _link(files: _Files, noise: float, linker: str, linkages: int, random: Generator) -> Ints:
    """Each first record's partner within its block, (linkages, samples, blocks, block).

    The samples are linked as one pair of files, in which each has its own table.
    """
    key, size = files.key, files.key.size
    gap = (key[..., None, :] - key[..., :, None]) / noise + files.noise[..., None, :]
    odds = evidence = np.exp(np.maximum(-0.5 * gap.ravel() ** 2, -100))
    a, place = np.divmod(np.arange(evidence.size), _BLOCK)
    b = a - a % _BLOCK + place
    blocks = np.arange(size).reshape(-1, _BLOCK)
    matching = Matching(a, b, size, size, random)
    matching.taken[:] = (_BLOCK * random.permuted(blocks, axis=1) + np.arange(_BLOCK)).ravel()
    rounds = [blocks[:, each].swapaxes(0, 1).reshape(2, -1) for each in _COUPLES]

    first = 3 * np.arange(len(key)).reshape(-1, 1, 1) + files.first
    kinds = Kinds(Classes(size, size, [first.ravel()], [files.second.ravel()]))
    rates, x, y = Rates(kinds, 0.5, 0, random), kinds.x[0, a], kinds.y[b]
    of_kind, cell = np.bincount(kinds.x[0]), x * kinds.classes + y

    partners = []
    for _ in range(_UNUSED + linkages):
        for _ in range(_APART):
            for couples in rounds:
                matching.trade(couples, odds.take)
            if linker == "joint":
                rates.draw(x[matching.taken], y[matching.taken], of_kind)
                odds = evidence * rates.linked.take(cell)
        partners.append(place[np.sort(matching.taken)].reshape(key.shape))
    return np.array(partners[_UNUSED:])


def _count(files: _Files, partners: Ints, records: int) -> Ints:
    """The crosstabs of the first file's leading `records`, (samples, linkages, 3, 3)."""
    linkages, samples = partners.shape[:2]
    second = np.take_along_axis(files.second[None], partners, -1)
    pattern = 3 * files.first + second
    table = np.arange(samples * linkages).reshape(samples, linkages, 1).swapaxes(0, 1)
    cell = 9 * table + pattern.reshape(linkages, samples, -1)[:, :, :records]
    return np.bincount(cell.ravel(), minlength=9 * table.size).reshape(samples, linkages, 3, 3)


@np.errstate(divide="ignore", invalid="ignore")
def _score(counts: Ints, truth: Floats, confidence: float) -> Floats:
    """The measures of `LinkageStudy` for counts (samples, linkages, 3, 3): (5, quantities)."""
    margins = [Margin([0]), Margin([1])]
    fit = fit_crosstab(counts, grouped=True, linked=True, margins=margins, confidence=confidence)
    statistics = (fit.statistics[name][:, None] for name in ("kappa", "odds_ratio"))
    found = Estimates.joined([fit.cells, *(x[:, 1:] for x in fit.margins), *statistics], axis=1)
    estimate, lower, upper = values = np.array([found.estimate, found.ci_lower, found.ci_upper])
    values[:, :, -1] = np.log(values[:, :, -1])
    kept = np.isfinite(estimate + lower + upper)

    def mean(values: Floats | Bools) -> Floats:
        return np.where(kept, values, 0).sum(0) / kept.sum(0)

    spread = np.sqrt(mean((estimate - mean(estimate)) ** 2))
    coverage = mean((lower <= truth) & (truth <= upper))
    return np.array([kept.sum(0), mean(estimate) - truth, spread, coverage, mean(upper - lower)])
