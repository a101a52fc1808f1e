"""Arguments and options that mean the same in every command, and the readers of their values."""

import re
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from ..core.methods import describe_methods


class Formats(StrEnum):
    """How a table is printed."""

    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"


class ResultFormats(StrEnum):
    """How a result is printed."""

    brief = "brief"
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"


def _brief_in_a_terminal(context: Context, format: ResultFormats) -> ResultFormats:
    """Shorten the default for a person. A program that reads the output gets every row."""
    source = context.get_parameter_source("format")
    is_default = source is not None and source.name == "DEFAULT"
    return ResultFormats.brief if is_default and sys.stdout.isatty() else format


def directions_by_name(directions: list[str]) -> dict[str, str]:
    """Read NAME=PATH; a path alone is named after its file."""
    paths = {}
    for entry in directions:
        name, path = Path(entry).stem, entry
        if "=" in entry and not Path(entry).exists():
            name, path = entry.split("=", 1)
        if name in paths:
            raise BadParameter(
                f"Two directions are named {name!r}. Write NAME=PATH.", param_hint="--direction"
            )
        paths[name] = path
    return paths


def layer_list(spelled: str) -> list[int] | None:
    """Read "12,14-20", or "all"."""
    if spelled == "all":
        return None
    layers: list[int] = []
    for part in spelled.split(","):
        match = re.fullmatch(r"(-?\d{1,5})(?:-(\d{1,5}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise BadParameter(f"{part!r} is not a layer or a rising range. Write it as 12,14-20.")
        layers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return layers


def parsed(help: str, read: Callable[[str], Any] = layer_list, metavar: str = "LIST") -> Any:
    """Declare an option whose text ``read`` turns into its value. Its type must be ``Any``."""
    return Option(help=help, parser=read, metavar=metavar)


def names(help: str, *flags: str, metavar: str = "LIST") -> Any:
    """Declare a list of names, which may be given with commas or by repeating the option."""
    return Option(*flags, help=help, callback=_split_at_commas, metavar=metavar)


def column(help: str) -> Any:
    """Declare an option that names a column."""
    return Option(help=help, metavar="COLUMN")


def output(help: str, metavar: str) -> Any:
    """Declare the option -o."""
    return Option("-o", "--output", help=help, metavar=metavar)


def _split_at_commas(given: list[str] | None) -> list[str] | None:
    return [name.strip() for part in given for name in part.split(",")] if given else None


def numbers(spelled: str, kind: Callable[[str], float] = float) -> list[float]:
    """Read numbers with commas between them."""
    try:
        return [kind(part) for part in spelled.split(",")]
    except ValueError:
        raise BadParameter(f"{spelled!r} is not a list of numbers.") from None


def _rates(spelled: str) -> float | list[float]:
    rates = numbers(spelled)
    return rates if len(rates) > 1 else rates[0]


def _count_or_source(spelled: str) -> int | str:
    return int(spelled) if spelled.removeprefix("-").isdecimal() else spelled


# Text, because a Path would turn the // of a URL into /.
Store = Annotated[str, Argument(help="A store's folder, zip or URL.", metavar="STORE")]
Sources = Annotated[list[str], Argument(help="Built-in data sets or files.", metavar="SOURCE...")]
Model = Annotated[str, Argument(help="A Hugging Face name or a folder.", metavar="MODEL")]

NewStore = Annotated[Path, output("The store's folder.", "STORE")]
Format = Annotated[Formats, Option(help="How to print the table.")]
ResultFormat = Annotated[
    ResultFormats,
    Option(
        help="brief is the answer and a short table; the others have every row.",
        show_default="brief in a terminal, and table in a pipe or a file",
        callback=_brief_in_a_terminal,
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]

Datasets = Annotated[list[str] | None, names("Data sets, with commas. By default all.")]
Layers = Annotated[Any, parsed("Such as 12,14-20. By default all.")]
Groups = Annotated[
    list[str] | None,
    names(
        "The column of what must stay together; several mean crossed units.",
        "--group",
        "--groups",
        metavar="COLUMN",
    ),
]
Target = Annotated[str, column("The two-valued column to probe.")]
AnyTarget = Annotated[str, column("The column to probe: two classes, more, or numbers.")]
Kind = Annotated[
    str | None,
    Option(help="binary, multiclass or continuous. Needed where the values could be either."),
]
Split = Annotated[
    str | None, column("Fit and score on this fixed split, such as is_test, and not in folds.")
]
LeaveOut = Annotated[str | None, column("Score each of its values by a probe from the others.")]
Pool = Annotated[str | None, Option(help="How tokens' scores are joined: mean, max, min or last.")]
Control = Annotated[
    list[str] | None, names("Data sets of harmless rows, on which the threshold is set.")
]
Rates = Annotated[Any, parsed("The false-positive rate, or several with commas.", _rates, "RATE")]
Flag = Annotated[str | None, Option(help="The class to catch, if it is not 1.", metavar="CLASS")]
Reverse = Annotated[bool, Option("--reverse", help="The scores run the other way.")]
Method = Annotated[str, Option(help=f"The probing method: {describe_methods()}.")]
Standardize = Annotated[bool, Option("--standardize", help="Scale each feature to variance 1.")]
Center = Annotated[
    str, Option(help="'dataset': each on its own mean. 'train': use training rows only.")
]
Level = Annotated[float, Option(help="The level of the intervals.")]
Resamples = Annotated[int | None, Option(help="Bootstrap resamples and permutations.", metavar="N")]
Seed = Annotated[int, Option("--seed", "--rng", help="The seed.", min=0)]
Workers = Annotated[
    int | None, Option(help="How much runs at once. By default one per core.", min=1)
]

Text = Annotated[str | None, column("The column of statements in your files.")]
Positive = Annotated[str | None, Option(help="For labels such as happy/sad: the one that means 1.")]
KeepSpaces = Annotated[
    bool, Option("--keep-spaces", help="Keep the white space around each statement.")
]
Encoding = Annotated[str | None, Option(help="The files' text encoding, if it is not detected.")]
Sheet = Annotated[str | None, Option(help="The Excel sheet to read.")]

Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. By default the best.")]
DeviceMap = Annotated[str | None, Option(help="'auto' spreads a large model over devices.")]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Run code from the model's repository.")
]
Chat = Annotated[bool, Option("--chat", help="Use the model's chat template.")]
Shots = Annotated[
    Any,
    parsed(
        "How many examples to draw, or a file or data set of them.", _count_or_source, "N|SOURCE"
    ),
]
Directions = Annotated[
    list[str] | None,
    Option(
        "--direction",
        "--directions",
        help="A saved probe or a safetensors file, or NAME=PATH. Repeatable.",
        metavar="PATH",
    ),
]
