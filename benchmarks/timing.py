"""Clocks and memory gauges."""

import gc
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: Any = None
    peak: float | None = None  # resident bytes, of a command


def call(work: Callable[..., Any], *arguments: Any, **options: Any) -> Timing:
    start = time.perf_counter()
    answer = work(*arguments, **options)
    return Timing(time.perf_counter() - start, answer)


def command(*arguments: str | Path, exit_code: int = 0) -> Timing:
    """A whole process, from start to exit. The answer is its standard error."""
    # An installed package has its bytecode cached.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    stopwatch = (sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"))
    done = subprocess.run(
        [*stopwatch, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode or int(done.stdout.split()[2]) != exit_code:
        raise RuntimeError(f"{arguments} did not exit with {exit_code}:\n{done.stderr}")
    seconds, peak, _ = map(float, done.stdout.split())
    return Timing(seconds, done.stderr, peak)


def allocated(work: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The most bytes that Python and NumPy held for the call. Tracing is slow, so never timed."""
    work(*arguments, **options)  # so that imports and caches are not counted
    gc.collect()
    tracemalloc.start()
    try:
        work(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
