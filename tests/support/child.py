"""Runs a job in a process of its own.

child.py JOB                  prints a line, and waits for one before it starts
child.py JOB announce         prints a line as it sends each query
child.py JOB PATTERN SIGNAL   signals itself after the first statement that matches

Any parameters follow JOB, as NAME=VALUE.
"""

import os
import re
import signal
import sys

import sqlalchemy as sa

from emfit.etl.runner import run_job
from emfit.etl.sources.reader import Reader

path, *arguments = sys.argv[1:]
params = dict(each.split("=") for each in arguments if re.fullmatch(r"\w+=\w+", each))
trigger = arguments[len(params) :]


def strike(connection, cursor, statement, *_):
    if re.search(trigger[0], statement):
        trigger[0] = "never again"
        os.kill(os.getpid(), getattr(signal, trigger[1]))


def announcing(reader, query, fetch=Reader.fetch):
    print("reading", flush=True)
    return fetch(reader, query)


if not trigger:
    print("ready", flush=True)
    input()
elif trigger == ["announce"]:
    Reader.fetch = announcing
else:
    sa.event.listen(sa.Engine, "after_cursor_execute", strike)
sys.exit(run_job(path, params=params, rebuild=True, raise_errors=False).exit_code)
