"""What a run makes of the groups whose fit is flagged."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from emfit.results import Status

from ..errors import DataError, plural, redacted
from ..models.part import Tables
from ..outputs.partition import assignments

_MOST_NAMED = 10


def with_redacted_reasons(tables: Tables) -> Tables:
    """A fit's reason is a message too: summaries, errors and the page repeat it."""
    fit = tables["fit"].frame
    reasons = {each: redacted(each) for each in fit["reason"].dropna().unique()}
    if all(before == after for before, after in reasons.items()):
        return tables
    fit = fit.assign(reason=fit["reason"].astype(object).map(reasons).astype("category"))
    return {**tables, "fit": replace(tables["fit"], frame=fit)}


def refuse_failed_fit(tables: Tables, group_columns: Sequence[str], strict: bool) -> None:
    fit = tables["fit"].frame
    flagged = fit[~fit["status"].isin([Status.OK.value, Status.BOUNDARY.value])]
    if flagged.empty:
        return
    first = f"{flagged['status'].iloc[0]}: {flagged['reason'].iloc[0]}"
    # A margin or a statistic can be determined where no single cell is.
    answers = (tables[name].frame for name in ("estimates", "margins", "stats") if name in tables)
    if not any(frame["estimate"].notna().any() for frame in answers):
        which = "The fit is" if len(fit) == 1 else "The first group is"
        raise DataError(f"There are no estimates. {which} {first}")
    if strict:
        how_many = f"{len(flagged):,} of {plural(len(fit), 'group')}"
        named = _named(flagged, group_columns)
        raise DataError(f"--strict refuses {how_many}{named}. The first is {first}")


def _named(fit: pd.DataFrame, group_columns: Sequence[str]) -> str:
    """The first few groups of `fit`, as in " (county = Kent; county = York)"."""
    if not group_columns:
        return ""
    names = []
    for _, row in fit.head(_MOST_NAMED).astype(object).iterrows():
        is_overall = "overall" not in group_columns and row.get("overall")
        values = {name: row[name] if pd.notna(row[name]) else None for name in group_columns}
        known = {name: value for name, value in values.items() if value is not None}
        names.append(f"overall {assignments(known)}".strip() if is_overall else assignments(values))
    more = f"; and {len(fit) - len(names):,} more" if len(fit) > len(names) else ""
    return f" ({'; '.join(names)}{more})"
