"""docs/reference/commands.md is made from the commands' help. Run this file to remake it."""

import re
from pathlib import Path

import typer

from emfit.etl.cli import app
from emfit.etl.cli.job_keys import CountKeys
from emfit.etl.cli.option_groups import FileOptions, RunOptions, with_groups
from emfit.etl.cli.options import JobOptions
from emfit.etl.cli.study import StudyOptions

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/commands.md"
HEAD = """# Commands

Every command and option, as `emfit COMMAND --help` gives them. Each example works in the folder
that `emfit demo` writes. `python tests/docs/test_commands_page.py` generates this page.

- Results go to stdout. Progress and errors go to stderr. [Runs](runs.md#exit-codes) lists the exit
  codes.
- Write a list of columns or codes with commas and no spaces: `--by county,year`.
- A command that takes a `SOURCE` in place of a job file is a
  [one-shot command](files.md#one-shot-commands).
- `emfit --version` prints the version, and `emfit -v COMMAND` logs each step.
- `emfit --install-completion` sets up tab completion for bash, zsh, fish or PowerShell.
  `--show-completion` prints the script instead.
"""
SHARED = {
    "job options": JobOptions,
    "group and survey options": CountKeys,
    "run options": RunOptions,
    "file options": FileOptions,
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
        written = parameter.metavar + "…" * (parameter.nargs != 1)
    else:
        written = " ".join(filter(None, [", ".join(parameter.opts), parameter.metavar]))
    meaning = parameter.help
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    elif parameter.show_default and str(parameter.default) not in ("None", "False"):
        meaning += f" Default: {parameter.default}."
    return "| " + " | ".join(text.replace("|", "\\|") for text in (f"`{written}`", meaning)) + " |"


def shared_rows(group):
    def command(options: group):
        pass

    alone = typer.Typer(add_completion=False)
    alone.command()(with_groups(command))
    return list(map(row, typer.main.get_command(alone).params))


def table(rows):
    return ["\n".join(["| Argument or option | Meaning |", "|---|---|", *rows])] if rows else []


def link(heading):
    return f"[{heading}](#{heading.replace(' ', '-')})"


def section(name, command, shared):
    *about, example = (" ".join(each.split()) for each in command.help.split("\n\n"))
    rows = list(map(row, command.params))
    takes = [heading for heading, lines in shared.items() if set(lines) <= set(rows)]
    own = [line for line in rows if not any(line in shared[heading] for heading in takes)]
    assert example.startswith(f"Example: emfit {name}")
    yield f"## emfit {name}"
    yield re.sub(r" COLUMNS and CODES are[^.]*\.", "", " ".join(about))
    yield f"```sh\n{example.removeprefix('Example: ')}\n```"
    yield from table(own)
    if takes:
        *first, last = map(link, takes)
        listed = f"{', the '.join(first)} and the {last}" if first else last
        yield f"It {'also ' * bool(own)}takes the {listed}."


def page():
    shared = {heading: shared_rows(group) for heading, group in SHARED.items()}
    blocks = [block for name, each in COMMANDS.items() for block in section(name, each, shared)]
    for heading, rows in shared.items():
        blocks += [f"## {heading.capitalize()}", *table(rows)]
    return HEAD + "\n" + "\n\n".join(blocks) + "\n"


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"Run: python {__file__}"


def test_the_page_leaves_out_no_option():
    flags = {flag for each in COMMANDS.values() for one in each.params for flag in one.opts}
    assert set(re.findall(r"^\| `(--[a-z-]+)", page(), re.MULTILINE)) == {
        flag for flag in flags if flag.startswith("--")
    }


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
