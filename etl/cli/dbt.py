"""`emfit dbt`."""

from .option_groups import with_groups
from .options import JobOptions


@with_groups
def dbt(job: JobOptions) -> None:
    """Print a dbt sources file for a job's result tables.

    Example: emfit dbt job.toml
    """
    from ..publish.dbt import sources_file

    print(*sources_file(job.load()), sep="\n")


COMMANDS = [dbt]
