"""Scale probe directions into comparable steering vectors, and draw their controls."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import binary
from ...core.errors import ProbestatsError, warn
from ...core.files import PathLike
from ...core.methods import CONTINUOUS, MULTICLASS, target_kind
from ...core.numbers import as_numbers
from ...core.schema import HEADS, N_HEADS, UNLABELLED, fingerprint, table_of
from ...core.table import find_column, row_keys
from ...core.text.messages import excerpt, listing, spell_heads, spell_layers
from ...stores import load_directions, open_store
from ...stores.io.directions import Directions
from ...stores.io.save import check_activations
from ...stores.operations.origin import check_origin, was_trained_on

DirectionSources = Directions | Mapping[str, Directions | np.ndarray] | None
#: As a source, the difference of the class means of the store's own labels.
MASS_MEAN = "mass_mean"
_OR_NAME_HEADS = "; or for a store of heads, name those to edit with heads= (--heads)."

Heads = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class SteeringVector:
    """A vector that points from false to true, with controls of the same length.

    For heads it has a part for each, side by side, and each part is scaled on its own.
    """

    name: str
    vector: np.ndarray
    controls: np.ndarray
    #: What determines the above, free of rounding.
    identity: list[Any]


def steering_vectors(
    sources: DirectionSources,
    store: xr.Dataset | PathLike | None,
    *,
    layer: int | None,
    heads: Heads | None = None,
    origin: Mapping[str, Any],
    width: int,
    scored: pd.DataFrame,
    controls: int | Mapping[str, int],
    isotropic: bool,
    seed: int,
    any_behaviour: bool = False,
) -> tuple[list[SteeringVector], int | None]:
    """Scale each direction to the class means' gap along it; return them and their layer.

    For ``any_behaviour``, a store alone gives its label's mass-mean direction, a plain vector
    needs no store, and a probe of a number is scaled to the standard deviation along it.
    """
    if sources is None and not any_behaviour:
        return [], None
    named = {MASS_MEAN: None} if sources is None else _named(sources, any_behaviour)
    if isinstance(controls, Mapping) and (unknown := set(controls) - set(named)):
        raise ProbestatsError(
            f"controls names {listing(unknown)}; the directions are {listing(named)}."
        )
    counts = controls if isinstance(controls, Mapping) else dict.fromkeys(named, controls)
    if store is None and any_behaviour and all(isinstance(s, np.ndarray) for s in named.values()):
        return _as_they_are(named, width, counts, isotropic, seed), layer
    if store is None:
        raise ProbestatsError("Pass the store that the directions came from as store= (--store).")
    opened = store if isinstance(store, xr.Dataset) else open_store(store)
    check_activations(opened)
    if heads:
        width = _check_heads(opened, heads)
    elif opened.attrs.get("site") not in ("residual", "", None):
        raise ProbestatsError(
            f"The store holds the site {opened.attrs['site']!r}, and edits are made to the "
            "residual stream. Extract with site='residual'"
            + ("." if any_behaviour else _OR_NAME_HEADS)
        )
    check_origin(opened, origin, width)
    layer = None if heads else _common_layer(named, opened, layer)
    # Each part is a layer, with the features of it that are edited.
    size = width // opened.attrs[N_HEADS] if heads else width
    parts = [(k, slice(head * size, (head + 1) * size)) for k, head in heads or [(layer or 0, 0)]]
    vectors = []
    for number, (name, source) in enumerate(named.items()):
        if isinstance(source, xr.Dataset):
            check_origin(source, origin, width)
            direction, attributes = _direction(source, name, layer, heads), source.attrs
            if was_trained_on(source, scored):
                warn(
                    f"The direction {excerpt(name)} was trained on some of the statements that are "
                    "scored here, or on their groups, which flatters it. Score another data set."
                )
        elif source is None:
            direction, attributes = _mass_mean(opened, parts[0][0], scored), {}
        else:
            direction, attributes = np.asarray(source, dtype=float), {}
        needed = size * len(parts)
        _check_vector(direction, needed, name)
        if target_kind(attributes) == CONTINUOUS:
            classes = {k: _spread(opened, k, attributes, name, direction) for k in dict(parts)}
        else:
            classes = {k: _classes(opened, k, attributes, name) for k in dict(parts)}
        scaled = [
            own * (classes[k][0][at] @ own) / (own @ own or 1)
            for own, (k, at) in zip(np.split(direction, len(parts)), parts, strict=True)
        ]
        vector, residuals = np.hstack(scaled), np.hstack([classes[k][1][:, at] for k, at in parts])
        how_many = int(counts.get(name, 0))
        if how_many < 0 or not all(own.any() for own in scaled):
            raise ProbestatsError(
                f"{excerpt(name)} needs 0 or more controls, and class means that differ along it."
            )
        rng = np.random.default_rng([seed, number])
        drawn = rng.standard_normal((how_many, needed if isotropic else len(residuals)))
        drawn = drawn if isotropic else drawn @ residuals
        for own, control in zip(scaled, np.split(drawn, len(parts), axis=1), strict=True):
            control *= np.linalg.norm(own) / np.linalg.norm(control, axis=1, keepdims=True)
        identity = [
            name,
            direction.astype(np.float32),
            attributes.get("datasets"),
            fingerprint(opened),
            how_many,
        ]
        vectors.append(SteeringVector(name, vector, drawn, identity))
    return vectors, layer


def _as_they_are(
    named: Mapping[str, Any], width: int, counts: Mapping[str, int], isotropic: bool, seed: int
) -> list[SteeringVector]:
    """Take plain vectors at their own lengths, with isotropic controls."""
    vectors = []
    for number, (name, given) in enumerate(named.items()):
        vector, how_many = np.asarray(given, dtype=float), int(counts.get(name, 0))
        _check_vector(vector, width, name)
        if how_many < 0 or (how_many and not isotropic):
            raise ProbestatsError(
                "Controls are drawn with the covariance of a store's activations. Pass store= "
                "(--store), or isotropic=True for an easier test, or controls=0."
            )
        drawn = np.random.default_rng([seed, number]).standard_normal((how_many, width))
        drawn *= np.linalg.norm(vector) / np.linalg.norm(drawn, axis=1, keepdims=True)
        vectors.append(SteeringVector(name, vector, drawn, [name, vector, how_many]))
    return vectors


def _check_vector(direction: np.ndarray, needed: int, name: str) -> None:
    if direction.shape != (needed,) or not np.isfinite(direction).all() or not direction.any():
        raise ProbestatsError(
            f"The direction {excerpt(name)} must be {needed} finite numbers, not all 0."
        )


def _mass_mean(store: xr.Dataset, layer: int, scored: pd.DataFrame) -> np.ndarray:
    table = table_of(store)
    if not {0, 1} <= set(table["label"]):
        raise ProbestatsError(
            "Without directions, the store's label gives the direction, and it lacks one of the "
            "classes 0 and 1. Extract with --label and --positive, or fit a probe to a number "
            "or another column and pass it as directions= (--direction)."
        )
    if row_keys(scored).isin(row_keys(table[table["label"] != UNLABELLED])).any():
        warn("Some of the prompts helped to fit the direction, which flatters it. Steer others.")
    return _classes(store, layer, {}, MASS_MEAN)[0]


def _check_heads(store: xr.Dataset, heads: Heads) -> int:
    """Refuse heads that the store lacks, and return the width of all of a layer's."""
    if store.attrs.get("site") != HEADS or N_HEADS not in store.attrs:
        raise ProbestatsError("heads= needs a store of heads. Extract with site='heads'.")
    layers, n_heads = store["layer"].to_numpy().tolist(), store.attrs[N_HEADS]
    if unknown := [
        f"{k}.{head}" for k, head in heads if k not in layers or not 0 <= head < n_heads
    ]:
        raise ProbestatsError(
            f"The store has no head {listing(unknown)}. It has the heads 0 to {n_heads - 1} of "
            f"the layers {spell_layers(layers)}."
        )
    return int(store.sizes["feature"])


