"""The manual says what the program does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from emfit.etl.cli import app
from support.jobs import Project, emfit

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    inner = (leaves(each, (*words, name)) for name, each in command.commands.items())
    return {name: each for found in inner for name, each in found.items()}


COMMANDS = leaves(typer.main.get_command(app))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert emfit("demo", folder).code == 0
    return folder


@pytest.fixture
def demo(pristine, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(pristine, tmp_path / "demo"))
    project = Project(Path.cwd())
    project.database = Path("demo.duckdb")
    return project


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_command_and_option(name):
    sections = re.split(r"^## ", page("reference/commands.md"), flags=re.MULTILINE)
    section = next(text for text in sections if text.startswith(f"emfit {name}\n"))
    for title in re.findall(r"\[([\w -]+ options)\]", section):
        section += next(text for text in sections if text.lower().startswith(title.lower()))
    flags = {flag for each in COMMANDS[name].params for flag in each.opts if flag.startswith("--")}
    assert set(re.findall(r"^\| `(--[a-z-]+)", section, re.MULTILINE)) == flags


@pytest.mark.parametrize("name", COMMANDS)
def test_the_example_in_the_help_works(name, demo):
    (example,) = re.findall(r"Example: emfit (.*)", COMMANDS[name].help)
    assert example.startswith(name)
    finished = emfit(*shlex.split(example))
    assert finished.code == 0, finished.err


def test_the_python_examples_run(demo):
    examples = blocks("reference/python.md", "python")
    assert len(examples) == 3
    for code in examples:
        exec(code, {})


def as_table(frame):
    def cell(value):
        if isinstance(value, float):
            return f"{value:.{0 if abs(value) > 999 or value.is_integer() else 3}f}"
        return str(value).replace("|", "\\|")

    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(object).fillna("").to_numpy()]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def test_the_worked_examples_give_their_tables(demo):
    examples = list(
        zip(
            blocks("reference/examples.md", "toml"),
            blocks("reference/examples.md", "sql"),
            strict=True,
        )
    )
    assert len(examples) == 6
    for job, query in examples:
        assert emfit("run", demo.write(job).path, "--db", demo.database).code == 0
        assert as_table(demo.sql(query)) in page("reference/examples.md")


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", path.read_text(encoding="utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []
