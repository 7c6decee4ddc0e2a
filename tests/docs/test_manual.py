"""The manual says what the program does."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from emfit import __version__
from emfit.etl.demo import prepare_demo
from emfit.etl.models import parse_analysis
from emfit.sample_data.generate import SEED
from emfit.sample_data.unlinked import unlinked_files
from support.jobs import Project, emfit

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """The sample project's folder, before any run."""
    return prepare_demo(tmp_path_factory.mktemp("demo")).job.folder


@pytest.fixture(scope="module")
def after_a_run(pristine, tmp_path_factory):
    folder = shutil.copytree(pristine, tmp_path_factory.mktemp("run") / "demo")
    finished = emfit("demo", folder)
    assert finished.code == 0, finished.err
    return folder


@pytest.fixture
def demo(pristine, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(pristine, tmp_path / "demo"))
    project = Project(Path.cwd())
    project.database = Path("demo.duckdb")
    return project


@pytest.mark.parametrize(
    "example", blocks("reference/commands.md", "sh"), ids=lambda example: example.split()[1]
)
@pytest.mark.slow
def test_the_example_of_each_command_works(example, after_a_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_a_run, tmp_path / "demo"))
    finished = emfit(*shlex.split(example)[1:])
    assert finished.code == 0, finished.err


def test_the_readme_quotes_the_demo(demo):
    quoted = " ".join(re.findall(r"^> (.*)", page("../README.md"), re.MULTILINE))
    assert "charges" in quoted
    assert quoted in " ".join(emfit("run", "job.toml", "--only", "cost").out.split())


def test_the_readmes_commands_on_your_own_data_work(pristine, tmp_path, monkeypatch):
    shutil.copytree(pristine, tmp_path / "emfit-demo")
    monkeypatch.chdir(tmp_path)
    lines = "".join(blocks("../README.md", "sh")).splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("emfit ")]
    assert commands
    for arguments in commands:
        finished = emfit(*arguments)
        assert finished.code == 0, finished.err


def test_the_readme_links_every_page():
    pages = [path.relative_to(ROOT).as_posix() for path in PAGES if path.name != "README.md"]
    assert [name for name in pages if f"]({name})" not in page("../README.md")] == []


def test_the_guides_are_short():
    words = [len(page(path).split()) for path in (ROOT / "docs/guides").glob("*.md")]
    assert max(words) <= 900
    assert sum(words) < 5000


def test_the_changelog_starts_at_this_version():
    assert re.search(r"^## (.*)", page("../CHANGELOG.md"), re.MULTILINE)[1] == __version__


def test_the_python_examples_run(demo):
    examples = blocks("reference/python.md", "python")
    assert len(examples) == 3
    for code in examples:
        exec(code, {})


@pytest.mark.slow
def test_the_linking_guide_runs_on_the_samples_files(demo):
    *analyses, pairs = blocks("guides/linking.md", "toml")
    job, demo.database = "\n".join(analyses), Path("linked.duckdb")
    finished = emfit("run", demo.write(job).path, "--db", demo.database)
    assert finished.code == 0, finished.err
    for name in tomllib.loads(job)["analysis"]:
        assert demo.sql(f"SELECT status FROM {name}_fit")["status"].tolist() == ["ok"]
    true_links = unlinked_files(SEED, riders=3000, days=150, admitted=0.2).true_links
    for name, key in (("stays", "stay"), ("runs", "run")):
        share = demo.sql(f"FROM {name}_estimates WHERE statistic = 'share_linked'").iloc[0]
        assert share["ci_lower"] < true_links[key].notna().mean() < share["ci_upper"]
    link = tomllib.loads(analyses[0])["analysis"]["stays"]
    del link["block"], link["match"]
    assert parse_analysis(link | tomllib.loads(pairs), "stays").pairs.score == "match_weight"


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
    assert len(examples) == 5
    for job, query in examples:
        assert emfit("run", demo.write(job).path, "--db", demo.database).code == 0
        assert as_table(demo.sql(query)) in page("reference/examples.md")


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "path",
    [*PAGES, *sorted(ROOT.glob("tests/*/README.md")), *ROOT.glob("benchmarks/*.md")],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_links_lead_to_a_page_and_a_heading(path):
    def leads(name, anchor):
        target = path.parent / name if name else path
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(path))
    assert [link for link in links if not leads(*link)] == []
