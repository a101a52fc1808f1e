"""Write the manual's reference pages from the packages' docstrings and from the commands."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import typer.main

from probestats.cli.app import app

PACKAGES = ("statements", "activations", "stores", "analysis", "report", "studies")


def package_page(name: str) -> Iterator[str]:
    """Yield the reStructuredText that has Sphinx describe a package's public names."""
    package = importlib.import_module(name)
    yield f"{name}\n{'=' * len(name)}\n\n.. automodule:: {name}\n"
    for member in sorted(package.__all__, key=str.lower):
        if inspect.isclass(getattr(package, member)):
            yield f".. autoclass:: {member}\n   :members:\n"
        else:
            yield f".. autofunction:: {member}\n"


def commands_page() -> Iterator[str]:
    """Yield the Markdown of every command's help, by family."""
    yield "# Commands\n\nYou get the same text from `probestats COMMAND --help`.\n"
    program: Any = typer.main.get_command(app)
    yield from _options(program, program.context_class(program))
    for family, commands in groupby(program.commands.values(), lambda c: c.rich_help_panel):
        yield f"## {family}\n"
        for command in commands:
            context = command.context_class(command)
            usage = " ".join(["probestats", command.name, *command.collect_usage_pieces(context)])
            yield f"### `{command.name}`\n\n```text\n{usage}\n```\n\n{_literal(command.help)}\n"
            yield from _options(command, context)


def _options(command: Any, context: Any) -> Iterator[str]:
    yield "| Argument or option | Meaning |\n|---|---|"
    for record in filter(None, (option.get_help_record(context) for option in command.params)):
        spelling, meaning = record
        yield f"| `{spelling.replace('|', ', ')}` | {_literal(' '.join(meaning.split()))} |"
    yield ""


def _literal(text: str) -> str:
    return text.translate({ord(mark): f"\\{mark}" for mark in "\\*_<[|`"})


def write_reference(folder: Path) -> None:
    """Write a page for each package, and one for the commands."""
    folder.mkdir(exist_ok=True)
    pages = {f"{name}.rst": package_page(f"probestats.{name}") for name in PACKAGES}
    for name, lines in (pages | {"commands.md": commands_page()}).items():
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
