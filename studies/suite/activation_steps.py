"""The standard analyses of a store of activations: its probes and its geometry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ... import analysis
from ...analysis.engine.options import Layers, Names
from ...analysis.engine.read_target import read_target, target_name
from ...analysis.engine.sample import StoreSample
from ...analysis.kernels.inference.resampling import N_FOLDS
from ...core.methods import BINARY, CONTINUOUS, METHODS, RIDGE

#: Analyses that have not run yet, by the names that their results will have.
Steps = dict[str, Callable[[], xr.Dataset]]

_REFITTED_LAYERS = 4


class Choice(NamedTuple):
    """The options of `analyze` that are about its main store."""

    target: str = "label"
    full: bool = False
    datasets: Names = None
    layers: Layers = None
    n_resamples: int | None = None
    kind: str | None = None
    split: str | None = None
    leave_out: str | None = None

    @property
    def design(self) -> dict[str, bool]:
        """Say which options were given that only a store with one vector for each row can use."""
        return {name: getattr(self, name) is not None for name in ("kind", "split", "leave_out")}


def activation_steps(
    store: xr.Dataset,
    sample: StoreSample,
    chosen: Choice,
    options: Mapping[str, Any],
) -> Steps:
    """Plan closed-form methods on all layers, and the others on a few evenly spaced ones.

    ``sample`` is the selection from ``store``, and every analysis is given ``options``.
    """
    table, names = sample.table, sample.datasets
    target, full, n_resamples = target_name(table, chosen.target), chosen.full, chosen.n_resamples
    values = sample.column(target)
    # Refused here, since the analyses that met these mistakes would only be skipped.
    read = read_target(target, values, chosen.kind)
    for name in filter(None, (chosen.split, chosen.leave_out)):
        sample.column(name)
    labelled, kind, is_binary = read.labelled, read.kind, read.kind == BINARY
    varies = values.where(labelled).groupby(table["dataset"]).nunique() > 1
    topic = table.get("topic", table["dataset"]).fillna(table["dataset"])
    by_topic = table["dataset"].groupby(topic, sort=False).unique()
    topics = {"+".join(members): list(members) for members in by_topic}
    unions = [members for members in topics.values() if len(members) > 1]
    has_negations = "negated" in table and table["negated"].nunique() == 2
    alone, paired = _refitted_methods(full, has_negations, kind)
    refitted = {
        "layers": _evenly_spaced(sample.layers),
        "n_resamples": n_resamples if full else 0,
        "baselines": False,
    }
    steps: Steps = {}
    probed = {"target": target, "kind": kind}

    def add(name: str, function: Callable[..., xr.Dataset], **own: Any) -> None:
        keywords = {"layers": sample.layers, "datasets": names, **options, **own}
        steps[name] = cache(partial(function, store, **keywords))

    def add_probe(method: str, datasets: list[str], **own: Any) -> None:
        name = f"probe {method} {'+'.join(datasets)}"
        add(
            name,
            analysis.probe,
            **probed,
            split=chosen.split,
            method=method,
            datasets=datasets,
            **own,
        )

    for name in names:
        add(f"pca {name}", analysis.pca, basis=[name])
    # A target that only differs between data sets needs them pooled, and not centred apart.
    for members in [[name] for name in names if varies[name]] or [names]:
        add_probe(
            RIDGE.name if kind == CONTINUOUS else "mass_mean", members, n_resamples=n_resamples
        )
        for method in alone:
            add_probe(method, members, **refitted)
    for members in unions if has_negations else topics.values():
        for method in paired:
            add_probe(method, members, **refitted)

    # A data set too small for its own probe must not take the others' analyses down with it.
    n_groups = {name: sample.units.count(sample.mask(name) & labelled) for name in names}
    usable = [name for name in names if varies[name] and n_groups[name] >= N_FOLDS]
    if len(usable) > (not is_binary):
        train = [*usable, *(members for members in unions if set(members) <= set(usable))]
        add("transfer", analysis.transfer, **probed, datasets=usable, train=train)
    if chosen.leave_out is not None:
        center = "dataset" if varies.all() else "train"
        add(
            f"transfer without {chosen.leave_out}",
            analysis.transfer,
            **probed,
            leave_out=chosen.leave_out,
            center=center,
        )
    if not is_binary:
        return steps
    if len(usable) > 1:
        add("alignment", analysis.alignment, target=target, datasets=usable)
    if usable and has_negations:
        add("decompose", analysis.decompose, target=target, datasets=usable)

    for name, members in topics.items():
        confounds = table[sample.mask(members)].filter(["logprob", "n_tokens"])
        against = [column for column in confounds if confounds[column].nunique() > 1]
        if against and varies[members].any():
            add(f"cosine {name}", analysis.cosine, target=target, datasets=members, against=against)
    return steps


def _refitted_methods(full: bool, has_negations: bool, kind: str) -> tuple[list[str], list[str]]:
    """Return the methods to fit on each data set, and those that need a whole topic."""
    if kind == CONTINUOUS:
        return [], []
    if not full:
        return ["logistic"], []
    methods = [m for m in METHODS.values() if has_negations or not m.needs_negations]
    methods = [m for m in methods if kind in m.kinds]
    paired = [m.name for m in methods if m.needs_pairs or m.needs_negations]
    others = [m.name for m in methods if m.name not in ("mass_mean", "logistic", *paired)]
    return ["logistic", *others], paired


def _evenly_spaced(layers: list[int]) -> list[int]:
    if len(layers) <= _REFITTED_LAYERS:
        return layers
    positions = np.linspace(0, len(layers) - 1, _REFITTED_LAYERS + 1)[1:]
    return [layers[position] for position in positions.round().astype(int)]
