"""The list of commands, and what happens to their warnings and errors."""

from __future__ import annotations

import errno
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

import probestats

from ..core.errors import ProbestatsError, ProbestatsWarning
from .commands import (
    causal,
    elicitation,
    extraction,
    geometry,
    knowledge,
    probes,
    results,
    steering,
    stores,
    studies,
    validation,
)
from .output import note

#: In the order of ``--help``: first a newcomer's commands, and then the rest of each family.
_FIRST = ("demo", "example", "extract", "analyze", "info")
_FAMILIES = (
    studies,
    extraction,
    probes,
    geometry,
    causal,
    steering,
    elicitation,
    knowledge,
    validation,
    results,
    stores,
)


class _Panels(TyperGroup):
    """Lists the commands in panels. Their own help stays plain, as panels cut long flags short."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from typer.rich_utils import rich_format_help

        rich_format_help(obj=self, ctx=ctx, markup_mode="rich")


app = typer.Typer(
    name="probestats",
    cls=_Panels,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _add_commands() -> None:
    commands = {
        name: (module.family.title, function)
        for module in _FAMILIES
        for name, function in module.family.commands.items()
    }
    for name in dict.fromkeys([*_FIRST, *commands]):
        title, function = commands[name]
        app.command(name, rich_help_panel="Start here" if name in _FIRST else title)(function)


_add_commands()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"probestats {probestats.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    cache: Annotated[
        str | None, typer.Option(help="Keep what is read from URLs in this folder.", metavar="DIR")
    ] = None,
) -> None:
    """Probe a language model's activations, with error bars checked by simulation.

    'probestats COMMAND --help' describes a command and its options.
    """
    if cache is not None:
        context.with_resource(_caching(cache))


@contextmanager
def _caching(folder: str) -> Iterator[None]:
    """Name the cache in the environment, where every part that opens a store finds it."""
    from ..stores.io.open_store import CACHE_VARIABLE

    before = os.environ.get(CACHE_VARIABLE, "")
    os.environ[CACHE_VARIABLE] = folder
    try:
        yield
    finally:
        os.environ[CACHE_VARIABLE] = before


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, as the program ``probestats`` does.

    Results go to standard output; progress, warnings and errors go to standard error.

    Parameters
    ----------
    arguments
        The words after ``probestats``. By default those that this process was started with.

    Raises
    ------
    SystemExit
        When the command ends. The status is 0 for success, 1 if ``verify`` or ``audit`` found a
        fault, and 2 after the message about a mistake that you can put right.

    Examples
    --------
    >>> from probestats.cli import main
    >>> try:
    ...     main(["example", "-o", "example.zip"])
    ... except SystemExit as stop:
    ...     print("status", stop.code)
    example.zip
    status 0
    """
    shown: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", ProbestatsWarning)
        warnings.showwarning = show
        try:
            app(arguments, prog_name="probestats")
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            _fail(
                f"{error}. Make room and run it again; what was saved is kept." if full else error
            )
        except ModuleNotFoundError as error:
            if error.name not in ("torch", "transformers", "accelerate"):
                raise
            _fail(error)
        except ProbestatsError as error:
            _fail(error)


def _fail(error: Exception | str) -> NoReturn:
    note(f"Error: {error}")
    raise SystemExit(2)
