"""What goes wrong on Windows alone, as far as another system can show it."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
import typer.core

from emfit.etl.cli import _main
from emfit.etl.database.backends.sqlite import file_uri
from emfit.etl.errors import JobError
from emfit.etl.sources.files.file_source import setting
from emfit.etl.system import as_typed, staged_files
from support.warehouse import HELMET, on


def test_a_quoted_pattern_reaches_emfit_whole(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        Path(f"{name}.csv").write_text("police,ems\n" + "Y,Y\nY,N\nN,Y\nN,N\n" * 30)
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["emfit", "crosstab", "*.csv", "police", "ems"])
    with pytest.raises(SystemExit) as stop:
        _main(None)
    assert not stop.value.code
    assert "240" in capsys.readouterr().out


def test_sqlite_opens_a_file_on_a_share(tmp_path):
    # Here, //tmp/x is /tmp/x: the first two folders play the server and the share.
    on_share = PureWindowsPath(f"/{tmp_path}/a b#.sqlite")
    with pytest.raises(sqlite3.OperationalError, match="authority"):
        sqlite3.connect(on_share.as_uri(), uri=True)
    with closing(sqlite3.connect(file_uri(on_share), uri=True)) as connection:
        connection.execute("CREATE TABLE t (n)")
    assert (tmp_path / "a b#.sqlite").is_file()
    assert file_uri(PureWindowsPath(r"C:\data\x.db")) == "file:///C:/data/x.db"


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\data\job.toml", r"C:\data\job.toml"),
        (r"My Data\job.toml", r'"My Data\job.toml"'),
        ("My Data\\", r'"My Data\\"'),
        ("R&D", '"R&D"'),
        (";", '";"'),
        ('codes.x.unknown=["U"]', '"codes.x.unknown=[""U""]"'),
        ("", '""'),
    ],
)
def test_a_suggested_command_has_double_quotes(word, typed, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_typed("emfit", word) == f"emfit {typed}"
    assert '--sheet "All riders"' in setting("sheet", "All riders")


@on("sqlite")
def test_files_are_drafted_in_a_folder_that_is_not_private(warehouse, monkeypatch):
    # On Windows, the mode 0o700 sets rights that a file keeps when it is moved out.
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    warehouse.with_riders().write(HELMET, target_url="new.duckdb").run()
    with staged_files(warehouse.folder) as draft:
        (draft / "out.csv").touch()
    assert len(modes) >= 2 and set(modes) == {0o777}
    assert not list(warehouse.folder.glob(".emfit-*"))


def test_a_folder_that_takes_no_files_is_tried_once(tmp_path, monkeypatch):
    tried = []

    def refuse(path, mode):
        tried.append(Path(path))
        assert len(tried) < 10
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr("tempfile._os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    with pytest.raises(JobError, match="Access is denied"), staged_files(tmp_path):
        pass
    assert sum(path.parent == tmp_path for path in tried) == 1
