"""Log-linear models, log p = X β on the possible cells, fitted to incomplete counts.

With gaps this likelihood is not concave, so `auto` climbs from several starts and keeps the best.
Curvature is measured in coordinates where that of complete data is the identity: its eigenvalues
are then the shares of information that survive the gaps, and zero marks a flat direction.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, normalised, ratio
from ..checks import check_limit
from ..counts import Maximum, Solver
from ..counts.coarsening import log_likelihood
from ..counts.fitting import conclude, fit_in_chunks, textbook_em
from ..counts.information import PROBES, probes
from ..counts.newton import negligible
from ..loop import Run, Step, iterate
from .starts import highest_climb
from .table import PatternTable, summed

_FLAT = 1e-8  # a share of information below this is none
_ZERO = 1e-7  # a falling cell below this has reached zero
_UNTIED = 1e-11  # a contrast whose squares sum to less than this is nil
_NOISE = 1e-13  # rounding error, in a score or a log-likelihood
_LONGEST_STEP = 4.0  # in log p
_MAX_WORK = 60_000_000


class _Axes(NamedTuple):
    """The eigenvectors of the observed information of one record, at some p."""

    directions: Floats  # (groups, parameters, cells), in log p; zero where the boundary took one
    information: Floats  # (groups, parameters)
    score: Floats  # (groups, parameters)


def effects(terms: Sequence[Sequence[int]], variables: int) -> list[tuple[int, ...]]:
    """The main effects, and every interaction inside a term."""
    found: set[tuple[int, ...]] = {(variable,) for variable in range(variables)}
    for term in terms:
        for order in range(2, len(term) + 1):
            found.update(combinations(sorted(set(term)), order))
    return sorted(found)


class LogLinear:
    def __init__(self, table: PatternTable, terms: Sequence[Sequence[int]]) -> None:
        self.table, self.coarsening = table, table.coarsening
        named = {variable for term in terms for variable in term}
        self.terms = [*terms, *([v] for v in range(len(table.shape)) if v not in named)]
        self.design = _design(table.shape, terms, table.possible)  # (parameters, cells)
        self.parameters = len(self.design)
        self.width = self.parameters * (self.coarsening.patterns + table.cells)
        what = "Patterns and cells times parameters come to {}"
        check_limit(
            self.width, _MAX_WORK, what, "Use fewer variables, or fewer or shorter `terms`."
        )

    def fit(self, counts: Floats, solver: Solver) -> Maximum:
        def fit(n: Floats, _: Ints) -> Maximum:
            if solver.method == "auto":
                return self._maximise(n, solver)
            best = self._maximise(n, solver.reference)
            start = np.tile(normalised(self.table.possible), (len(n), 1))
            return textbook_em(self.coarsening, n, start, best, solver, self._scale_to_margins)

        return fit_in_chunks(fit, self.coarsening, counts, self.width)

    def parameters_on(self, cells: Bools) -> Ints:
        """How many parameters the model has on each group's `cells` (groups, cells)."""
        counts = np.full(len(cells), self.parameters)
        fewer = (cells != self.table.possible).any(1)
        counts[fewer] = (self._spectrum(cells[fewer])[1] >= _UNTIED).sum(1)
        return counts

    def covariance_root(self, counts: Floats, p: Floats) -> Floats:
        known = np.nan_to_num(p)
        axes = self._axes(normalised(counts) * (self.coarsening.apply(known) > 0), known)
        information = np.maximum(axes.information, 0) * counts.sum(1, keepdims=True)
        scale = np.sqrt(ratio(axes.information > _FLAT, information))
        return axes.directions * scale[:, :, None] * p[:, None, :]

    def thin_cells(self, complete_cases: Floats, p: Floats) -> Bools:
        """The cells whose uncertainty the curvature at `p` does not describe, (groups, cells)."""
        return (p == 0) & self.table.possible

    def project(self, completed: Floats, p: Floats) -> Floats:
        """The model's fit to a completed table, by proportional fitting from `p`."""

        def step(x: Floats, groups: Ints) -> Step:
            following = self._scale_to_margins(completed[groups], x)
            # A group without a table fails at once.
            failed = np.where(np.isnan(x[:, 0]), np.nan, 0)
            return Step(failed, np.abs(following - x).max(1) < 1e-12, following)

        run = iterate(step, p, 10_000)
        return np.where(run.converged[:, None], run.parameters, np.nan)

    def _scale_to_margins(self, completed: Floats, p: Floats) -> Floats:
        """One cycle of proportional fitting, the M-step of ECM."""
        shape = self.table.shape
        for term in self.terms:
            factor = ratio(summed(completed, shape, term), summed(p, shape, term))
            p = (p.reshape(-1, *shape) * factor).reshape(p.shape)
        return p

    def _axes(self, shares: Floats, p: Floats) -> _Axes:
        """With B the contrasts, e = p (Kᵀ(w / q) − 1) and J = K diag(p) Bᵀ:

        the score is B e, and the observed information Jᵀ diag(w / q²) J − B diag(e) Bᵀ.
        """
        basis, alive = self._whitened(p)
        q = self.coarsening.apply(p)
        y = ratio(shares, q)
        excess = p * (self.coarsening.apply_transpose(y) - 1)
        moves = self.coarsening.apply((basis * p[:, None]).reshape(-1, self.table.cells))
        moves = moves.reshape(len(p), self.parameters, -1) * np.sqrt(ratio(y, q))[:, None]
        observed = moves @ moves.mT - (basis * excess[:, None]) @ basis.mT
        # Keeps the directions that the boundary took apart from the flat ones.
        np.einsum("gii->gi", observed)[...] += 2.0 * ~alive
        information, vectors = np.linalg.eigh(observed)
        directions = vectors.mT @ basis
        return _Axes(directions, information, (directions @ excess[:, :, None])[:, :, 0])

    def _whitened(self, p: Floats) -> tuple[Floats, Bools]:
        """Contrasts with mean 0 and covariance I under p, and which of them still vary there."""
        centred = self.design - (p @ self.design.T)[:, :, None]
        complete, vectors = np.linalg.eigh((centred * p[:, None]) @ centred.mT)
        alive = complete > 1e-14 * complete.max(1, keepdims=True) + 1e-25
        return (vectors * np.sqrt(ratio(alive, complete))[:, None]).mT @ centred, alive

    def _climb(self, shares: Floats, start: Floats, solver: Solver) -> Run:
        reached = np.tile(start, (len(shares), 1))

        def step(p: Floats, groups: Ints) -> Step:
            w = shares[groups]
            change = _newton_change(self._axes(w, p)) * (p > 0)
            size = np.abs(change)
            converged = np.all((size * p <= min(solver.distance, 1e-8)) & (size < 1e-3), axis=1)
            change /= np.maximum(size.max(1, keepdims=True) / _LONGEST_STEP, 1)
            loglik = log_likelihood(w, self.coarsening.apply(p))
            following = self._without_vanished(w, self._ascend(w, p, change, loglik), change)
            reached[groups] = following
            return Step(loglik, converged, following)

        return replace(iterate(step, reached, solver.limit, solver.trace), parameters=reached)

    def _maximise(self, counts: Floats, solver: Solver) -> Maximum:
        shares = normalised(counts)
        run, rivals = highest_climb(
            lambda groups, start: self._climb(shares[groups], start, solver),
            len(counts),
            self.design,
            self.table.possible,
        )
        p = run.parameters
        flat = np.concatenate([self._flat_directions(shares, p), rivals], axis=1)
        on_boundary = ((p == 0) & self.table.possible).any(1)
        return conclude(self.coarsening, counts, run, p, flat, on_boundary)

    def _ascend(self, shares: Floats, p: Floats, change: Floats, loglik: Floats) -> Floats:
        """p · exp(change), with the change halved until the likelihood does not fall."""
        for _ in range(30):
            following = normalised(p * np.exp(change))
            worse = log_likelihood(shares, self.coarsening.apply(following)) < loglik - _NOISE
            if not worse.any():
                break
            change = np.where(worse[:, None], change / 2, change)
        return following

    def _without_vanished(self, shares: Floats, p: Floats, change: Floats) -> Floats:
        """Zero the tiny, falling cells that the others do not tie to a positive value."""
        tiny = negligible(self.coarsening, shares, p, _ZERO)
        doubtful = np.flatnonzero((tiny & (change < -0.05)).any(1))
        if doubtful.size:
            contrasts, values = self._spectrum(~tiny[doubtful])
            untied = (contrasts**2 * (values < _UNTIED)[:, :, None]).sum(1) > _UNTIED
            p[doubtful] = normalised(p[doubtful] * ~(tiny[doubtful] & untied))
        return p

    def _spectrum(self, cells: Bools) -> tuple[Floats, Floats]:
        """Contrasts (groups, parameters, cells) orthogonal on `cells`, and their squares there."""
        centred = self.design - (normalised(cells) @ self.design.T)[:, :, None]
        values, vectors = np.linalg.eigh((centred * cells[:, None]) @ centred.mT)
        return vectors.mT @ centred, values

    def _flat_directions(self, shares: Floats, p: Floats) -> Floats:
        axes = self._axes(shares, p)
        mixtures = probes(PROBES, self.parameters) * (axes.information <= _FLAT)[:, None]
        return (mixtures @ axes.directions) * p[:, None]


def _newton_change(axes: _Axes) -> Floats:
    """Δ log p = Σ direction · score / |information|, which is uphill whatever the curvature.

    The damping fades with the score, so that the last steps are Newton's own.
    """
    score = axes.score * (np.abs(axes.score) > _NOISE)
    damping = 0.1 * np.linalg.norm(score, axis=1, keepdims=True) + 1e-10
    return ((score / (np.abs(axes.information) + damping))[:, None] @ axes.directions)[:, 0]


def _design(shape: Sequence[int], terms: Sequence[Sequence[int]], possible: Bools) -> Floats:
    """An orthonormal basis (parameters, cells) of the contrasts among the possible cells."""
    columns = []
    for effect in effects(terms, len(shape)):
        block: np.ndarray = np.ones((1, 1))
        for variable, levels in enumerate(shape):
            own = np.eye(levels)[1:] - 1 / levels if variable in effect else np.ones((1, levels))
            block = np.kron(block, own)
        columns.append(block)
    design = np.vstack(columns)
    design = (design - design[:, possible].mean(1, keepdims=True)) * possible
    values, vectors = np.linalg.eigh(design @ design.T)
    kept = values > 1e-12 * values.max()
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ design
