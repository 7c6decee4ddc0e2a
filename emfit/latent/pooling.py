"""When the fit to pooled groups cannot stand in for a group that has no fit of its own."""

import numpy as np

from ..arrays import Bools
from ..counts.coarsening import ratio
from ..counts.sums import Counts
from .model import Model

# A smaller group may lack a report by chance.
_LEAST_RECORDS = 30
_CLEAR_DIFFERENCE = 3  # standard errors


def stand_apart(model: Model, groups: Counts, unfitted: Bools, pooled: Counts) -> Bools:
    """(sets,), where `unfitted` groups lack a report, and differ from the rest in the others.

    That report's gaps then depend on the truth, so they are not at random in the `pooled` counts.
    """
    reports, patterns = len(model.reports), len(model.patterns)
    known = model.known[:, :reports]
    heard = np.column_stack([groups.by_group(groups.fitted * x[groups.pattern]) for x in known.T])
    large = unfitted & (groups.by_group(groups.fitted) >= _LEAST_RECORDS * groups.linkages)
    lacks = large[groups.group, None] & (heard == 0)[groups.group]
    lacks = np.any(lacks & (pooled.table(pooled.fitted, patterns) @ known > 0)[pooled.group], 1)
    n = np.stack([pooled.table(pooled.fitted * side, patterns) for side in (lacks, ~lacks)])
    said = n @ np.hstack([model.said(at) for at in range(reports)]) / pooled.linkages
    records = (n @ known)[..., model.report] / pooled.linkages
    share, (one, other) = ratio(said.sum(0), records.sum(0)), ratio(said, records)
    precision = ratio(records.prod(0), records.sum(0) * share * (1 - share))
    return np.any((one - other) ** 2 * precision > _CLEAR_DIFFERENCE**2, axis=1)
