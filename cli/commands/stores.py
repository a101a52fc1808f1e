"""Commands that show and check stores, and move them between people and machines."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

import probestats

from ...core.errors import ProbestatsError, ProbestatsWarning
from ...core.files import resolve, write_file
from ...core.text.messages import excerpt, inert, listing, spell_layers
from .. import options as o
from ..bundles import StatementFiles
from ..family import Bundle, Family
from ..output import emit, emit_table, note, note_contents

if TYPE_CHECKING:
    import pandas as pd

family = Family("Stores: check, share and extend them")


@family.command
def example(
    output: Annotated[Path, o.output("The zip to write.", "FILE")] = Path("example.zip"),
    overwrite: o.Overwrite = False,
) -> None:
    """Write a small real store to try the analyses on.

    Three layers of SmolLM2-360M-Instruct, on three topics and their negations. Needs no model
    and no download.
    """
    from ...statements.builtin.example_store import EXAMPLE

    if output.suffix.lower() != ".zip":
        raise ProbestatsError(f"The example is a zip. Name it {output.stem or 'example'}.zip.")
    write_file(resolve(output), EXAMPLE.read_bytes(), overwrite=overwrite)
    emit(f"{output}\n")


@family.command
def info(
    store: o.Store,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what a store holds, and whether it is finished."""
    import pandas as pd

    from ...stores.operations.info import describe, named_counts

    facts = describe(store)
    if as_json:
        emit(json.dumps(facts, indent=1) + "\n")
        return
    datasets = named_counts(facts) if "rows_committed" in facts else None
    if names := facts.pop("label_names", None):
        facts["label"] = "{0}: 1 is {2}, and 0 is {1}".format(names["column"], *names["classes"])
    if targets := facts.pop("targets", None):
        facts["label"] = [f"{name}, with {count:,} values" for name, count in targets.items()]
    if (size := facts.pop("bytes")) is not None:
        facts["size"] = f"{size / 1e6:.1f} MB"
    if datasets is not None:
        del facts["datasets"]
        stored = f"{facts.pop('rows_committed')} of {facts['sizes']['statement']} statements"
        unfinished = f"UNFINISHED, {stored}; run the same command again to resume"
        facts["state"] = "complete" if facts.pop("complete") else unfinished
        facts["layers"] = spell_layers(facts["layers"])
    for key, value in facts.items():
        if isinstance(value, dict):
            value = [f"{name} {entry}" for name, entry in value.items()]
        shown = ", ".join(map(str, value)) if isinstance(value, list) else value
        if shown not in (None, ""):
            emit(f"{inert(key):<20}{inert(shown)}\n")
    if datasets is not None:
        emit("\n")
        emit_table(pd.DataFrame(datasets[1], columns=datasets[0]), "table")


@family.command
def verify(store: o.Store) -> None:
    """Check every chunk, and name what is damaged.

    The exit status is 1 if a chunk is damaged or the store is unfinished.
    """
    from ...stores.format.metadata import REMEDY

    verdict = probestats.stores.verify(store, progress=True)
    for line in verdict.notes:
        note(f"Note: {line}")
    lines = list(verdict.damage)
    if verdict.damage:
        lines.append(f"DAMAGED: {len(verdict.damage)} of {verdict.chunks} chunks. {REMEDY}")
    else:
        lines.append(f"All {verdict.chunks} chunks are sound.")
    if not verdict.complete:
        lines.append("UNFINISHED: run the command that was writing it again.")
    emit("".join(f"{inert(line)}\n" for line in lines))
    if not verdict:
        raise Exit(1)


