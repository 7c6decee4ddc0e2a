"""A job's result tables as a sources file for dbt. It is made from the job alone."""

import json
import re
from collections.abc import Iterator

from ..database.address import target_address
from ..job.job_file import Job
from .descriptions import stored_outputs

_DEFAULT_SCHEMAS = {"duckdb": "main", "sqlite": "main", "postgresql": "public", "mssql": "dbo"}


def sources_file(job: Job) -> Iterator[str]:
    """The lines of YAML."""
    target = target_address(job.database, job.folder)
    schema = target.schema or _DEFAULT_SCHEMAS.get(target.url.get_backend_name())
    if schema is None and target.url.get_backend_name() in ("mysql", "mariadb"):
        schema = target.url.database
    name = re.sub(r"\W+", "_", job.name)
    yield from ("version: 2", "sources:", f"  - name: {_text(name)}")
    yield f"    description: {_text(job.title or f'The results of the emfit job {job.name}.')}"
    yield f"    schema: {_text(schema)}" if schema else '    schema: "{{ target.schema }}"'
    yield from ("    loader: emfit", "    quoting:", "      identifier: true", "    tables:")
    for analysis, settings in job.analyses.items():
        for suffix, output in stored_outputs(settings).items():
            title = f"{settings.title.rstrip('.')}. " if settings.title else ""
            yield f"      - name: {_text(f'{analysis}_{suffix}')}"
            yield f"        description: {_text(title + output.description)}"
            yield "        columns:"
            for column in output.columns:
                yield f"          - name: {_text(column.name)}"
                yield f"            description: {_text(column.description)}"
                yield "            quote: true"


def _text(text: str) -> str:
    """A JSON string is a YAML string. dbt would run braces in it as Jinja."""
    inert = re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
    quoted = json.dumps(inert, ensure_ascii=False)
    # Escapes keep the file ASCII. Unlike JSON's, YAML's are one for each character.
    return re.sub(r"[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", quoted)
