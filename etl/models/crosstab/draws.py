"""`NAME_draws`: imputed copies of the records."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from emfit.streams import stream

from ...outputs import frames
from ...outputs.blocks import counted
from ...outputs.declaration import Output, Role
from ...outputs.standard import DRAW
from ..part import Part, Tables
from ..results import Results
from ..table.completed import CompletedTable
from .settings import CrosstabSettings


def _outputs(settings: CrosstabSettings) -> Iterator[Output]:
    if settings.copies:
        columns = [
            DRAW,
            *Role.KEY.columns(settings.linkage_columns, "The linkage."),
            *Role.ROW_ID.columns(settings.record_columns, "The record's {name}."),
            *Role.RECORD.columns(settings.variables, "{name} as it was seen, or else as drawn."),
        ]
        description = "The imputed copies, with one row for each copy and source row."
        yield Output("draws", description, columns, reported=False)


def _tables(settings: CrosstabSettings, completed: CompletedTable) -> Tables:
    observed = completed.observed
    # By group, id and linkage, so that draws do not depend on the source's order.
    ids = [pd.factorize(column, sort=True)[0] for _, column in observed.ids.items()]
    order = np.lexsort([observed.linkage, *reversed(ids), observed.counts.group])
    keys = observed.groups.stream_keys()
    copies = completed.fits.fitted.draw_copies(
        order, settings.copies, lambda group: stream(settings.seed, keys[group])
    )
    # The cell is -1 where a record could not be completed.
    entry, cell = np.tile(order, settings.copies), copies.reshape(-1)
    drawn = np.unravel_index(np.maximum(cell, 0), completed.shape)
    levels = [
        np.where(
            cell >= 0, level, np.where(coding.code < len(coding.levels), coding.code, -1)[entry]
        )
        for coding, level in zip(observed.codings.values(), drawn, strict=True)
    ]
    columns = {
        "draw": np.arange(1, settings.copies + 1).repeat(len(order)),
        **observed.linkages.columns(observed.linkage[entry]),
        **{str(name): column.array.take(entry) for name, column in observed.ids.items()},
        **completed.keys(levels),
    }
    types = {**observed.linkages.types, **observed.id_types}
    return {"draws": frames.table(completed.groups, observed.counts.group[entry], columns, types)}


def _methods(results: Results[CrosstabSettings]) -> Iterator[str]:
    yield f"Multiple imputation gave {counted(results.settings.copies, 'completed data set')}."


DRAWS = Part(outputs=_outputs, tables=_tables, methods=_methods)
