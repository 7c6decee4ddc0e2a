"""`NAME_probabilities`: each pattern's chance of each cell, and the join to the records."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Floats, Ints
from emfit.effects.bins import MISSING_BAND, band_edges, fineness_of

from ...database.portable import ONE
from ...outputs import frames
from ...outputs.declaration import Output, Role
from ..joining import PROBABILITY, Joining, Key, completed_records, seen_columns, undivided
from ..part import Part, Tables
from .completed import CompletedTable
from .query import numbers_of, open_source
from .settings import TableAnalysis


def _prefixes(settings: TableAnalysis) -> dict[str, str]:
    """How the columns of each number's band begin."""
    return {
        name: "outcome" if name == settings.outcome else name for name in settings.number_columns
    }


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if not settings.probabilities:
        return
    columns = seen_columns(dict.fromkeys([*settings.by, *settings.categories]))
    for name, prefix in _prefixes(settings).items():
        columns += [
            Role.KEY.column(
                f"{prefix}_band", f"The number of the band of {name}. NULL is unknown."
            ),
            Role.DIAGNOSTIC.column(
                f"{prefix}_fineness", "The number of bands that span a factor of 1.1."
            ),
            Role.RECORD.column(f"{prefix}_from", "The lowest value of the band."),
            Role.RECORD.column(f"{prefix}_to", "Its highest value."),
        ]
    columns += [
        *settings.cell_keys("The level of {name}. NULL if the pattern is excluded."),
        Role.ESTIMATE.column(PROBABILITY, "The chance that such a record is in this cell."),
    ]
    description = "One row for each pattern, as the source spells it, and each cell that it allows."
    yield Output("probabilities", description, columns, reported=False)


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    raw = completed.observed.raw
    keys = [raw.group, *raw.bands.values()]
    kept = raw.spelt.distinct(np.flatnonzero(raw.kept), *keys)
    row, cell, chance = _chances(settings, completed, (raw.kept.cumsum() - 1)[kept])
    # The join tells an excluded record from one that is newer than the run.
    excluded = raw.spelt.distinct(np.flatnonzero(raw.excluded), *keys)
    entry, padding = np.append(kept[row], excluded), ((0, 0), (0, len(excluded)))
    columns = raw.spelt.columns(entry)
    for name, prefix in _prefixes(settings).items():
        band = raw.bands[name][entry]
        columns[f"{prefix}_band"] = pd.arrays.IntegerArray(band, band == MISSING_BAND)
        columns[f"{prefix}_fineness"] = np.full(len(entry), fineness_of(raw.bands[name]))
        columns[f"{prefix}_from"], columns[f"{prefix}_to"] = band_edges(band)
    columns |= completed.keys(np.pad(completed.cells()[:, cell], padding, constant_values=-1))
    columns[PROBABILITY] = np.pad(chance, padding[1])
    table = frames.table(completed.groups, raw.group[entry], columns, raw.spelt.types)
    return {"probabilities": table}


def _chances(
    settings: TableAnalysis, completed: CompletedTable, entries: Ints
) -> tuple[Ints, Ints, Floats]:
    """For some `entries` of the counts: each one's position, cell that it allows, and chance."""
    observed, counts = completed.observed, completed.observed.counts
    allowed = np.full(len(entries), float(np.prod(completed.shape)))
    for name, coding in observed.columns.implied.items():
        if name in completed.levels:
            allowed *= coding.covers.mean(1)[coding.code[entries]]
    frames.refuse_long_table(allowed.sum(), "The probabilities", "Use fewer variables or groups.")

    group, pattern = counts.group[entries], counts.pattern[entries]
    row, cell, chance = completed.fits.fitted.cell_probabilities(entries)
    weighed = pd.MultiIndex.from_arrays([counts.group, counts.pattern])[counts.weight > 0]
    counted = pd.MultiIndex.from_arrays([group, pattern]).isin(weighed)[row]
    lacking = undivided(group[row], chance, counted)
    instead = np.full(len(row), np.nan)
    if (together := completed.fits.together) and together.borrows and lacking.any():
        # As the overall rows divide such a group's records.
        instead = together.pooled.cell_probabilities(entries)[2]
        instead[undivided(group[row], instead, counted)] = np.nan
    return row, cell, np.where(lacking, instead, chance)


def _join(settings: TableAnalysis, joining: Joining) -> sa.Select[Any]:
    source = open_source(settings, joining.reader)
    keys = joining.keys(source, [*settings.by, *settings.categories])
    names = [*settings.by, *settings.table_variables, PROBABILITY]
    records = source.relation
    if prefixes := _prefixes(settings):
        stored = joining.stored["probabilities"]
        finest = (
            sa.func.max(stored.selected_columns[f"{prefix}_fineness"]).label(f"fineness_{at}")
            for at, prefix in enumerate(prefixes.values())
        )
        bands = stored.with_only_columns(*finest).subquery("bands")
        records = records.outerjoin(bands, ONE == ONE)
        for number, fineness in zip(numbers_of(settings), bands.c, strict=True):
            band = number.band(source, fineness)
            keys[f"{prefixes[number.book.name]}_band"] = Key(band, sa.BigInteger())
    joined, found = joining.look_up(records, "probabilities", keys, names)
    query = completed_records(
        source, settings.by, settings.table_variables, found, settings.subsample_weight
    )
    if any(book.codes.exclude for book in settings.category_books()):
        *_, level, probability = found
        query = query.where(sa.or_(level.is_not(None), probability.is_(None)))
    return query.select_from(joined)


PROBABILITIES = Part(outputs=_outputs, tables=_tables, join=_join)
