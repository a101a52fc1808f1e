"""Join the shards of a job, or stores of different data sets, into one store."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.computation import COMPUTATION, differences, joint_record
from ...core.errors import ProbestatsError, StoreError
from ...core.files import PathLike, check_apart
from ...core.schema import (
    ACTIVATION_DIMS,
    ASKING,
    FLOAT16_LAYERS,
    IDENTITY,
    SHARD,
    SHOT_REPLIES,
    Kind,
    kind_of,
    short_hash,
    table_of,
)
from ...core.table import concat_tables
from ...core.text.messages import excerpt, spell_layers
from ..backends.locate import locate
from ..format.ragged import ragged_coords, tokens_of
from ..io import shards
from ..io.open_store import open_store
from ..io.save import as_saved, placeholder, save_from
from ..parameters import with_shared_parameters


@with_shared_parameters
def merge(
    stores: Iterable[xr.Dataset | PathLike], path: PathLike, *, overwrite: bool = False
) -> xr.Dataset:
    """Write the statements of several stores of activations, or of tokens, into a new one.

    Parameters
    ----------
    stores
        Opened stores, or their folders, zips or URLs. They are either all the shards of one
        ``extract(..., shard=)`` job, in any order, or hold different data sets. They must be
        finished, and agree in model, dtype, site, token rule, template and layers. They are left
        as they are.
    {path, overwrite}

    Returns
    -------
    xarray.Dataset
        The merged store, opened. Shards are in the order of the table that was split, and other
        stores in the order given. A column that one store lacks has no value in its rows.

    Raises
    ------
    StoreError
        If the stores do not belong together; the message says in what they differ.

    Examples
    --------
    >>> from probestats import statements, stores
    >>> store = statements.example_store().sel(layer=[14])
    >>> parts = [store.isel(statement=store["dataset"] == n) for n in ("cities", "neg_cities")]
    >>> merged = stores.merge(parts, "both.zarr")
    >>> sorted(set(merged["dataset"].values))
    ['cities', 'neg_cities']
    """
    given = [stores] if isinstance(stores, str | os.PathLike | xr.Dataset) else list(stores)
    if not given:
        raise ProbestatsError("There is nothing to merge. Name the stores.")
    check_apart([path], given)
    names = [
        f"store {number}" if isinstance(part, xr.Dataset) else locate(part).name
        for number, part in enumerate(given, start=1)
    ]
    parts = [part if isinstance(part, xr.Dataset) else open_store(part) for part in given]
    parts = [_checked(name, part) for name, part in zip(names, parts, strict=True)]
    for name, part in zip(names, parts, strict=True):
        _check_alike(names[0], parts[0], name, part)
    for (name, part), (other_name, other) in combinations(zip(names, parts, strict=True), 2):
        if differing := differences(part.attrs, other.attrs):
            raise StoreError(
                f"{name} and {other_name} have the same weights, but differ in "
                f"{' and '.join(differing)}. Extract one again, or analyse each on its own."
            )
    records = [part.attrs.get(SHARD) for part in parts]
    if any(records):
        parts = [parts[position] for position in shards.in_order(names, records)]
    else:
        _check_disjoint(names, parts)
    table = concat_tables([table_of(part) for part in parts])
    if records[0]:
        shards.check_reunited(table, records[0])
    starts = np.cumsum([0, *(len(part["activations"]) for part in parts)]).tolist()

    def read(rows: slice, position: int) -> np.ndarray:
        pieces = [
            part["activations"].variable[max(rows.start - start, 0) : rows.stop - start, position]
            for part, start, stop in zip(parts, starts, starts[1:], strict=False)
            if start < rows.stop and rows.start < stop
        ]
        return np.concatenate([piece.to_numpy() for piece in pieces])

    kind, tokens = kind_of(parts[0]), None
    if kind is Kind.TOKENS:
        tokens = pd.concat([tokens_of(part) for part in parts])
    shape = (starts[-1], *parts[0]["activations"].shape[1:])
    merged = xr.Dataset(
        {"activations": placeholder(shape, ACTIVATION_DIMS[kind])},
        {**ragged_coords(table, tokens), "layer": parts[0]["layer"].to_numpy()},
        _attributes(parts),
    )
    return save_from(merged, path, overwrite, read)


def _checked(name: str, part: xr.Dataset) -> xr.Dataset:
    if kind_of(part) not in ACTIVATION_DIMS:
        raise StoreError(f"{name} holds no activations, and only those can be merged.")
    part = as_saved(part, name)
    for key, variable in part.variables.items():
        is_column = variable.dims in (("statement",), part["activations"].dims[:1])
        if key not in ("activations", "layer") and not is_column:
            raise StoreError(
                f"{name} holds {excerpt(key)}, which is no column and so cannot be merged. "
                "Leave it out with store.drop_vars()."
            )
    return part


def _check_alike(first_name: str, first: xr.Dataset, name: str, part: xr.Dataset) -> None:
    def settings(store: xr.Dataset) -> dict[str, Any]:
        # Without a hash of the weights, the model's name has to do.
        named = () if store.attrs.get("weights_fingerprint") else ("model",)
        keys = (*IDENTITY, "logprob", FLOAT16_LAYERS, *ASKING, *named)
        return {
            **{key: store.attrs.get(key) or None for key in keys if key != "data_fingerprint"},
            "kind": str(kind_of(store)),
            "token columns": sorted(tokens_of(store)) if "token" in store.dims else None,
            "layers": store["layer"].to_numpy().tolist(),
            "features": store.sizes["feature"],
        }

    ours, theirs = settings(first), settings(part)
    if differing := [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]:
        if set(ours["layers"]) != set(theirs["layers"]):
            ours["layers"], theirs["layers"] = (spell_layers(s["layers"]) for s in (ours, theirs))
        differences = "; ".join(
            f"{key} is {_shown(ours.get(key))} and {_shown(theirs.get(key))}" for key in differing
        )
        raise StoreError(
            f"{first_name} and {name} do not belong together: {differences}. Extract them with "
            "the same model and settings, or analyse each on its own."
        )
    if not (ours["weights_fingerprint"] or ours["model"]):
        raise StoreError(
            f"{name} does not say which model it came from, so nothing shows that the stores "
            "belong together. Import them with model= (--model)."
        )


def _shown(setting: object) -> str:
    return "not set" if setting is None else excerpt(setting)


def _check_disjoint(names: Sequence[str], parts: Sequence[xr.Dataset]) -> None:
    owners: dict[str, str] = {}
    for name, part in zip(names, parts, strict=True):
        for dataset in dict.fromkeys(part["dataset"].to_numpy().tolist()):
            if dataset in owners:
                raise StoreError(
                    f"{owners[dataset]} and {name} both hold the data set {excerpt(dataset)}. "
                    "Merge stores of different data sets, or the shards of one job."
                )
            owners[dataset] = name


def _attributes(parts: Sequence[xr.Dataset]) -> dict[str, Any]:
    attributes = {
        key: value for key, value in parts[0].attrs.items() if key not in (SHARD, COMPUTATION)
    }
    attributes |= joint_record([part.attrs for part in parts])
    for key in filter(attributes.__contains__, ("shots", SHOT_REPLIES)):
        attributes[key] = {name: own for p in parts for name, own in p.attrs.get(key, {}).items()}
    if "data_fingerprint" in attributes:
        fingerprints = [part.attrs.get("data_fingerprint") for part in parts]
        attributes["data_fingerprint"] = short_hash(fingerprints)
    return attributes
