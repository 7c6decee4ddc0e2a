"""docs/reference/commands.md is made from the commands' help. Run this file to remake it."""

import re
from collections import Counter
from pathlib import Path

import typer

from emfit.etl.cli import app
from emfit.etl.cli.option_groups import with_groups
from emfit.etl.cli.options import FileKeys, JobOptions, RunOptions
from emfit.etl.cli.study import StudyOptions
from emfit.etl.job.schema import job_schema

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/commands.md"
HEAD = """# Commands

Each example works in the folder that `emfit demo` writes.
`python tests/docs/test_commands_page.py` generates this page from `emfit COMMAND --help`.

- A `SOURCE` is a data file or, with `--db`, a table, a `.sql` file or a query. A command that fits
  one is a [one-shot command](files.md#one-shot-commands), and writes nothing unless you ask.
- An option listed *as a key* sets the [job key](keys.md) of that name.
- Write a list with commas and no spaces: `--by county,year`.
- `emfit --version` prints the version, and `emfit -v COMMAND` logs each step.
- `emfit --install-completion` sets up tab completion, and `--show-completion` prints its script.
"""
SAID_IN_HEAD = r" COLUMNS and CODES are[^.]*\.| Nothing is written unless you ask\."
FITTING = ("crosstab", "latent", "diary", "impute", "link")
KEYS = {key for table in job_schema()["$defs"].values() for key in table.get("properties", ())}
SHARED = {
    "job options": JobOptions,
    "run options": RunOptions,
    "file options": FileKeys,
    "study options": StudyOptions,
}


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {" ".join(words): command}
    inner = (leaves(each, (*words, name)) for name, each in command.commands.items())
    return {name: each for found in inner for name, each in found.items()}


COMMANDS = leaves(typer.main.get_command(app))


def row(parameter):
    if parameter.param_type_name == "argument":
        written = parameter.metavar.removesuffix("...") + "…" * (parameter.nargs != 1)
    else:
        written = " ".join(filter(None, [", ".join(parameter.opts), parameter.metavar]))
    meaning = parameter.help
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    elif parameter.show_default and str(parameter.default) not in ("None", "False"):
        meaning += f" Default: {parameter.default}."
    return "| " + " | ".join(text.replace("|", "\\|") for text in (f"`{written}`", meaning)) + " |"


def rows_of(command):
    return [line for line in map(row, command.params) if name_in(line) != "SOURCE"]


def group_rows(group):
    def command(options: group):
        pass

    alone = typer.Typer(add_completion=False)
    alone.command()(with_groups(command))
    return rows_of(typer.main.get_command(alone))


def shared_rows():
    shared = {heading: group_rows(group) for heading, group in SHARED.items()}
    grouped = {line for rows in shared.values() for line in rows}
    of_tables = [x for x in rows_of(COMMANDS["crosstab"]) if x in rows_of(COMMANDS["latent"])]
    of_tables = [x for x in of_tables if x not in grouped]
    of_counts = [x for x in of_tables if x in rows_of(COMMANDS["diary"])]
    of_tables = [x for x in of_tables if x not in of_counts]
    return {"table options": of_tables, "group and survey options": of_counts, **shared}


def name_in(line):
    return re.match(r"\| `([^ `]+)", line)[1]


def is_plain_key(line):
    """Whether it sets the job key of its name, with no syntax of its own to explain."""
    plain = re.match(r"\| `--([a-z-]+)( [A-Z]+| \S+\\\|\S+)?` ", line)
    special = plain and plain[2] in (" HOW", " CODES")
    return plain and not special and plain[1].replace("-", "_") in KEYS and "Required" not in line


def listed(words):
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def table(rows, sets_keys=False):
    keys = [line for line in rows if sets_keys and is_plain_key(line)]
    if rest := [line for line in rows if line not in keys]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rest])
    if keys:
        yield f"As keys: {', '.join(f'`{name_in(line)}`' for line in keys)}."


def link(heading):
    return f"[{heading.removesuffix(' options')}](#{heading.replace(' ', '-')})"


def section(name, own, takes, repeated):
    *about, example = (" ".join(each.split()) for each in COMMANDS[name].help.split("\n\n"))
    assert example.startswith(f"Example: emfit {name}")
    yield f"## emfit {name}"
    yield re.sub(SAID_IN_HEAD, "", " ".join(about))
    yield f"```sh\n{example.removeprefix('Example: ')}\n```"
    yield from table([line for line in own if line not in repeated], name in FITTING)
    more = [f"[`{name_in(line)}`](#other-shared-options)" for line in own if line in repeated]
    if takes:
        more.append(f"the {listed(map(link, takes))} options")
    if more:
        yield f"Also {listed(more)}."


def page():
    shared, own, takes = shared_rows(), {}, {}
    for name, command in COMMANDS.items():
        rows = rows_of(command)
        takes[name] = [heading for heading, lines in shared.items() if set(lines) <= set(rows)]
        own[name] = [x for x in rows if not any(x in shared[heading] for heading in takes[name])]
    uses = Counter(line for name, rows in own.items() if name not in FITTING for line in rows)
    repeated = [line for line, count in uses.items() if count > 1]
    blocks = [block for name in own for block in section(name, own[name], takes[name], repeated)]
    for heading, rows in {**shared, "other shared options": repeated}.items():
        sets_keys = heading.startswith(("table", "group", "file"))
        blocks += [f"## {heading.capitalize()}", *table(rows, sets_keys)]
    return HEAD + "\n" + "\n\n".join(blocks) + "\n"


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"Run: python {__file__}"


def test_the_page_leaves_out_no_option_of_any_command():
    sections = dict(part.split("\n", 1) for part in page().split("\n## "))
    by_anchor = {heading.lower().replace(" ", "-"): text for heading, text in sections.items()}
    for name, command in COMMANDS.items():
        text = sections[f"emfit {name}"]
        text += "".join(by_anchor[each] for each in re.findall(r"\w\]\(#([a-z-]+)\)", text))
        flags = {flag for one in command.params for flag in one.opts if flag.startswith("--")}
        assert set(re.findall(r"`(--[a-z-]+)", text)) == flags, name


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
