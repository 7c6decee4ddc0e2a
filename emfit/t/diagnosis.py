"""Statuses, and reasons that name the column at fault."""

from collections.abc import Iterable

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..results import Status
from . import tuning
from .blocks import Blocks
from .columns import Columns
from .model import TModel
from .options import Options
from .parameters import LEAST_DF, MOST_DF, Distribution, diagonal, layout, unpack
from .prediction import completed_rows
from .streams import Streams
from .variables import rows_text

# With 1 − R² below this, the information matrix is too near singular to invert in doubles.
_COLLINEAR = 1e-7
_SHRUNK = 1e-9
# A sample of this many rows shows well enough whether gaps lie beyond the donors.
_ENOUGH_ROWS = 5000
_SEVERITY = (Status.OK, Status.BOUNDARY, Status.UNIDENTIFIED, Status.NOT_CONVERGED, Status.EMPTY)


def singular(parameters: Floats) -> Bools:
    at = Distribution.at(parameters)
    return ~((at.unexplained > _COLLINEAR) & (diagonal(at.scatter).min(1) > _SHRUNK))


def without_thin_pairs(together: Floats) -> Floats:
    """Count as never seen together two variables that share a handful of their many rows.

    The likelihood lets those rows set the pair's correlation, with an error that is far too small.
    """
    counts = diagonal(together)
    fewer = np.minimum(counts[:, None], counts[:, :, None])
    thin = together < np.minimum(tuning.LEAST_TOGETHER, tuning.THIN_SHARE * fewer)
    return np.where(thin, 0, together)


def _beyond_donors(model: TModel, sample: Blocks) -> Bools:
    """(groups, p): where many gaps are predicted beyond all the donors, and not by chance."""
    at, linkages = model.distribution, model.columns.linkages
    step = sample.seen.shape[1] // (_ENOUGH_ROWS * linkages)
    blocks = sample.thinned(step).blocks if step > 1 else sample.blocks
    streams = Streams.of(0, [""], "predictions")
    completed = np.concatenate([completed_rows(block, at, streams) for block in blocks], axis=2)
    predictions = at.slopes @ completed
    known = np.concatenate([block.observed() for block in blocks], axis=2)
    gaps = np.concatenate([np.isnan(block.values) for block in blocks], axis=2)
    least = predictions.min(2, where=known, initial=np.inf, keepdims=True)
    most = predictions.max(2, where=known, initial=-np.inf, keepdims=True)
    beyond = (gaps & ((predictions < least - 1e-9) | (predictions > most + 1e-9))).sum(2)
    rows = (known | gaps).sum(2)
    # That so many rows in a run are all gaps, if gaps fall anywhere.
    chance = (gaps.sum(2) / rows) ** (beyond / linkages)
    return model.fitted[:, None] & (chance < tuning.FAR_CHANCE) & (beyond > tuning.FAR_SHARE * rows)


