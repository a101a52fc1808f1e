import inspect
import re

import pytest
import typer.main

from probestats import __version__, stores
from probestats.cli.app import app
from probestats.core.methods import METHODS

COMMANDS = typer.main.get_command(app).commands


def words(text):
    """Drop the panels' borders and the line breaks."""
    return " ".join(re.sub("[│|]", " ", text).split())


@pytest.fixture(scope="module")
def overview(fresh_cli):
    setup = "import os, sys; sys.stdout.reconfigure(encoding='utf-8')\n"
    setup += "os.environ |= {'COLUMNS': '80', 'TERMINAL_WIDTH': '80', 'TERM': 'dumb'}"
    return fresh_cli("--help", setup=setup).stdout


def test_help_fits_80_columns(overview):
    assert max(map(len, overview.splitlines())) == 80


def test_help_cuts_no_description_short(overview):
    summaries = {name: command.help.split("\n\n")[0] for name, command in COMMANDS.items()}
    assert [n for n, text in summaries.items() if words(f"{n} {text}") not in words(overview)] == []


def test_help_begins_with_a_newcomers_commands(overview):
    first = overview.split("╭─ ")[2]
    assert first.startswith("Start here")
    assert re.findall(r"^│ (\S+)", first, re.M) == ["demo", "example", "extract", "analyze", "info"]


def test_help_lists_a_command_with_its_family(overview):
    (panel,) = (panel for panel in overview.split("╭─ ") if "│ cosine " in panel)
    assert panel.startswith("Geometry")


@pytest.mark.parametrize("arguments", [["--help"], ["probe", "--help"]])
def test_help_imports_nothing_heavy(arguments, fresh_cli):
    setup = "import sys, atexit; atexit.register(lambda: print(*sys.modules))"
    printed = set(fresh_cli(*arguments, setup=setup).stdout.split())
    assert {"Usage:", "probestats.cli"} <= printed
    assert not {"numpy", "pandas", "torch", "probestats.activations"} & printed


def test_every_option_and_argument_has_help():
    parameters = [(name, p) for name, command in COMMANDS.items() for p in command.params]
    assert [(name, p.name) for name, p in parameters if not p.help] == []


def test_a_commands_help_is_its_whole_docstring(cli):
    status, out, _ = cli("intervene", "--help")
    assert status == 0
    assert words(inspect.getdoc(COMMANDS["intervene"].callback)) in words(out)


def test_the_help_on_method_names_every_method(cli):
    out = cli("probe", "--help")[1]
    assert [name for name in METHODS if f" {name}," not in out] == []


def test_the_version_is_printed(cli):
    assert cli("--version")[:2] == (0, f"probestats {__version__}\n")


def test_a_command_that_needs_torch_says_what_to_install(fresh_cli, tmp_path):
    done = fresh_cli("extract", "m", "cities", "-o", tmp_path / "s")
    assert done.returncode == 2
    assert 'pip install ".[extract]"' in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "absent"], "no store at"),
        (["statements", "absent.csv"], "neither a file"),
        (["statements", "."], "cannot be read"),
        (["probe", "{}", "--layers", "3-1"], "'--layers': '3-1' is not a layer or a rising range"),
        (["probe", "{}", "--method", "magic"], "method cannot be"),
        (["probe", "{}", "-o", "{}"], "would be lost"),
        (["probe", "absent", "-o", "{}"], "already exists"),
        (["probe", "{}", "--workers", "2", "--scheduler", "a"], "Leave --workers out"),
        (["analyze", "absent", "-o", "{}"], "is a file or a store"),
        (["analyze", "{}", "-o", "{}.out", "--target", "nope"], "no column 'nope'"),
        (["extract", "{}.absent", "cities", "-o", "{}.out"], "Could not load"),
        (["intervene", "m", "cities", "-o", "{}.out", "--strengths", "x"], "not a list of numbers"),
    ],
)
def test_mistakes_exit_with_status_2_and_a_message(arguments, message, cli, path):
    status, out, err = cli(*(argument.format(path) for argument in arguments))
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        (["info"], {"zarr", "sklearn", "matplotlib", "statsmodels"}),
        (["probe", "--n-resamples", "0"], {"matplotlib", "statsmodels", "plotly"}),
    ],
)
def test_a_command_imports_only_what_it_uses(command, unused, fresh_cli, small_store, tmp_path):
    stores.save(small_store, tmp_path / "store.zarr")
    setup = "import sys, atexit; atexit.register(lambda: print(*sys.modules))"
    done = fresh_cli(*command, tmp_path / "store.zarr", setup=setup)
    assert done.returncode == 0
    assert not unused & set(done.stdout.splitlines()[-1].split())
