"""The command that describes the job file to an editor."""

import json


def schema() -> None:
    """Print the job file's JSON Schema, with which an editor completes and checks keys.

    Example: emfit schema
    """
    from ..job.schema import job_schema

    print(json.dumps(job_schema(), indent=2))


COMMANDS = [schema]