class Findings:
    """Collects what happened to each group of a batch. The gravest status stands."""

    def __init__(self, columns: Columns, together: Floats, options: Options) -> None:
        self.columns, self.together, self.options = columns, together, options
        self.paired = without_thin_pairs(together)
        self.status = np.full(len(together), Status.OK.value, dtype=object)
        self.reason = np.full(len(together), None, dtype=object)
        for group in np.flatnonzero(~self.paired.all((1, 2))).tolist():
            self._unusable_columns(group)
            self._unpaired_columns(group)

    def collapsed(self, groups: Ints, parameters: Floats) -> None:
        """`parameters` (groups, q) are where the scatter of each was found singular."""
        for group, scatter in zip(groups, unpack(parameters)[1], strict=True):
            self._add(group, Status.UNIDENTIFIED, self._collapse(group, scatter))

    def gave_up(self, groups: Ints) -> None:
        method = self.options.method
        for group in groups:
            sentence = f"The likelihood had not stopped rising. {self._thinnest(group)}"
            if method in ("auto", "em"):
                limit = int(self.options.setting("max_iterations"))
                remedy = ', or use method = "auto"' if method == "em" else ""
                sentence = f"No maximum within {limit:,} iterations. Raise max_iterations{remedy}."
                sentence += " There may be none, if few rows hold all the variables."
            self._add(group, Status.NOT_CONVERGED, sentence)

    def flat(self, groups: Ints) -> None:
        for group in groups:
            sentence = f"The likelihood has no single maximum. {self._thinnest(group)}"
            self._add(group, Status.UNIDENTIFIED, sentence)

    def unsettled(self, groups: Ints, offsets: Floats) -> None:
        """`offsets` (groups, q) are from the maximum to the chain's average, in standard errors."""
        pairs = layout(len(self.columns.variables.names))
        for group, offset in zip(groups, offsets, strict=True):
            worst = offset.argmax()
            pair = np.unique([pairs.first[worst], pairs.second[worst]])
            what = self._named(pair[pair > 0] - 1) or "df"
            fault = (
                f"its average for {what} is {offset[worst]:.2f} standard errors from the maximum"
                if np.isfinite(offset[worst])
                else "its scatter collapsed, as it can where rows are few"
            )
            remedy = 'Raise burn_in and iterations, or use method = "auto".'
            self._add(group, Status.NOT_CONVERGED, f"The chain has not settled: {fault}. {remedy}")

    def at_limit(self, groups: Ints, df: Floats) -> None:
        light = f"df reached its upper limit of {MOST_DF:,.0f}: the tails are those of a normal."
        heavy = (
            f"df reached its lower limit of {LEAST_DF}: the tails are extremely heavy. "
            "Look for errors in the data, or try a transform."
        )
        for group, value in zip(groups, df, strict=True):
            sentence = light if value == MOST_DF else heavy
            if value not in (LEAST_DF, MOST_DF) or not self.options.estimates_df:
                tied = self._named(np.flatnonzero(self.columns.tied[group] * self._usable(group)))
                sentence = (
                    f"df was held up at {value:.3g}, because many rows share one value of {tied}. "
                    "Heavier tails would take all the other rows for outliers."
                )
            self._add(group, Status.BOUNDARY, sentence)

    def extrapolated(self, model: TModel, sample: Blocks) -> None:
        """Where more gaps than chance would put there lie beyond their variable's donors."""
        beyond = _beyond_donors(model, sample)
        for group in np.flatnonzero(beyond.any(1)).tolist():
            # The model itself assumes a straight line, but values that pile up follow none.
            piled = self.columns.tied[group, beyond[group]].any()
            sentence = (
                f"Many rows that lack {self._named(np.flatnonzero(beyond[group]))} are unlike any "
                "that hold it. Their filled values follow a trend that the data cannot check."
            )
            self._add(group, Status.UNIDENTIFIED if piled else Status.BOUNDARY, sentence)

    def _unusable_columns(self, group: int) -> None:
        columns = self.columns
        count = np.ceil(columns.count[group] / columns.linkages)
        varies, usable = columns.varies[group], self._usable(group)
        if not count.any():
            self._add(
                group, Status.EMPTY, f"No value of {self._named(range(len(count)))} is known."
            )
            return
        few = ~usable & ~columns.confined[group] & (varies | (count == 1))
        faults = (
            (count == 0, "No value is known"),
            (~varies & (count > 1), "The value never varies"),
            (columns.confined[group], "The rows that hold some other variable show one value"),
            (few, f"Too few rows: at least {max(columns.needed[group], 3)} values are needed"),
        )
        for wrong, fault in faults:
            if wrong.any():
                sentence = f"{fault} for {self._named(np.flatnonzero(wrong))}, left out of the fit."
                self._add(group, Status.UNIDENTIFIED, sentence)
        if not usable.all():
            self._add(group, Status.UNIDENTIFIED, "Drop such a variable, or fit more rows.")

    def _unpaired_columns(self, group: int) -> None:
        usable = self._usable(group)
        pairs = np.argwhere(np.triu((self.paired[group] == 0) & usable & usable[:, None]))
        if len(pairs):
            more = f" (as with {len(pairs) - 1:,} other pairs)" if len(pairs) > 1 else ""
            rows = self.together[group][tuple(pairs[0])]
            seen = f"together in only {rows_text(rows)}" if rows else "never observed together"
            sentence = (
                f"{self._named(pairs[0])} are {seen}{more}, so the data cannot tell how they are "
                "related or fill one from the other. Fit them in separate analyses."
            )
            self._add(group, Status.UNIDENTIFIED, sentence)

    def _collapse(self, group: int, scatter: Floats) -> str:
        if not np.isfinite(scatter).all():
            return f"The scatter could not be computed. {self._thinnest(group)}"
        variances = np.diag(scatter)
        if variances.min() < 1e-6:
            remedy = "fix df at a larger value" if self.options.df != np.inf else "add rows"
            return (
                f"The scatter of {self._named(np.flatnonzero(variances < 1e-6))} shrinks to "
                "nothing: rows are too few, or too many share one value. Leave such a column out, "
                f"or {remedy}."
            )
        _, vectors = np.linalg.eigh(scatter / np.sqrt(np.outer(variances, variances)))
        involved = np.flatnonzero(np.abs(vectors[:, 0]) > 1e-3)
        rows = self.together[group][np.ix_(involved, involved)].min()
        if rows <= 2 * len(involved):
            return (
                f"Too few rows hold {self._named(involved)} together (at most {rows:.0f}), so they "
                "come out collinear. Use fewer variables or larger groups."
            )
        return (
            f"{self._named(involved)} are collinear: one follows almost exactly from the rest in "
            f"all or most of the rows that hold them (at most {rows:,.0f}). Leave one out."
        )

    def _thinnest(self, group: int) -> str:
        together = np.where(self.together[group] > 0, self.together[group], np.inf)
        pair = np.unique(np.unravel_index(together.argmin(), together.shape))
        return (
            f"The data are thinnest for {self._named(pair)}, with {rows_text(together.min())}. "
            "Use fewer variables or larger groups."
        )

    def _usable(self, group: int) -> Bools:
        return np.diag(self.together[group]) > 0

    def _named(self, variables: Iterable[int]) -> str:
        names = [repr(self.columns.variables.names[variable]) for variable in variables]
        if len(names) > 8:
            names[7:] = [f"{len(names) - 7} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def _add(self, group: int, status: Status, sentence: str) -> None:
        self.status[group] = max(Status(self.status[group]), status, key=_SEVERITY.index).value
        self.reason[group] = " ".join(filter(None, [self.reason[group], sentence]))
