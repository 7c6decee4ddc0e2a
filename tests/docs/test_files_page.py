import re
import shlex
from pathlib import Path

import pytest

from support.jobs import emfit

pytestmark = pytest.mark.slow

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "guides/first-look.md").read_text("utf-8")
    blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    printed = ""
    for program, *arguments in map(shlex.split, "".join(blocks).splitlines()):
        if program == "cd":
            monkeypatch.chdir(arguments[0])
        else:
            finished = emfit(*arguments)
            assert finished.code == 0, finished.err
            printed += finished.out
    shown = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert shown
    assert all(" ".join(block.split()) in " ".join(printed.split()) for block in shown)
    assert "sensitivity" in Path("riders.html").read_text("utf-8").lower()
    assert all(Path(name).exists() for name in ("riders-results.xlsx", "completed.csv"))
