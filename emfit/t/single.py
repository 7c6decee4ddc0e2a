"""`fit_t`: one table of numbers in, one fitted model out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..checks import check_seed, check_whole
from ..errors import InputError
from ..results import Estimates, Status, Trace
from .batches import Batch, batches
from .blocks import Block
from .classes import DonorClasses
from .filling import Filled, fill
from .fitting import fit_batch
from .imputation import draw
from .model import TModel
from .options import MOST, Draws, Method, Options
from .parameters import parameter_labels, unpack
from .streams import Streams
from .table import NumericTable
from .variables import Transforms, Variables, as_matrix

# As a job without `by` spells its one group, so that the two give the same numbers.
_KEYS = np.array(["[]"], dtype=object)


@dataclass(frozen=True, eq=False)
class TFit:
    """Parameters are on the transformed scale. NaN stands for what the data do not determine."""

    status: Status
    reason: str | None
    names: tuple[str, ...]
    location: Floats  # (variables,)
    scatter: Floats  # (variables, variables)
    df: float
    loglik: float
    n: int
    n_complete: int
    iterations: int
    estimates: Estimates = field(repr=False)  # (q,), in the order of `labels`
    trace: Trace | None = field(repr=False)
    _batch: Batch = field(repr=False)
    _model: TModel = field(repr=False)
    _options: Options = field(repr=False)

    @property
    def labels(self) -> list[tuple[str, str | None, str | None]]:
        return parameter_labels(self.names)

    @cached_property
    def covariance(self) -> Floats:
        """(q, q), of the `estimates`."""
        return self._model.covariance_in_units(self.estimates.std_error[None])[0]

    def fill(self, rows: ArrayLike | None = None) -> Filled:
        """Fill the gaps of new `rows` (rows, variables), or of the rows that were fitted."""
        self._require_estimates()
        table = self._model.table
        confidence = self._options.confidence
        if rows is None:
            filled = Filled.blank(table.values)
            # The rows are read twice over, once with their gaps and once as donors.
            for blocks, donors in zip(self._linkages(), self._linkages(), strict=True):
                fill(filled, blocks, DonorClasses(donors, self._model, keep=False), confidence)
        else:
            values = as_matrix(_by_name(rows, self.names))
            table.variables.check(values)
            filled, donors = Filled.blank(values), self._blocks(table.values, self._batch)
            blocks = self._blocks(values, _one_batch(values))
            fill(filled, blocks, DonorClasses(donors, self._model, keep=False), confidence)
        return filled

    def draw(self, copies: int, seed: int | None = None) -> Floats:
        """Multiply imputed copies of the fitted rows, (copies, rows, variables), for `pool`."""
        self._require_estimates()
        seed = self._options.seed if seed is None else seed
        check_whole("copies", copies, 1, MOST)
        check_seed(seed)
        draws = np.repeat(self._model.table.values[None], copies, axis=0)
        streams = Streams.of(seed, _KEYS, "copies")
        for blocks in map(list, self._linkages()):
            classes = DonorClasses(blocks, self._model, keep=True)
            draw(draws, blocks, classes, self._options.draws, streams)
        return draws

    def _linkages(self) -> Iterator[Iterable[Block]]:
        table = self._model.table
        return table.linkages.split(self._blocks(table.values, self._batch))

    def _blocks(self, values: Floats, batch: Batch) -> Iterator[Block]:
        """Made anew and one at a time, as keeping them would double the memory held."""
        columns = self._model.columns
        return (columns.block(*piece) for piece in batch.pieces(values, columns.variables))

    def _require_estimates(self) -> None:
        if not self._model.fitted[0]:
            raise InputError(f"The fit has no estimates ({self.status}). {self.reason}")


def fit_t(
    values: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    transform: Transforms = "none",
    bounds: Mapping[str, Sequence[float]] | None = None,
    imputation: ArrayLike | None = None,
    draws: Draws = "matched",
    df: float | Literal["estimate"] = "estimate",
    method: Method = "auto",
    tolerance: float | None = None,
    max_iterations: int | None = None,
    burn_in: int | None = None,
    iterations: int | None = None,
    samples: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    trace: bool = False,
) -> TFit:
    """Fit a multivariate t to `values` (rows, variables), where NaN marks a gap.

    `names` are by default a data frame's columns, else "0", "1" and so on. `transform` is "log",
    "log1p" or "none": one for all, one for each, or some by name. `df` is "estimate", a number, or
    `inf` for the normal model. `bounds` gives some variables' least and greatest possible values,
    by name. `imputation` (rows,) numbers stacked linkages. `draws` is "matched" or "model".
    Look at the result's `status` before you use it.
    """
    options = Options(
        df=df,
        method=method,
        tolerance=tolerance,
        max_iterations=max_iterations,
        burn_in=burn_in,
        iterations=iterations,
        samples=samples,
        confidence=confidence,
        seed=seed,
        trace=trace,
        draws=draws,
    )
    matrix = as_matrix(values if names is None else _by_name(values, names))
    if names is None:
        names = [str(name) for name in getattr(values, "columns", range(matrix.shape[1]))]
    table = NumericTable.of(matrix, Variables.of(names, transform, bounds), imputation)
    batch = _one_batch(matrix)
    fit = fit_batch(table, batch, options, _KEYS)
    outcome = fit.outcome
    location, scatter, fitted_df = unpack(fit.estimates.estimate)
    return TFit(
        status=Status(outcome.status[0]),
        reason=outcome.reason[0],
        names=table.variables.names,
        location=location[0],
        scatter=scatter[0],
        df=float(fitted_df[0]),
        loglik=float(outcome.loglik[0]),
        n=round(outcome.n[0]),
        n_complete=round(outcome.n_complete[0]),
        iterations=int(outcome.iterations[0]),
        estimates=fit.estimates[0],
        trace=fit.trace,
        _batch=batch,
        _model=fit.model,
        _options=options,
    )


def _one_batch(values: Floats) -> Batch:
    return next(batches(values, np.zeros(len(values), dtype=np.int64), 1))


def _by_name(table: Any, names: Sequence[str]) -> Any:
    """A data frame's columns in the order of `names`. A plain array is taken as it stands."""
    if not hasattr(table, "columns"):
        return table
    columns = {str(column): column for column in table.columns}
    if absent := [name for name in names if name not in columns]:
        raise InputError(f"The data frame has no column {absent[0]!r}. Add it, as NaN if unknown.")
    return table[[columns[name] for name in names]]
