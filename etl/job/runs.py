"""The runs that a job makes, in order, and the links' results that pass between them."""

from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import datetime
from itertools import product
from typing import NamedTuple

from ..errors import JobError
from ..outputs.partition import Values, spelled
from ..sources.linked import Linked
from .job_file import Job
from .linking import link_read_by
from .parameters import check_declared, overridden


class AnalysisRun(NamedTuple):
    name: str  # of the analysis
    params: Values  # those that it uses
    link: Hashable  # the key of the run whose result it reads, or None

    @property
    def key(self) -> Hashable:
        return self.name, *self.params.values()


def runs_of(job: Job) -> list[AnalysisRun]:
    """Each analysis, once for every combination of the job's `each` that it uses.

    A link runs before any analysis that reads it, even if `only` left it out.
    """
    job.refuse_unused(job.each)
    used = {each: job.params_of(each) for name in job.analyses for each in _with_links(job, name)}
    runs: dict[Hashable, AnalysisRun] = {}
    for combination in product(*job.each.values()):
        given = overridden(job.params, dict(zip(job.each, combination, strict=True)))
        keys: dict[str | None, Hashable] = {None: None}
        for name in used:
            link = keys[link_read_by(job.all_analyses[name])]
            run = AnalysisRun(name, {param: given[param] for param in used[name]}, link)
            runs[run.key], keys[name] = run, run.key
    for run in runs.values():
        _check_partition(job, run)
    return list(runs.values())


class LinkResults:
    """Each link's result, kept until the last of `runs` that reads it."""

    def __init__(self, runs: Iterable[AnalysisRun]) -> None:
        self._readers = Counter(run.link for run in runs)
        self._results: dict[Hashable, Linked | None] = {}

    def keep(self, run: AnalysisRun, result: Linked | None) -> None:
        if self._readers[run.key]:
            self._results[run.key] = result

    def take(self, run: AnalysisRun) -> Linked | None:
        """What `run` reads, if its link did not fail."""
        self._readers[run.link] -= 1
        if self._readers[run.link]:
            return self._results.get(run.link)
        return self._results.pop(run.link, None)


def _with_links(job: Job, name: str) -> list[str]:
    link = link_read_by(job.all_analyses[name])
    return [*_with_links(job, link), name] if link else [name]


def _check_partition(job: Job, run: AnalysisRun) -> None:
    name, params, analysis = run.name, run.params, job.all_analyses[run.name]
    check_declared(analysis.partition, job.params)
    for param in analysis.partition:
        if param not in params:
            raise JobError(
                f"{name} is partitioned by {param!r}, which its sources do not use, so every "
                f"partition would hold the same results. Write :{param} in a source's SQL."
            )
        if isinstance(params[param], datetime) or not spelled(params[param]):
            raise JobError(
                f"The partition {param!r} needs a number, a date or text that is not blank."
            )
    for param in params.keys() - set(analysis.partition):
        if len(job.each.get(param, ())) > 1 and not analysis.history:
            raise JobError(
                f"Each value of {param} would replace the results of {name} for the one "
                f'before. To keep them all, add partition = ["{param}"] to the analysis.'
            )
