"""The job file, and jobs of one analysis that have none."""

from .job_file import load_job

__all__ = ["load_job"]
