"""Keeping a run in step with the partitions that are stored: one spelling, and no sudden loss."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from ..errors import DataError, JobError, RetryError, listed, plural
from ..outputs.partition import Values, assignments, identity, verbatim
from ..outputs.result_table import ResultTable
from ..values.categories import Spellings, categorise, fold
from .attempt import Attempt
from .format import LEDGER
from .partitions import Stored, params_of, ran_as, rows_of, stored_partitions
from .registry import Registry


def stored_results(registry: Registry, attempt: Attempt) -> list[Stored]:
    """The partitions of the attempt's analysis. Refuses it if they are another job's."""
    registry.refuse_rival(attempt.analysis, attempt.settings_hash)
    return stored_partitions(registry, attempt.analysis, list(attempt.partition))


def look(registry: Registry, attempt: Attempt) -> None:
    """Note in `attempt` what is stored before it reads its input."""
    stored = stored_results(registry, attempt)
    attempt.replaces = attempt.own(stored)
    labels = dict(attempt.partition)
    for name, value in attempt.partition.items():
        own = identity({name: value}, attempt.match_case)
        for label in (each.values[name] for each in stored):
            is_plain = {type(label), type(value)} <= {str, int}
            if is_plain and identity({name: label}, attempt.match_case) == own:
                labels[name] = label
    attempt.labels = labels
    if attempt.partition and stored:
        attempt.spellings = _stored_spellings(registry, attempt)


def _stored_spellings(registry: Registry, attempt: Attempt) -> Spellings:
    """Where the partitions disagree, the spelling that most of them have."""
    store, found = registry.store, list[Sequence[object]]()
    for entry in registry.live(attempt.analysis):
        if entry.suffix not in ("fit", "levels") or not registry.is_intact(entry):
            continue
        table = store.table(entry.table_name, entry.shape)
        runs = sa.func.count(table.c.run_id.distinct())
        if entry.suffix == "levels":
            keys = (table.c.variable, table.c.level)
            found += store.connection.execute(sa.select(*keys, runs).group_by(*keys)).all()
            continue
        for name in attempt.group_columns:
            if entry.shape.get(name) == "text":
                query = sa.select(table.c[name], runs).group_by(table.c[name])
                found += [(name, *row) for row in store.connection.execute(query)]
    spellings = {}
    for column, rows in pd.DataFrame(found, columns=["name", "value", "runs"]).groupby("name"):
        common = categorise("", rows["value"], rows["runs"].to_numpy(float), attempt.match_case)
        spellings[str(column)] = {fold(each, attempt.match_case): each for each in common.values}
    return spellings


def refuse_respelling(
    registry: Registry, attempt: Attempt, tables: Mapping[str, ResultTable]
) -> None:
    """Two partitions that run at once may each bring a new value, in a spelling of its own."""
    fit = tables["fit"].frame
    own = [(name, value) for name in attempt.group_columns for value in fit[name].unique()]
    if "levels" in tables:
        own += tables["levels"].frame[["variable", "level"]].itertuples(index=False)
    new = [
        (name, value)
        for name, value in own
        if isinstance(value, str)
        and fold(value, attempt.match_case) not in attempt.spellings.get(name, {})
    ]
    stored = _stored_spellings(registry, attempt) if new else {}
    for name, value in new:
        if stored.get(name, {}).get(fold(value, attempt.match_case), value) != value:
            raise RetryError(
                "An overlapping run published first, with another spelling of a value of "
                f"{name!r}. Run again to use that spelling."
            )


def refuse_replacing(
    registry: Registry, attempt: Attempt, current: Sequence[Stored], fit: pd.DataFrame
) -> None:
    """Refuse to put other records, or far fewer, in the place of the `current` results."""
    if not current:
        return
    runs = registry.store.own_rows(LEDGER, run_id=sorted(each.run_id for each in current))
    spelt = {run["run_id"]: ran_as(run, attempt.partition, attempt.match_case) for run in runs}
    own = verbatim(attempt.partition)
    # Two spellings of a parameter are known to select the same rows only if they once did.
    inputs = {attempt.read.get("input_hash")}
    inputs |= {run["input_hash"] for run in runs if verbatim(spelt[run["run_id"]]) == own}
    for run in runs:
        if run["input_hash"] not in inputs:
            theirs = spelt[run["run_id"]]
            raise JobError(
                f"{listed(attempt.partition.values())} would replace the partition that ran as "
                f"{listed(theirs.values())}, but selects other rows. Write it as before. To "
                f"replace that one, first drop {assignments(theirs)} with `emfit drop`. To keep "
                "apart values that differ in letter case, set match_case = true.",
                {"match_case": True},
            )
    if runs and attempt.max_drop < 1:
        _refuse_loss(registry, attempt, max(runs, key=lambda run: run["run_id"]), fit)


def _refuse_loss(
    registry: Registry, attempt: Attempt, last: Mapping[str, Any], fit: pd.DataFrame
) -> None:
    def others(params: Values) -> object:
        return verbatim({name: params[name] for name in params if name not in attempt.partition})

    same_job = last["settings_hash"] == attempt.settings_hash
    if not (same_job and others(params_of(last)) == others(attempt.params)):
        return
    # A diary loses rows while its respondents stay. Counted rows stay while their records go.
    sizes = {"row": (last["rows_used"], attempt.read["rows_used"])}
    for entry in registry.live(attempt.analysis):
        if entry.suffix == "fit":
            table = registry.store.table(entry.table_name, entry.shape)
            rows = rows_of(registry.store, table, entry, attempt.partition, attempt.match_case, [])
            query = sa.select(table).where(rows, table.c.run_id == last["run_id"])
            stored = registry.store.backend.fetch(registry.store.connection, query)
            sizes["record"] = (_records(stored, attempt), _records(fit, attempt))
    for noun, (before, now) in sizes.items():
        if now < before * (1 - attempt.max_drop):
            raise DataError(
                f"This partition had {plural(before, noun)} and now has {now:,.0f}, a loss of more "
                f"than max_drop = {attempt.max_drop:g}. Its results stay. Check that the source is "
                "fully loaded. If the loss is right, run once with --accept-drop."
            )


def _records(fit: pd.DataFrame, attempt: Attempt) -> float:
    """Without the rows for all groups together."""
    if "overall" in fit and "overall" not in attempt.group_columns:
        fit = fit[~fit["overall"].astype("boolean").fillna(False)]
    return float(fit["n"].sum())
