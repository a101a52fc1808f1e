"""Write a whole Dataset as a store."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from . import encoding, folder
from .errors import ProbestatsError
from .reader import open_store
from .schema import CHUNK_ROWS, CORE_COLUMNS, DIMS, check_finite, header, json_attributes

_KINDS = {
    "activations": "activations",
    "correct": "answers",
    "p_true": "outcomes",
    "patched": "patches",
}


def save(store: xr.Dataset, path: folder.PathLike, *, overwrite: bool = False) -> xr.Dataset:
    """Save activations, outcomes or a result as Zarr, and return the saved copy, opened.

    The copy is written beside ``path`` and then renamed, so an interruption leaves what was
    there, and a store may be saved onto the folder that it is being read from.

    Parameters
    ----------
    store
        From `open_store`, `from_arrays` or an analysis; it may be subset or have new columns.
    path
        The folder to create.
    overwrite
        Replace a store at ``path``. Only a store of the same kind is ever replaced.
    """
    if not isinstance(store, xr.Dataset):
        raise ProbestatsError(f"save() takes an xarray Dataset, not a {type(store).__name__}.")
    if "activations" in store.data_vars:
        check_activations(store)
    target = folder.resolve(path)
    with folder.locked(target):
        folder.check_replaceable(target, _kind(store), overwrite)
        write_store(store, target)
    return open_store(target)


def write_store(store: xr.Dataset, path: Path) -> None:
    """Put a Dataset in the place of whatever is at ``path``. The caller holds the lock."""
    stamp = header(_kind(store))
    versions = store.attrs.get("versions", stamp["versions"])
    with folder.staged(path) as draft:
        group = create_group(draft, {**store.attrs, **stamp, "versions": versions})
        marks = write_variables(group, store)
        if "activations" in store.data_vars:
            _copy_activations(group, store, marks)
        encoding.commit(group)


def check_activations(store: xr.Dataset) -> None:
    """Refuse a Dataset that is not laid out as a store of activations."""
    if "activations" not in store.data_vars:
        raise ProbestatsError(
            "This holds no activations; it may be a result. Pass a store from extract(), "
            "open_store() or from_arrays()."
        )
    if store["activations"].dims != DIMS:
        raise ProbestatsError(
            f"The activations have the dimensions {store['activations'].dims}, not {DIMS}. "
            "To keep a dimension, select with a list: store.sel(layer=[12])."
        )
    if 0 in store["activations"].shape:
        raise ProbestatsError(f"The activations are empty: {dict(store['activations'].sizes)}.")
    for name in ("layer", *CORE_COLUMNS):
        if name not in store.variables:
            raise ProbestatsError(f"The store lacks {name!r}. Build it with stores.from_arrays().")


def create_group(path: Path, attributes: Mapping[Any, Any]) -> zarr.Group:
    """Create the root group, whose attributes never change afterwards."""
    return zarr.create_group(path, zarr_format=3, attributes=json_attributes(attributes))


def write_variables(
    group: zarr.Group, store: xr.Dataset, names: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Write all but the activations, and return the attributes that the activations need."""
    order = [str(name) for name in store.variables if name != "activations"]
    names = names or encoding.array_names(order, taken=["activations"])

    def marks(name: str, dims: tuple[Any, ...], position: int) -> dict[str, Any]:
        if name in store.coords:
            return {"variable": name, "role": "coordinate", "position": position}
        # Plain xarray finds a variable's coordinates through this attribute.
        attached = [
            names[str(other)]
            for other, coordinate in store.coords.items()
            if other not in store.dims and set(coordinate.dims) <= set(dims)
        ]
        listed = {"coordinates": " ".join(attached)} if attached else {}
        return {"variable": name, "role": "data", "position": position, **listed}

    for position, name in enumerate(order, start=1):
        variable = store.variables[name]
        encoding.write_variable(group, names[name], variable, marks(name, variable.dims, position))
    return marks("activations", DIMS, 0)


def _kind(store: xr.Dataset) -> str:
    return next((kind for name, kind in _KINDS.items() if name in store.data_vars), "result")


def _copy_activations(group: zarr.Group, store: xr.Dataset, marks: dict[str, Any]) -> None:
    source = store["activations"].variable
    array = encoding.create_activations(group, source.shape, marks)
    layers, texts = store["layer"].to_numpy().tolist(), store["text"].to_numpy().tolist()
    for start in range(0, len(texts), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        with np.errstate(over="ignore"):
            block = np.asarray(source[rows].to_numpy(), dtype=np.float32)
        check_finite(block, layers, texts[rows], "Nothing was saved.", first_row=start)
        array[rows] = block
    array.update_attributes(encoding.progress(len(texts), len(texts)))
