"""The SELECT that joins an analysis's records to its published probabilities."""

from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from ..database.address import Address, target_address
from ..database.backends.statements import no_rows
from ..errors import JobError
from ..job.job_file import Job
from ..job.linking import link_read_by
from ..job.parameters import with_paths
from ..job.runs import runs_of
from ..models.base import Analysis
from ..models.joining import Joining
from ..outputs.partition import Values, identity, titled, verbatim
from ..sources.reader import Reader, open_reader
from .ledger import owner_of
from .partitions import matching, rows_of, stored_partitions
from .published import read_results
from .registry import Registry
from .store import open_store


def join_sql(job: Job, name: str) -> str:
    """For the job's parameters, which pick the partition. The target has accepted it."""
    job = job.only([name])
    if list(job.analyses) != [name]:
        raise JobError("--join takes the name of one analysis, and not a pattern.")
    if link := link_read_by(job.analyses[name]):
        raise JobError(
            f"{name} reads the link {link}, whose result is in no table that a SELECT could join."
        )
    params = runs_of(job)[0].params
    analysis = with_paths(job.analyses[name], params)
    if "probabilities" not in analysis.outputs:
        has_key = "probabilities" in type(analysis).model_fields
        raise JobError(
            f"{name} has no probabilities. Add probabilities = true to it, and run it."
            if has_key
            else f"{name} has no categories, and so no probabilities. Join {name}_completed to "
            "the source by its id."
        )
    partition = {key: params[key] for key in analysis.partition}
    _refuse_stale(job, name, partition)
    target = target_address(job.database, job.folder)
    stored = _stored(job, name, target, partition)
    roles = replace(analysis.roles(), whole=True, check_totals=False)
    specs = analysis.sources()
    with open_reader(job.database, job.folder, {**job.params, **params}, specs, roles) as reader:
        _refuse_apart(name, reader.address, target)
        sql = reader.render(join_query(analysis, reader, stored))
    with open_store(target) as store, store.translated(f"The join of {name}"):
        query = sa.text(sql.replace(":", r"\:"))
        if store.backend.nests_with or not sql.startswith("WITH"):
            store.connection.execute(no_rows(query.columns().subquery("joined"))).close()
    return sql


def join_query(
    analysis: Analysis, reader: Reader, stored: dict[str, sa.Select[Any]]
) -> sa.Select[Any]:
    (join,) = (part.join for part in analysis.parts() if part.join)
    return join(analysis, Joining(reader, stored, analysis.match_case))


def _stored(job: Job, name: str, target: Address, partition: Values) -> dict[str, sa.Select[Any]]:
    """The partition's rows of each result table."""
    with open_store(target) as store:
        registry, stored = Registry(store, owner_of(job)), {}
        match_case = job.analyses[name].match_case
        partitions = stored_partitions(registry, name, list(partition))
        written = matching(partitions, partition, match_case)
        for entry in registry.live(name):
            table: Any = store.table(entry.table_name, entry.shape).alias("stored")
            stored[entry.suffix] = sa.select(table)
            if partition:
                rows = rows_of(store, table, entry, partition, match_case, written)
                stored[entry.suffix] = sa.select(table).where(rows)
        return stored


def _refuse_stale(job: Job, name: str, partition: Values) -> None:
    standings = read_results(job, ())[name].partitions
    key = partial(identity, match_case=job.analyses[name].match_case)
    own = next((each for each in standings if key(each.values) == key(partition)), None)
    if not (own and own.run):
        raise JobError(f"{titled(name, partition)} has no results yet. Use `emfit run` first.")
    ran_with = {key: own.params.get(key, value) for key, value in job.params_of(name).items()}
    if not own.is_current or verbatim(ran_with | dict(partition)) != verbatim(job.params_of(name)):
        raise JobError(f"The join would not match the results. {own.notices[-1]}")


def _refuse_apart(name: str, source: Address, target: Address) -> None:
    def place(address: Address) -> object:
        url = address.url
        socket = [url.query.get(key) for key in ("host", "port", "unix_socket")]
        return address.file or (url.host, url.port, url.database, socket)

    if source.is_embedded and source.file is None:
        if target.url.get_backend_name() != "duckdb":
            raise JobError(
                f"{name} reads data files, which a query in {target.label} cannot. Load them there "
                "with `emfit load`, and name the tables as the sources."
            )
    elif place(source) != place(target):
        raise JobError(
            f"The records of {name} are in {source.label} and its results in {target.label}, so "
            "no SELECT can reach both. Publish to the source's database, under a target_schema if "
            "you like, or copy the records to the target."
        )
