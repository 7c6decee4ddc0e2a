"""Incomplete tables for tests, and plain formulas to check fits against."""

from functools import reduce

import numpy as np
from scipy.optimize import minimize

# The last row and column are "unknown".
HELMET = np.array([[8, 0, 89], [4, 19, 27], [14, 36, 163]], dtype=float)
CRIME = np.array([[392, 55, 33], [76, 38, 9], [31, 7, 115]], dtype=float)


def kronecker(shape):
    """K for a table whose variables each have a code for every level, then unknown."""
    return reduce(np.kron, [np.vstack([np.eye(size), np.ones(size)]) for size in shape])


def sample_tables(random, p, shape, n, missing, groups=None):
    """(groups, *levels + 1) counts with each value missing completely at random."""
    shown = reduce(np.kron, [np.r_[np.full(size, 1 - missing), missing] for size in shape])
    chances = np.asarray(p) @ kronecker(shape).T * shown
    counts = random.multinomial(n, chances / chances.sum(-1, keepdims=True), groups)
    return counts.reshape(-1, *(size + 1 for size in shape)).astype(float)


def loglik(matrix, counts, p):
    seen = counts > 0
    return counts[seen] @ np.log(np.maximum(matrix[seen] @ p, 1e-300))


def optimise_on_simplex(objective, start, *inequalities):
    """The minimum by a general optimiser, among the p that keep each inequality at 0 or above."""
    constraints = [{"type": "eq", "fun": lambda p: p.sum() - 1}]
    constraints += [{"type": "ineq", "fun": each} for each in inequalities]
    return minimize(
        objective,
        start,
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(start),
        constraints=constraints,
        options={"ftol": 1e-14, "maxiter": 1000},
    )


def coverage(estimates, truth):
    return ((estimates.ci_lower <= truth) & (truth <= estimates.ci_upper)).mean(0)


def true_statistics(p):
    """Those of a 2×2 table whose second variable is the reference, and second level positive."""
    a, b, c, d = p
    chance = (a + b) * (a + c) + (c + d) * (b + d)
    return {
        "agreement": a + d,
        "kappa": (a + d - chance) / (1 - chance),
        "odds_ratio": a * d / (b * c),
        "sensitivity": d / (b + d),
        "specificity": a / (a + c),
        "ppv": d / (c + d),
        "npv": a / (a + b),
    }
