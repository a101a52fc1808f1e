"""Commands on what a model knows and says. None needs a model."""

from typing import Annotated

from typer import Argument, BadParameter, Option

import probestats

from .. import options as o
from ..bundles import Computing, Rows, Selection, Units
from ..family import Family
from ..output import Outputs, emit_table

family = Family("Knowledge: does the model know what it knows?")

Data = Annotated[
    str, Argument(help="A store, a saved P(IK) result or a file.", metavar="FILE_OR_STORE")
]
Outcome = Annotated[str, o.column("The column of right and wrong.")]


@family.analysis
def calibration(
    data: Data,
    *,
    probability: Annotated[
        list[str] | None, o.names("The column; or one per option, with letters as --outcome.")
    ] = None,
    outcome: Outcome = "correct",
    options: Annotated[
        str | None, o.column("A column that is equal in a question's options.")
    ] = None,
    by: Annotated[list[str] | None, o.names("Columns to split by.")] = None,
    n_bins: Annotated[int, Option(help="Equal-count bins.")] = 10,
    threshold: Annotated[float, Option(help="For the accuracy above it.")] = 0.5,
    temperature_scaling: Annotated[
        bool, Option("--temperature-scaling", help="First rescale, out of fold.")
    ] = False,
    temperature: Annotated[
        float | None, Option(help="First rescale by this, as found on another task.")
    ] = None,
    rows: Rows,
    n_resamples: o.Resamples = None,
    rng: o.Seed = 0,
    outputs: Outputs,
) -> None:
    """ECE, Brier score, AUROC and a test of calibration."""


@family.analysis
def p_ik(
    store: o.Store,
    *,
    target: Annotated[str, o.column("Shares from 0 to 1.")] = "share_correct",
    train: Annotated[list[str] | None, o.names("Data sets or unions, such as a,a+b.")] = None,
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Probe for whether the model knows the answer.

    -o keeps each question's P(IK).
    """


@family.analysis
def p_ik_alignment(
    store: o.Store,
    truth: Annotated[str, Argument(help="The same model's store of statements.")],
    *,
    datasets: o.Datasets = None,
    truth_datasets: Annotated[
        list[str] | None, o.names("The statements' data sets. By default all.")
    ] = None,
    layers: o.Layers = None,
    confidence_level: o.Level = 0.95,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """The cosine between the directions of P(IK) and of truth."""


@family.analysis
def context_effects(data: Data, rows: Rows, outputs: Outputs) -> None:
    """The paired change in P(IK) under a source or a hint."""


@family.analysis
def compare_predictors(
    data: Data,
    *,
    predictors: Annotated[list[str] | None, o.names("Columns; -name reverses one.")] = None,
    outcome: Outcome = "correct",
    p_ik: Annotated[
        str | None, Option(help="From 'p-ik -o' or 'train-head'.", metavar="PATH")
    ] = None,
    probe: Annotated[str | None, Option(help="A saved truth probe.", metavar="PATH")] = None,
    layer: Annotated[int | None, Option(help="The probe's layer. By default its best.")] = None,
    rows: Rows,
    outputs: Outputs,
) -> None:
    """P(True), P(IK), the truth probe and baselines, on the same answers."""


@family.analysis
def self_knowledge(
    first: Annotated[str, Argument(help="One model's P(IK), from 'p-ik -o' or 'train-head'.")],
    second: Annotated[str, Argument(help="Another model's, on the same questions.")],
    rows: Rows,
    outputs: Outputs,
) -> None:
    """Whether a model's P(IK) suits its own successes better than another's."""


@family.command
def disagreement(
    probe: Annotated[str, Argument(help="A result saved by 'probe -o'.")],
    outcomes: Annotated[str, Argument(help="A store from intervene, or a CSV file.")],
    *,
    layer: Annotated[
        int | None, Option(help="The probe's layer. By default the nested best.")
    ] = None,
    threshold: Annotated[
        str, Option(help="Cut answers at the labels' 'share', or 'zero'.")
    ] = "share",
    cases: Annotated[
        bool, Option("--cases", help="Print the statements, and not the test.")
    ] = False,
    units: Units,
    outputs: Outputs,
) -> None:
    """Where the probe and the model's own answer differ, and which is right more often."""
    if cases and (outputs.html or outputs.output):
        raise BadParameter(
            "It prints the list alone; leave out -o and --report.", param_hint="--cases"
        )
    result = probestats.analysis.disagreement(
        probestats.stores.open_store(probe), outcomes, layer=layer, threshold=threshold, **units
    )
    if not cases:
        outputs.show(result)
        return
    columns = [name for name in map(str, result) if name.startswith("case_")]
    table = result[columns].reset_coords(drop=True).to_dataframe()
    format = "table" if outputs.format == "brief" else outputs.format
    emit_table(table.rename(columns=lambda name: name.removeprefix("case_")), format)
