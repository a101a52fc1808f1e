"""Options that mean the same in every command."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


class Formats(StrEnum):
    """How a table is printed."""

    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"


def _text(help: str, *names: str, metavar: str = "TEXT") -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False)


# Text, because a Path would turn the // of a URL into /.
Store = Annotated[str, Argument(help="A store's folder, zip or URL.", metavar="STORE")]
Sources = Annotated[list[str], Argument(help="Built-in data sets or files.", metavar="SOURCE...")]
Model = Annotated[str, Argument(help="A Hugging Face name or a folder.", metavar="MODEL")]
Format = Annotated[Formats, Option(help="How to print the table.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Save = Annotated[
    Path | None, _text("Also save the whole result as Zarr.", "-o", "--output", metavar="PATH")
]
Report = Annotated[Path | None, _text("Also write an HTML report.", "--report", metavar="FILE")]
Layers = Annotated[
    str | None, _text("Such as 12,14-20. By default all.", "--layers", metavar="LIST")
]
Datasets = Annotated[
    list[str] | None, _text("Data sets, with commas. By default all.", "--datasets", metavar="LIST")
]
Group = Annotated[
    list[str] | None,
    _text(
        "The column of what must stay together; several mean crossed units.",
        "--group",
        "--groups",
        metavar="COLUMN",
    ),
]
Target = Annotated[str, Option(help="The two-valued column to probe.", metavar="COLUMN")]
Method = Annotated[str, Option(help="mass_mean, lda, logistic, ccs or ttpd.")]
Center = Annotated[
    str, Option(help="'dataset': each on its own mean. 'train': use training rows only.")
]
Level = Annotated[float, Option("--confidence-level", help="The level of the intervals.")]
Resamples = Annotated[
    int | None, _text("Bootstrap resamples and permutations.", "--n-resamples", metavar="N")
]
Seed = Annotated[int, Option("--seed", "--rng", help="The seed.", min=0)]
Workers = Annotated[
    int | None, Option(help="How much runs at once. By default one per core.", min=1)
]
Whiten = Annotated[bool, Option("--whiten", help="Add the whitened cosine.")]
OrthogonalWithin = Annotated[float, Option(help="The margin of the test for 'orthogonal'.")]
SameAbove = Annotated[float, Option(help="The margin of the test for 'the same'.")]

TextColumn = Annotated[
    str | None, _text("The column of statements in your files.", "--text", metavar="COLUMN")
]
LabelColumn = Annotated[
    str | None, _text("The column of labels in your files.", "--label", metavar="COLUMN")
]
Positive = Annotated[
    str | None, _text("For labels such as happy/sad: the one that means 1.", "--positive")
]
Pair = Annotated[bool, Option("--pair", help="Pair each file x with neg_x, row by row.")]
Encoding = Annotated[
    str | None, _text("The files' text encoding, if it is not detected.", "--encoding")
]
Sheet = Annotated[str | None, _text("The Excel sheet to read.", "--sheet")]

Device = Annotated[str | None, _text("cpu, cuda, cuda:1 or mps. By default the best.", "--device")]
DeviceMap = Annotated[
    str | None, _text("'auto' spreads a large model over devices.", "--device-map")
]
Dtype = Annotated[
    str | None, _text("float32, bfloat16 or float16. On a CPU, float32 by default.", "--dtype")
]
Revision = Annotated[str | None, _text("The model's branch, tag or commit.", "--revision")]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Run code from the model's repository.")
]


Blocks = Annotated[str | None, _text("The path of the model's list of blocks.", "--blocks")]
BatchTokens = Annotated[int | None, Option(help="Tokens per forward pass.", min=1)]
SharePrefixes = Annotated[bool, Option(help="Compute common openings once, where safe.")]
Chat = Annotated[bool, Option("--chat", help="Use the model's chat template.")]
NewStore = Annotated[Path, Option("-o", "--output", help="The store's folder.", metavar="STORE")]


def layer_list(spelled: str | None) -> list[int] | None:
    """Read "12,14-20"."""
    if spelled is None or spelled == "all":
        return None
    layers: list[int] = []
    for part in spelled.split(","):
        match = re.fullmatch(r"(-?\d{1,5})(?:-(\d{1,5}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise BadParameter(
                f"{part!r} is not a layer or a rising range. Write it as 12,14-20.",
                param_hint="--layers",
            )
        layers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return layers


def names(given: list[str] | None) -> list[str] | None:
    """Read an option that may be repeated, or hold commas."""
    return [name.strip() for part in given for name in part.split(",")] if given else None


def selection(
    datasets: list[str] | None, layers: str | None, group: list[str] | None, confidence_level: float
) -> dict[str, Any]:
    """Return the arguments by which every analysis selects its sample."""
    return {
        "datasets": names(datasets),
        "layers": layer_list(layers),
        "groups": names(group) or "group",
        "confidence_level": confidence_level,
    }
