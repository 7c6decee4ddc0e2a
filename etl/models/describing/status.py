"""Groups whose fit needs a second look."""

import math

import pandas as pd

from emfit.arrays import Bools
from emfit.results import Status

from ...errors import plural
from ...outputs.blocks import Note, count, in_words, percent
from ..base import Analysis
from ..results import WITHHELD_STATUS, Results

_WORST_FIRST = [
    Status.MISFIT,
    Status.NOT_CONVERGED,
    Status.UNIDENTIFIED,
    Status.EMPTY,
    Status.BOUNDARY,
    Status.OK,
]
HARMLESS = (Status.OK, Status.BOUNDARY)


def calls_for_action(fit: pd.DataFrame) -> Bools:
    return ~fit["status"].isin([*HARMLESS, WITHHELD_STATUS]).to_numpy()


def flagged(results: Results[Analysis]) -> list[Note]:
    """Each status's commonest reasons, with the groups that they apply to.

    Only in detail are they given for a status that calls for no action.
    """
    fit = results.tables["fit"]
    has_remark = (fit["status"] != Status.OK) | fit["reason"].notna()
    fit = results.in_order(fit[has_remark if results.detail else calls_for_action(fit)])
    if fit.empty:
        return []
    room = max(results.room.few_rows // (2 if results.detail else 4) // fit["status"].nunique(), 1)
    notes = []
    for status in _WORST_FIRST:
        groups = fit[fit["status"] == status]
        reasons = groups["reason"].astype(object).fillna("")
        commonest = reasons.value_counts().index[:room]
        warning = status not in HARMLESS
        for reason in commonest:
            same = groups[reasons == reason]
            names = results.names(same.head(results.room.few_rows // 4))
            if len(same) > len(names):
                names.append(f"{len(same) - len(names):,} more")
            which = f" ({results.heading(results.keys)}: {in_words(names)})" if results.keys else ""
            notes.append(Note(f"Status {status}{which}. {reason}".strip(), warning))
        if rest := (~reasons.isin(commonest)).sum():
            text = (
                f"Status {status} for {plural(rest, 'more group')}: see `reason` in the fit table."
            )
            notes.append(Note(text, warning))
    return notes


def in_groups(results: Results[Analysis]) -> str:
    """As in ", in 12 groups by county", or nothing where there are no groups."""
    if not results.keys:
        return ""
    by = in_words(map(results.label, results.keys))
    groups = plural(len(results.strata(results.fit)), "group")
    return f", in {groups} by {by}{unnamed_groups(results)}"


def unnamed_groups(results: Results[Analysis]) -> str:
    others = []
    if results.is_unknown(results.fit).any():
        others.append("those where that is unknown")
    if results.withheld is not None and results.withheld.groups_left_out:
        others.append("any too small to name")
    return f", besides {in_words(others)}" if others else ""


def completeness(results: Results[Analysis]) -> str:
    """As in ", 40 of them complete (80.0%)"."""
    if math.isnan(n := results.total("n_complete")):
        return ""
    return f", {count(n)} of them complete ({percent(n, results.total('n'))})"
