"""Commands that fit, score and compare probes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import probestats

from .. import options as o
from ..bundles import Computing, Selection
from ..family import Family
from ..output import Outputs, check_file

family = Family("Probes: where is the concept, and does it carry over?")


@family.command
def probe(
    store: o.Store,
    *,
    target: o.AnyTarget = "label",
    kind: o.Kind = None,
    split: o.Split = None,
    method: o.Method = "mass_mean",
    standardize: o.Standardize = False,
    center: o.Center = "train",
    pool: o.Pool = None,
    spans: Annotated[str | None, o.column("For tokens: the column that marks spans.")] = None,
    n_resamples: o.Resamples = None,
    directions: Annotated[
        Path | None, Option(help="Export the probes as safetensors.", metavar="FILE")
    ] = None,
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Held-out scores of a linear probe, by layer or by head."""
    check_file(directions, outputs.overwrite, ".safetensors")
    result = probestats.analysis.probe(
        store,
        target=target,
        kind=kind,
        split=split,
        method=method,
        standardize=standardize,
        center=center,
        pool=pool,
        spans=spans,
        n_resamples=n_resamples,
        **selection,
        **computing,
    )
    if directions is not None:
        probestats.stores.save_directions(result, directions, overwrite=outputs.overwrite)
    outputs.show(result)


@family.analysis
def transfer(
    store: o.Store,
    *,
    train: Annotated[
        list[str] | None, o.names("Data sets or unions, such as cities,both=cities+neg_cities.")
    ] = None,
    test: Annotated[list[str] | None, o.names("Data sets or unions. By default all.")] = None,
    leave_out: o.LeaveOut = None,
    target: o.AnyTarget = "label",
    kind: o.Kind = None,
    method: o.Method = "mass_mean",
    standardize: o.Standardize = False,
    center: o.Center = "dataset",
    hold_out_groups: Annotated[
        bool, Option(help="Keep the twins of test rows out of training.")
    ] = True,
    n_resamples: Annotated[
        int | None, Option(help="Probes from shuffled labels. By default 100.", metavar="N")
    ] = None,
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Fit a probe on some data sets and score it on others."""


@family.analysis
def apply_probe(
    probe: Annotated[str, Argument(help="From 'probe -o' or 'probe --directions'.")],
    store: o.Store,
    *,
    target: Annotated[
        str | None, o.column("The column to score against. By default the probe's own.")
    ] = None,
    other_model: Annotated[
        bool, Option("--other-model", help="Allow a store from another model of the same width.")
    ] = False,
    pool: o.Pool = None,
    selection: Selection,
    outputs: Outputs,
) -> None:
    """Score a store with a saved probe.

    -o keeps each statement's score, and each token's.
    """


@family.command
def monitor(
    scores: Annotated[
        str, Argument(help="From 'apply-probe -o' or 'probe -o', or a table of scores and labels.")
    ],
    *,
    control: o.Control = None,
    fpr: o.Rates = "0.01",
    pool: o.Pool = None,
    flag: o.Flag = None,
    reverse: o.Reverse = False,
    score: Annotated[str, o.column("A table's scores: a number or a list in each row.")] = "score",
    target: Annotated[str, o.column("A table's labels.")] = "label",
    by: Annotated[str | None, o.column("A table's data sets, if not in 'dataset'.")] = None,
    groups: o.Groups = None,
    confidence_level: Annotated[
        float | None, Option(help="The level of the intervals. By default a result's, or 0.95.")
    ] = None,
    directions: Annotated[
        Path | None, Option(help="Export the probe with its threshold.", metavar="FILE")
    ] = None,
    outputs: Outputs,
) -> None:
    """Recall at a false-positive rate, with a threshold set on controls."""
    check_file(directions, outputs.overwrite, ".safetensors")
    result = probestats.analysis.monitor(
        scores,
        control=control,
        fpr=fpr,
        pool=pool,
        flag=flag,
        reverse=reverse,
        score=score,
        target=target,
        by=by,
        groups=groups or "group",
        confidence_level=confidence_level,
    )
    if directions is not None:
        probestats.stores.save_directions(result, directions, overwrite=outputs.overwrite)
    outputs.show(result)


def _layers_or_best(spelled: str) -> list[int] | str | None:
    return spelled if spelled == "best" else o.layer_list(spelled)


@family.command
def compare(
    first: Annotated[str, Argument(help="A result saved by 'probe -o' or 'apply-probe -o'.")],
    second: Annotated[str, Argument(help="Another, on the same statements.")],
    *,
    layers: Annotated[Any, o.parsed("Such as 12,14-20; or 'best'.", _layers_or_best)] = None,
    confidence_level: o.Level = 0.95,
    outputs: Outputs,
) -> None:
    """The paired difference between two probes, or two models."""
    sides = map(probestats.stores.open_store, (first, second))
    result = probestats.analysis.compare(*sides, layers=layers, confidence_level=confidence_level)
    outputs.show(result)


@family.analysis
def erase(
    store: o.Store,
    *,
    concept: Annotated[list[str], o.names("The columns to erase.")],
    target: o.Target = "label",
    method: o.Method = "mass_mean",
    center: o.Center = "train",
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Probe scores before and after a confound is linearly erased."""