def _direction(source: xr.Dataset, name: str, layer: int | None, heads: Heads | None) -> np.ndarray:
    """Return a probe's direction in a layer, or those of its heads side by side."""
    places = [{"layer": k, "head": head} for k, head in heads] if heads else [{"layer": layer}]
    try:
        return np.concatenate([source["direction"].sel(place).to_numpy() for place in places])
    except KeyError:
        raise ProbestatsError(
            f"The direction {excerpt(name)} lacks some of the {spell_heads(heads or ())}. Fit it "
            "on the store of heads, in all their layers."
        ) from None


def _named(sources: Directions | Mapping[str, Any], continuous: bool) -> dict[str, Any]:
    if isinstance(sources, str | os.PathLike):
        sources = {Path(sources).stem: sources}
    elif isinstance(sources, xr.Dataset):
        sources = {sources.attrs.get("parameters", {}).get("method", "direction"): sources}
    elif not isinstance(sources, Mapping):
        raise ProbestatsError(
            "directions must be a probe result, a file, or a dictionary of them by name."
        )
    return {
        str(name): s if isinstance(s, np.ndarray) else _load(s, str(name), continuous)
        for name, s in sources.items()
    }


def _load(source: Directions, name: str, continuous: bool) -> xr.Dataset:
    directions = load_directions(source)
    kind = target_kind(directions.attrs)
    if kind == MULTICLASS or "class_name" in directions.dims:
        raise ProbestatsError(
            f"{excerpt(name)} is a probe of several classes, and has no one direction to steer "
            "along. Probe a two-valued column, such as one class against the rest."
        )
    if kind == CONTINUOUS and not continuous:
        raise ProbestatsError(
            f"{excerpt(name)} is a probe of a number, and here statements are steered between two "
            "labels. Use activations.steer ('probestats steer')."
        )
    return directions


