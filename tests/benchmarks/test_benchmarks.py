import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stopwatch needs POSIX")


@pytest.mark.slow
def test_every_case_agrees_with_its_baseline_on_small_data():
    command = [sys.executable, "-m", "benchmarks", "--quick"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("|")]
    assert {line.count("|") for line in lines} == {9}
    for work in ("Tiny", "DuckDB", "PostgreSQL", "Diary", "hard", "refused", "t model"):
        assert any(work in line for line in lines)
