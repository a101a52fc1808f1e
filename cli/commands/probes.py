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
    target: o.Target = "label",
    method: o.Method = "mass_mean",
    standardize: o.Standardize = False,
    center: o.Center = "train",
    n_resamples: o.Resamples = None,
    directions: Annotated[
        Path | None, Option(help="Export the probes as safetensors.", metavar="FILE")
    ] = None,
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Held-out accuracy and AUROC of a linear probe, by layer."""
    check_file(directions, outputs.overwrite, ".safetensors")
    result = probestats.analysis.probe(
        store,
        target=target,
        method=method,
        standardize=standardize,
        center=center,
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
        list[str] | None, o.names("Data sets or unions, such as cities,cities+neg_cities.")
    ] = None,
    test: Annotated[list[str] | None, o.names("Data sets. By default all.")] = None,
    target: o.Target = "label",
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
    selection: Selection,
    outputs: Outputs,
) -> None:
    """Score a store with a saved probe.

    -o keeps each statement's score.
    """


def _layers_or_best(spelled: str) -> list[int] | str | None:
    return spelled if spelled == "best" else o.layer_list(spelled)


@family.command
def compare(
    first: Annotated[str, Argument(help="A result saved by 'probe -o'.")],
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
