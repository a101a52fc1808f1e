"""Choose what of a real store to audit: its data sets, its layers and the sizes of samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core.cells import binary
from ...core.errors import ProbestatsError, warn
from ...core.methods import BINARY, CONTINUOUS
from ...core.schema import N_HEADS, Kind, kind_of
from ...core.text.messages import excerpt, listing
from ...stores import pool
from ...stores.format.ragged import Ragged
from ...stores.io.save import check_activations
from ..engine import columns
from ..engine.checks import FEW_GROUPS, require_target
from ..engine.options import Layers
from ..engine.sample import StoreSample
from ..engine.select import known_layers, select
from ..kernels.inference.resampling import N_FOLDS
from ..probes.method import Method
from ..probes.on_heads import has_heads
from ..probes.probe_run import run_probe
from ..probes.tokens.token_scores import reader
from .population import Population
from .store_world import StoreWorld
from .target_population import TargetPopulation

SIZES = (FEW_GROUPS, 40, 100)
#: A larger data set is cut to this many groups, which then are the population.
_MOST_GROUPS = 1000
_RUN = 4

#: What samples of a real store are drawn from.
Real = StoreWorld | Population | TargetPopulation


def store_worlds(
    sample: StoreSample, layers: Layers, sizes: Sequence[int] | None
) -> dict[str, Real]:
    """Return a world for each audited layer and number of groups, by name."""
    if sample.target.kind != BINARY:
        check_activations(sample.activations.store)
    roles = _roles(sample)
    table, rows = _population(sample, roles)
    sizes = sample_sizes(sizes, table["group"][table["dataset"] == "topic0"].nunique())
    if layers is None:
        audited = _weak_and_strong(sample, roles["topic0"], rows)
    else:
        audited = known_layers(layers, sample.layers)
    loaded: dict[int, np.ndarray] = {}
    worlds: dict[str, Real] = {}
    for layer in audited:
        nearest = sorted(sample.layers, key=lambda other: abs(other - layer))[:_RUN]
        find = _tokens_or_heads if sample.target.kind == BINARY else _other_target
        if people := find(sample, table, rows, nearest):
            worlds |= {
                f"layer {layer}, {size} groups": replace(people, n_groups=size) for size in sizes
            }
            continue
        for number in nearest:
            if number not in loaded:
                x = sample.activations.load(number)[rows]
                loaded[number] = (x - x.mean(axis=0)).astype(np.float32)
        run = [loaded[number] for number in nearest]
        worlds |= {f"layer {layer}, {size} groups": StoreWorld(table, run, size) for size in sizes}
    return worlds


def _other_target(
    sample: StoreSample, table: pd.DataFrame, rows: np.ndarray, layers: list[int]
) -> TargetPopulation:
    """Return the first data set in three layers, and another that has every class, if one does."""
    x, kind = np.array([sample.activations.load(k)[rows] for k in layers[:3]]), sample.target.kind
    if len(x) < 2:
        raise ProbestatsError("The audit of such a target compares layers, and the store has one.")
    topics = []
    for role in ("topic0", "topic1", "neg_topic0"):
        own = np.asarray(table["dataset"] == role)
        y, group = sample.y[rows[own]], table["group"][own].to_numpy()
        if own.any() and len(np.unique(y)) >= len(sample.target.class_names):
            # As `transfer` centres them.
            centred = (x[:, own] - x[:, own].mean(axis=1, keepdims=True)).astype(np.float32)
            y = y - y.mean() if kind == CONTINUOUS else y
            topics.append(TargetPopulation(kind, centred, y, group, 0))
    return replace(topics[0], other=topics[1] if len(topics) > 1 else None)


def _tokens_or_heads(
    sample: StoreSample, table: pd.DataFrame, rows: np.ndarray, layers: list[int]
) -> Population | None:
    """Return the first data set of such a store: its tokens in one layer, or the heads of several.

    Tokens also get the data sets that have one class, as controls.
    """
    store, rows = sample.activations.store, rows[table["dataset"] == "topic0"]
    has_tokens = kind_of(store) is Kind.TOKENS
    if not (has_tokens or has_heads(store)):
        return None
    plain = [name for name in sample.datasets if not sample.target.varies(sample.mask(name))]
    controls = np.flatnonzero(sample.mask(plain[0])) if plain and has_tokens else rows[:0]
    is_control = np.repeat([False, True], [len(rows), len(controls)])
    rows = np.concatenate([rows, controls])
    columns = {"label": sample.y[rows], "group": sample.units.codes[rows, 0]}
    own = pd.DataFrame(columns | {"is_control": is_control})
    if not has_tokens:
        x = np.hstack([sample.activations.load(layer)[rows] for layer in layers])
        return Population(own, x.astype(np.float32), 0, n_heads=len(layers) * store.attrs[N_HEADS])
    tokens = Ragged.of(store, sample.activations.rows[rows]).without_sinks(store)
    x = np.concatenate([block for _, block in reader(store, tokens, layers[0], None).blocks()])
    return Population(own, x, 0, Ragged.adjacent(tokens.lengths))


def _roles(sample: StoreSample) -> dict[str, str]:
    """Find the first data set, one that shares no group with it, and a twin of each."""
    units, usable = sample.units, []
    for name in sample.datasets:
        rows = sample.mask(name)
        if sample.target.varies(rows) and not units.subset(rows).crossed:
            usable.append(name)
    if not usable:
        require_target(sample, "The selection")
        raise ProbestatsError(
            "The audit draws whole groups from a data set that has both classes, and in which "
            f"each row is in one group. None of {listing(sample.datasets)} is such. Name one "
            "column with groups= (--group), or put both classes into one data set."
        )

    def linked(name: str, others: Sequence[str]) -> bool:
        return bool(others) and units.link(sample.mask(name), sample.mask(others))

    roles: dict[str, str] = {}
    for topic in ("topic0", "topic1"):
        taken = list(roles.values())
        if first := next((name for name in usable if not linked(name, taken)), None):
            roles[topic] = first
            twins = (
                n for n in usable if n != first and linked(n, [first]) and not linked(n, taken)
            )
            if twin := next(twins, None):
                roles[f"neg_{topic}"] = twin
    require_target(sample, excerpt(roles["topic0"]), sample.mask(roles["topic0"]))
    return roles


def _population(sample: StoreSample, roles: dict[str, str]) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table of a `StoreWorld`, and its rows in the sample."""
    group = sample.units.codes[:, 0]
    lot = sample.rng("bootstrap").permutation(sample.units.n_units)[group]
    parts = []
    for role, name in roles.items():
        first = sample.mask(roles[role.removeprefix("neg_")])
        last = np.unique(lot[first])[:_MOST_GROUPS][-1]
        parts.append(np.flatnonzero(sample.mask(name) & (lot <= last)))
    rows, source = np.concatenate(parts), sample.table
    names = np.repeat(list(roles), [len(part) for part in parts])
    table = pd.DataFrame({"dataset": names, "group": group[rows], "label": sample.y[rows]})
    table["negated"] = binary(source["negated"])[0][rows].clip(0) if "negated" in source else 0
    if "logprob" in source and not columns.missing(other := source["logprob"].iloc[rows]).any():
        table["other"] = columns.numeric(other)
    return table, rows


