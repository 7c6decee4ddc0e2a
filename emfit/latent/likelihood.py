"""The log-likelihood Σ n log q and its derivatives, over the patterns that occur.

With w a pattern's chances of the states and D its codes as a row of zeros and ones, the
derivative of log q by m[t] is w_t D / m[t]. Each row of θ is a fit of its own, to its own `n`.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, ratio
from ..counts.coarsening import column_products
from ..grouping import sparse
from .model import Model

# No parameter goes below this, so that one at zero can still be divided by, and can come back.
FLOOR = 1e-12
# The curvature that keeps each distribution's sum at one, beside that of complete data.
_STIFF = 1e6
# With this many codes for each block, D is mostly zeros.
_SPARSE = 12


class Expectation(NamedTuple):
    loglik: Floats  # (rows,)
    m: Floats  # (rows, states, codes)
    posterior: Floats  # (rows, states, patterns), w


class Likelihood:
    """For the model's patterns that are `used`."""

    def __init__(self, model: Model, used: Ints) -> None:
        self.model, self.used, self.code = model, used, model.code[used]
        self._open = np.tile(model.open[used].T, (model.classes, 1))
        shape = len(used), len(model.cover)
        pattern, block = np.nonzero(self.code >= 0)
        self.is_sparse = shape[1] > _SPARSE * len(model.blocks)
        self.shown: Any  # D, (patterns, codes)
        if self.is_sparse:
            self.shown = sparse(np.ones(len(block)), pattern, self.code[pattern, block], shape)
        else:
            self.shown = np.zeros(shape)
            self.shown[pattern, self.code[pattern, block]] = 1

    def joint(self, theta: Floats) -> tuple[Floats, Floats]:
        """m, and p(t, pattern) as (rows, states, patterns)."""
        m = _times(self.model.rows(theta), self.model.cover.T)
        logs = _times(np.log(m), self.shown.T)
        return m, np.multiply(np.exp(logs, out=logs), self._open, out=logs)

    def expect(self, theta: Floats, n: Floats, pseudo: Floats | None = None) -> Expectation:
        """The E-step. `pseudo` (size,) are pseudo-counts, one for each parameter."""
        m, joint = self.joint(theta)
        q = np.einsum("rtj->rj", joint) + 1e-300
        joint /= q[:, None]
        loglik = np.vecdot(n, np.log(q, out=q))
        return Expectation(loglik if pseudo is None else loglik + np.log(theta) @ pseudo, m, joint)

    def gradient(self, at: Expectation, n: Floats) -> Floats:
        """(rows, size). Times θ, it is the expected counts. `n` may have a first axis more."""
        return self.by_parameter(at, at.posterior * n[..., None, :])

    def by_parameter(self, at: Expectation, weights: Floats) -> Floats:
        """The gradient of Σ weights · log p(t, pattern), for `weights` (..., states, patterns)."""
        by_m = _times(weights, self.shown) / at.m
        return _times(by_m, self.model.cover).reshape(*weights.shape[:-2], -1)

    def scores(self, at: Expectation, directions: Floats) -> Floats:
        """The slopes of log q along `directions` (rows, Q, size): (rows, Q, patterns)."""
        by_m = _times(self.model.rows(directions), self.model.cover.T) / at.m[:, None]
        return np.einsum("rqtj,rtj->rqj", _times(by_m, self.shown.T), at.posterior)

    def in_full(self, scores: Floats) -> Floats:
        """(rows, Q, patterns) as (rows, all of the model's patterns, Q)."""
        whole = np.zeros((*scores.shape[:2], len(self.model.patterns)))
        whole[:, :, self.used] = scores
        return whole.mT

    def information(self, at: Expectation, n: Floats) -> Floats:
        """Minus the Hessian, (rows, size, size)."""
        states, w, m = self.model.states, at.posterior, at.m
        first, second = np.triu_indices(states)
        grams = self._grams(w[:, first] * (w * n[:, None])[:, second])
        pair = np.empty((states, states), dtype=np.int64)
        pair[first, second] = pair[second, first] = np.arange(len(first))
        by_m = grams[:, pair]
        # q is linear in each block, so only codes of different blocks have a second derivative.
        np.einsum("rttkl->rtkl", by_m)[...] -= np.einsum("rtskl->rtkl", by_m) * self._apart
        by_m = by_m.swapaxes(2, 3).reshape(len(m), m[0].size, -1)
        inverse = 1 / m.reshape(len(m), -1)
        by_m *= inverse[:, :, None]
        by_m *= inverse[:, None]
        cover = self._cover
        return by_m if cover is None else _times(_times(by_m, cover).mT, cover)

    def _grams(self, weights: Floats) -> Floats:
        """Dᵀ diag(weights) D: (..., patterns) to (..., codes, codes)."""
        shown, codes = self.shown, self.shown.shape[1]
        flat = weights.reshape(-1, weights.shape[-1])
        if self.is_sparse:
            grams = np.stack([((shown.T * each) @ shown).toarray() for each in flat])
        elif len(flat) > codes and shown.size * codes < 10_000_000:
            grams = flat @ self._products.T
        else:
            roots = (shown * np.sqrt(each)[:, None] for each in flat)
            grams = np.stack([each.T @ each for each in roots])
        return grams.reshape(*weights.shape[:-1], codes, codes)

    @cached_property
    def _products(self) -> Floats:
        return column_products(self.shown)

    @cached_property
    def _apart(self) -> Bools:
        return np.not_equal.outer(self.model.code_block, self.model.code_block)

    @cached_property
    def _cover(self) -> Floats | None:
        """For all states at once. None where the codes are the cells themselves."""
        cover = self.model.cover
        if np.array_equal(cover, np.eye(len(cover))):
            return None
        return np.kron(np.eye(self.model.states), cover).astype(float)


class Curvature(NamedTuple):
    """In units of `scale`, in which complete data would have an information of one."""

    matrix: Floats  # (rows, size, size)
    slope: Floats  # (rows, size), of the log-likelihood among distributions that sum to one
    scale: Floats  # (rows, size)

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        theta: Floats,
        at: Expectation,
        n: Floats,
        pseudo: Floats | None = None,
    ) -> "Curvature":
        """A parameter that is pushed towards zero gains just the curvature that lands it there."""
        model, gradient = likelihood.model, likelihood.gradient(at, n)
        matrix, diagonal = likelihood.information(at, n), np.zeros_like(theta)
        if pseudo is not None:
            gradient, diagonal = gradient + pseudo / theta, pseudo / theta**2
        records = model.sums(theta * gradient)
        slope = gradient - records
        np.einsum("rii->ri", matrix)[...] += diagonal + np.maximum(-slope, 0) / theta
        root = np.sqrt(theta)
        scale = root / np.sqrt(records + 1e-9 * n.sum(1, keepdims=True))
        matrix *= scale[:, :, None]
        matrix *= scale[:, None]
        stiff = root[:, :, None] * (_STIFF * np.equal.outer(model.simplex, model.simplex))
        stiff *= root[:, None]
        matrix += stiff
        return cls(matrix, slope * scale, scale)


def em_step(model: Model, theta: Floats, gradient: Floats) -> Floats:
    """θ g / Σ θ g. A distribution that no record tells about stays as it is."""
    expected = theta * (gradient + 1e-200)
    return np.maximum(ratio(expected, model.sums(expected)), FLOOR)


def _times(stack: Floats, matrix: Any) -> Floats:
    """stack @ matrix as one product, which is far faster than one for each row."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)
