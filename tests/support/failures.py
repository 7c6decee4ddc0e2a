"""Making runs fail, die and race."""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa

from emfit.etl.errors import RetryError

# The last statement that writes before the commit, whatever the ledger's copy is called.
LAST_WRITE = r"(?s)^UPDATE.*started_at\W* <"


class Saboteur:
    """In each run, fails after the first step that it has not yet failed after."""

    def __init__(self, monkeypatch, backend):
        self.tried = set()
        self.armed = False
        self._after(monkeypatch, sa.Connection, "commit", lambda *_: "COMMIT")
        self._after(monkeypatch, backend, "insert", lambda _, __, table, ___: f"BULK {table.name}")
        self._after(monkeypatch, sa.Connection, "exec_driver_sql", lambda _, sql, *__: sql)
        self._after(monkeypatch, sa.Connection, "execute", lambda c, sql, *_: str(sql.compile(c)))

    def _after(self, monkeypatch, owner, method, name):
        real = getattr(owner, method)

        def call(*arguments, **options):
            result = real(*arguments, **options)
            if self.armed:
                self._step(name(*arguments))
            return result

        monkeypatch.setattr(owner, method, call)

    def _step(self, name):
        name = name.replace(self._database, "")
        if name.startswith("COMMENT"):  # there is one for every column, and they are all alike
            name, self._seen["COMMENT"] = "COMMENT", 0
        self._seen[name] += 1
        if (step := (name, self._seen[name])) not in self.tried:
            self.tried.add(step)
            self.armed = False
            raise RetryError("injected")

    def arm(self, warehouse):
        self._database, self._seen, self.armed = warehouse.name, Counter(), True

    def run(self, warehouse):
        """The report, or None once a run has no step left to fail after."""
        self.arm(warehouse)
        report = warehouse.attempt(rebuild=True)
        exhausted, self.armed = self.armed, False
        return None if exhausted else report


@contextmanager
def child(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *arguments], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def running(warehouse, *arguments):
    return child(Path(__file__).with_name("child.py"), warehouse.path, *arguments)


def race(warehouse, params=([], [], [])):
    """The exit codes of processes that start together, each with its NAME=VALUE arguments."""
    with ExitStack() as stack:
        processes = [stack.enter_context(running(warehouse, *each)) for each in params]
        for process in processes:
            assert process.stdout.readline() == "ready\n"
        for process in processes:
            print(file=process.stdin, flush=True)
        return [process.wait() for process in processes]