def sample_sizes(wanted: Sequence[int] | None, available: int) -> list[int]:
    """Keep samples to half of the first data set, so that few groups are drawn twice."""
    sizes = list(SIZES if wanted is None else np.atleast_1d(wanted).tolist())
    if not sizes or any(not isinstance(size, int) or size < N_FOLDS for size in sizes):
        raise ProbestatsError(f"sizes must be whole numbers, {N_FOLDS} or more: got {wanted}.")
    kept = [size for size in sizes if 2 * size <= available]
    reason = (
        f"A sample may hold half of the groups of the first data set, which has {available}. "
        "Select a larger one, or pass smaller sizes= (--sizes)."
    )
    if not kept:
        raise ProbestatsError(f"No sample of {min(sizes)} groups can be drawn. {reason}")
    if kept != sizes:
        warn(f"Samples of {listing(sorted(set(sizes) - set(kept)))} groups were left out. {reason}")
    return kept


def _weak_and_strong(sample: StoreSample, name: str, rows: np.ndarray) -> list[int]:
    """Return the layer with the default probe's best score, and one a third as far from chance."""
    store = sample.activations.store.isel(statement=sample.activations.rows[rows])
    store = pool(store) if kind_of(store) is Kind.TOKENS else store
    target = sample.target
    own = select(store, name, None, sample.groups, target=target.name, kind=target.kind)
    run = run_probe(own, Method.of("mass_mean", kind=target.kind), 0, None, nested=False)
    scores = [layer.scores[run.plan.scorer.tested[0]] for layer in run.layers]
    gains = np.array([score.value - score.chance for score in scores])
    chosen = (np.abs(gains - gains.max() / 3).argmin(), gains.argmax())
    return [own.layers[position] for position in dict.fromkeys(chosen)]
