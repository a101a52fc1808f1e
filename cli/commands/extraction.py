"""Commands that turn statements into activations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import probestats

from .. import options as o
from ..bundles import Loading, Prompting, StatementFiles
from ..family import Bundle, Family
from ..output import check_file, emit_table, note_contents

family = Family("Statements: what to extract activations for")


@dataclass
class Extraction(Bundle):
    """Which activations are saved, and of which part of the job."""

    layers: o.Layers = None
    site: Annotated[str, Option(help="residual, attention, mlp or heads.")] = "residual"
    module: Annotated[str | None, Option(help="The path of the module to read in each block.")] = (
        None
    )
    token: Annotated[str, Option(help="last, mean, all, or an offset from the end such as -2.")] = (
        "last"
    )
    span: Annotated[
        str | None,
        Option(help="Where --token counts: prompt, statement, assistant, last_turn, user or all."),
    ] = None
    template: Annotated[str | None, Option(help="A prompt with {statement}, and any {column}.")] = (
        None
    )
    logprob: Annotated[
        bool | None, Option(help="Record log-probabilities. By default, if the last layer is run.")
    ] = None
    shard: Annotated[
        str | None, Option(help="Do only this part, such as 2/4; then 'merge'.", metavar="I/N")
    ] = None
    discard_unfinished: Annotated[
        bool, Option("--discard-unfinished", help="Drop data sets that a run left incomplete.")
    ] = False


@family.command
def extract(
    model: o.Model,
    sources: o.Sources,
    output: o.NewStore,
    extraction: Extraction,
    files: StatementFiles,
    prompting: Prompting,
) -> None:
    """Run a model on statements or chats and save its activations.

    The same command resumes an interrupted run. Further data sets are added to the store.
    """
    table = probestats.statements.load(sources, **files)
    store = probestats.activations.extract(model, table, output, **extraction, **prompting)
    note_contents(output, store)


@family.command
def statements(sources: o.Sources, files: StatementFiles) -> None:
    """Print statements as they are understood, as CSV.

    Built in: cities, sp_en_trans and element_symb, each with a neg_ twin; larger_than and
    smaller_than; cities_conj and cities_disj; and the conversations chats and benign.
    """
    emit_table(probestats.statements.load(sources, **files), "csv")


@family.command
def likely(
    model: o.Model,
    output: Annotated[Path, o.output("The CSV file to write.", "FILE")],
    *,
    n_texts: Annotated[int, Option(help="Prefixes; each gives two rows.")] = 500,
    max_tokens: Annotated[int, Option(help="The longest prefix.")] = 30,
    rank: Annotated[int, Option(help="The rank of the unlikely last token.")] = 100,
    rng: o.Seed = 0,
    loading: Loading,
    device_map: o.DeviceMap = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write the 'probable text' control as CSV.

    The model's own text ends in its most likely token (label 1) or an unlikely one (label 0).
    Extract the file into the store of your statements.
    """
    check_file(output, overwrite)
    table = probestats.activations.likely(
        model,
        n_texts=n_texts,
        max_tokens=max_tokens,
        rank=rank,
        rng=rng,
        device_map=device_map,
        **loading,
    )
    emit_table(table, "csv", output, overwrite)
