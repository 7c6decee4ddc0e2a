"""The model with a free probability for every possible cell."""

from ..arrays import Bools, Floats
from ..counts import CountsFit, Solver, covariance_root, fit_counts
from .table import Table


class Saturated:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.parameters = int(table.possible.sum()) - 1
        self.width = table.coarsening.width + table.cells**2

    def fit(self, counts: Floats, solver: Solver) -> CountsFit:
        return fit_counts(self.table.coarsening, counts, solver, possible=self.table.possible)

    def covariance_root(self, counts: Floats, p: Floats) -> Floats:
        return covariance_root(self.table.coarsening, counts, p)

    def thin_cells(self, complete_cases: Floats, p: Floats) -> Bools:
        """The cells whose uncertainty the curvature at `p` does not describe, (groups, cells)."""
        return (complete_cases < 0.5) & self.table.possible

    def project(self, completed: Floats, p: Floats) -> Floats:
        """The model's fit to a completed table."""
        return completed
