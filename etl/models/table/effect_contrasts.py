"""The effects in `NAME_contrasts`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from emfit.effects.estimating import estimates_of
from emfit.effects.measures import Logged, Ratio

from ...outputs.declaration import Basis, Column
from ..comparing.contrasts import contrasts_part
from ..fits import Estimated
from ..part import Part
from .completed import CompletedTable
from .effects import effect_basis, key_columns, keys_of
from .settings import TableAnalysis

# A variable may well be called outcome or level, and has a column of its own there.
_RENAMED = {name: f"effect_{name}" for name in ("outcome", "exposure", "level", "baseline")}


def _keys(settings: TableAnalysis) -> list[Column]:
    own = [
        replace(
            each,
            name=_RENAMED.get(each.name, each.name),
            description=f"For an effect: {each.description[0].lower()}{each.description[1:]}",
        )
        for each in (key_columns(settings) if settings.effects else ())
    ]
    return [*settings.cell_keys("The level of {name}, where it applies."), *own]


def _basis(settings: TableAnalysis, row: Mapping[str, Any]) -> Basis | None:
    if not settings.effects or row[_RENAMED["outcome"]] is None:
        return None
    own = {each.name: row[_RENAMED.get(each.name, each.name)] for each in key_columns(settings)}
    return effect_basis(settings, {**own, "measure": row["quantity"]})


def _compared(settings: TableAnalysis, completed: CompletedTable) -> Iterator[Estimated]:
    if not settings.effects:
        return
    effects = completed.effects
    keys, fits = dict(keys_of(settings, completed)), completed.fits.of_fit(effects.fitted)
    names = keys.pop("measure")
    for reported, columns in effects.asked:
        measure = reported.measure
        yield Estimated(
            names[columns[0]],
            measure.quantity,
            effects.estimates[:, columns],
            {_RENAMED.get(name, name): each[columns] for name, each in keys.items()},
            fits=fits,
            estimate_in=partial(estimates_of, reported=reported),
            logged=Logged(measure) if isinstance(measure, Ratio) else None,
        )


_OF_SHARES: Part[TableAnalysis, CompletedTable] = contrasts_part(_keys, _basis)
CONTRASTS = replace(_OF_SHARES, compared=_compared)