def _common_layer(named: Mapping[str, Any], store: xr.Dataset, layer: int | None) -> int:
    labelled = [store, *(source for source in named.values() if isinstance(source, xr.Dataset))]
    common = set.intersection(*(set(one["layer"].to_numpy().tolist()) for one in labelled))
    if layer is None and len(common) == 1:
        return int(common.pop())
    if layer is None or layer not in common:
        raise ProbestatsError(
            "Choose the layer whose direction is used with layer= (--layer). The store and the "
            f"directions all have: {spell_layers(common) or 'none'}."
        )
    return int(layer)


def _classes(
    store: xr.Dataset, layer: int, attributes: Mapping[Any, Any], name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gap between the class means, and within-class residuals, on the training data."""
    x, y, dataset = _training_rows(store, layer, attributes, name)
    gap = x[y == 1].mean() - x[y == 0].mean()
    # The total covariance would put the tested direction itself into the controls.
    return gap.to_numpy(), (x - x.groupby([dataset, y]).transform("mean")).to_numpy()


def _spread(
    store: xr.Dataset, layer: int, attributes: Mapping[Any, Any], name: str, direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one standard deviation along a direction, and residuals from a line in the target."""
    x, y, dataset = _training_rows(store, layer, attributes, name)
    unit = direction / np.linalg.norm(direction)
    within, target = (
        (values - values.groupby(dataset).transform("mean")).to_numpy()
        for values in (x, pd.DataFrame(y))
    )
    residuals = within - target @ np.linalg.lstsq(target, within)[0]
    return unit * np.std(x.to_numpy() @ unit), residuals


def _training_rows(
    store: xr.Dataset, layer: int, attributes: Mapping[Any, Any], name: str
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the activations, targets and data sets of the rows that a direction was fitted to."""
    table = table_of(store)
    parameters = attributes.get("parameters", {})
    target = find_column(table.columns, parameters.get("target", "label"))
    datasets = attributes.get("datasets") or list(table["dataset"].unique())
    y = np.full(len(table), np.nan)
    if target and target_kind(attributes) == CONTINUOUS:
        y = as_numbers(table[target])
    elif target:
        classes = binary(table[target])[0]
        y = np.where(classes == UNLABELLED, np.nan, classes)
    rows = np.flatnonzero(table["dataset"].isin(datasets) & np.isfinite(y))
    if not set(datasets) <= set(table["dataset"]) or len(set(y[rows])) < 2:
        raise ProbestatsError(
            f"The store lacks the labelled data that {excerpt(name)} was trained on "
            f"({listing(datasets)}). Pass the store that it came from."
        )
    x = pd.DataFrame(store["activations"].sel(layer=layer).variable[rows].to_numpy(), dtype=float)
    dataset = table["dataset"].to_numpy()[rows]
    if parameters.get("center") == "dataset":
        x -= x.groupby(dataset).transform("mean")
    return x, y[rows], dataset
