"""EM for tables as a NumPy user would write it. It shares no code with emfit."""

import numpy as np

from emfit.arrays import Floats


def coarsening(levels: int) -> Floats:
    """Which levels each code of one variable allows. The last code is "unknown"."""
    return np.vstack([np.eye(levels), np.ones(levels)])


def two_by_two(groups: Floats, tolerance: float = 1e-8) -> Floats:
    """The cells (groups, 4) from counts (groups, 3, 3), one group after another."""
    allows = np.kron(coarsening(2), coarsening(2))
    cells = []
    for counts in groups.reshape(-1, 9):
        shares, p = counts / counts.sum(), np.full(4, 0.25)
        while True:
            last, p = p, p * (shares / (allows @ p + 1e-300) @ allows)
            if np.abs(p - last).max() < tolerance:
                break
        cells.append(p)
    return np.array(cells)


def steps(counts: Floats, number: int) -> Floats:
    """The table after `number` steps from the uniform one."""
    p = np.ones([size - 1 for size in counts.shape])
    for _ in range(number):
        p *= _slope(counts, p) / counts.sum()
    return p


def loglik(counts: Floats, p: Floats) -> float:
    return float(np.sum(counts * np.log(_chances(p) + 1e-300)))


def shortfall(counts: Floats, p: Floats) -> float:
    """The most that the log-likelihood at `p` can lie below its maximum, as it is concave."""
    return float(_slope(counts, p).max() - counts.sum())


def _chances(p: Floats) -> Floats:
    return _on_every_axis(p, coarsening(len(p)).T)


def _slope(counts: Floats, p: Floats) -> Floats:
    return _on_every_axis(counts / (_chances(p) + 1e-300), coarsening(len(p)))


def _on_every_axis(table: Floats, matrix: Floats) -> Floats:
    for _ in range(table.ndim):
        table = np.tensordot(table, matrix, (0, 0))
    return table