@family.command
def pack(
    store: o.Store,
    output: Annotated[Path, o.output("The zip to write.", "FILE")],
    layers: o.Layers = None,
    datasets: o.Datasets = None,
    float16: Annotated[
        bool, Option("--float16", help="Round the features that bear it: about half the size.")
    ] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Make one zip of a store, with a data card.

    Every command reads the zip in place, from a disk or a URL.
    """
    from rich.filesize import decimal

    probestats.stores.pack(
        store, output, layers=layers, datasets=datasets, float16=float16, overwrite=overwrite
    )
    note(f"{output} has {decimal(output.expanduser().stat().st_size)}.")


@family.command
def merge(
    parts: Annotated[list[str], Argument(help="Folders, zips or URLs.", metavar="STORE...")],
    output: o.NewStore,
    overwrite: o.Overwrite = False,
) -> None:
    """Join the shards of a job, or stores of different data sets."""
    note_contents(output, probestats.stores.merge(parts, output, overwrite=overwrite))


@family.command
def pool(
    store: o.Store,
    output: o.NewStore,
    rule: Annotated[str, Option(help="mean, max, min or last.")] = "mean",
    overwrite: o.Overwrite = False,
) -> None:
    """Turn a store of tokens into one with a vector for each statement."""
    note_contents(output, probestats.stores.pool(store, rule, output, overwrite=overwrite))


@dataclass
class Arrays(Bundle):
    """How imported arrays are laid out, and where they came from."""

    layers: Annotated[Any, o.parsed("The block of each layer, such as 12,14-20.")] = None
    key: Annotated[str | None, Option(help="The array's name, or a pattern such as 'layer_*'.")] = (
        None
    )
    layer_axis: Annotated[
        int | None, Option(help="0 or 1, if there are as many layers as statements.")
    ] = None
    model: Annotated[str, Option(help="The model's name, for the record.")] = ""
    site: Annotated[str, Option(help="Such as residual, for the record.")] = ""
    token: Annotated[str, Option(help="Such as last, for the record.")] = ""
    lengths: Annotated[
        str | None, o.column("If the arrays' rows are tokens: the column that counts them.")
    ] = None


@family.command
def import_(
    arrays: Annotated[
        Path,
        Argument(
            help="A .npy, .npz, .safetensors or .pt file, or a folder of layer_<L>_<row>.pt files.",
            metavar="ARRAYS",
        ),
    ],
    sources: o.Sources,
    output: o.NewStore,
    layout: Arrays,
    files: StatementFiles,
    overwrite: o.Overwrite = False,
) -> None:
    """Make a store of activations from another tool.

    SOURCE... are the statements, in the order of the arrays' rows.
    """
    from ...stores.importers.import_arrays import existing
    from ...stores.importers.tensor_files import is_torch

    table = probestats.statements.load(sources, **files)
    needs_torch = is_torch(existing(arrays))
    read = probestats.activations.import_torch if needs_torch else probestats.stores.import_arrays
    note_contents(output, read(arrays, table, output, overwrite=overwrite, **layout))


@family.command
def add_columns(
    store: Annotated[Path, Argument(help="A finished store's folder.", metavar="STORE")],
    file: Annotated[
        str, Argument(help="A table of statements with the new columns.", metavar="FILE")
    ],
    column: Annotated[
        list[str], Option("--column", help="A column to add. Repeatable.", metavar="COLUMN")
    ],
    new_name: Annotated[
        str | None, Option("--as", help="Its name in the store.", metavar="NAME")
    ] = None,
    text: o.Text = None,
    positive: o.Positive = None,
    keep_spaces: o.KeepSpaces = False,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Add columns, such as further labels, to a store.

    Rows are matched by their text, and the activations are not rewritten. Probe a new column
    with --target.
    """
    from ...core.table import header_key

    if len(column) > 1 and (new_name or positive):
        raise BadParameter("--as and --positive go with one column.", param_hint="--column")
    label = column[0] if positive else None
    with warnings.catch_warnings():
        # A file of new columns needs no labels.
        warnings.filterwarnings("ignore", "(?s).* has no labels", ProbestatsWarning)
        table = probestats.statements.load(
            file,
            text=text,
            label=label,
            positive=positive,
            keep_spaces=keep_spaces,
            encoding=encoding,
            sheet=sheet,
        )
    columns = {
        new_name or name: _column(table, "label" if label else name, file) for name in column
    }
    extended = probestats.stores.add_columns(
        store, {"text": table["text"], **columns}, overwrite=overwrite
    )
    for name in map(header_key, columns):
        kind = "text" if extended[name].dtype == object else extended[name].dtype
        distinct = extended[name].to_series().nunique()
        note(f"{store} now has {excerpt(name)}: {kind}, with {distinct} distinct values.")


def _column(table: "pd.DataFrame", name: str, file: str) -> "pd.Series":
    from ...core.schema import UNLABELLED
    from ...core.table import find_column

    # The reader gives every table these columns, whether the file has them or not.
    filled = {"label": (table["label"] == UNLABELLED).all(), "text": True}
    filled["group"] = (table["group"] == table["text"]).all()
    present = [column for column in table if not filled.get(column)]
    header = find_column(present, name)
    if header is None:
        raise ProbestatsError(
            f"{file} has no column {excerpt(name)} with values. "
            f"It has {listing(column for column in present if column != 'dataset') or 'none'}."
        )
    # Under another name, -1 would be a third class.
    return table[header].mask(table[header] == UNLABELLED) if header == "label" else table[header]
