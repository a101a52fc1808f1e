"""Write a whole Dataset as a store."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.schema import (
    ACTIVATION_DIMS,
    CHUNK_ROWS,
    CORE_COLUMNS,
    DIMS,
    FORMAT_VERSIONS,
    Kind,
    check_finite,
    header,
    json_attributes,
    kind_of,
)
from ...core.text.messages import listing
from ..backends import local
from ..format import encoding
from ..format.checksums import checksum
from ..format.ragged import OWNER, compact
from ..parameters import with_shared_parameters
from .open_store import check_complete, open_store

#: Given rows and a layer's position, returns their (row, feature) activations. In a store of
#: tokens, the rows are tokens.
ReadLayer = Callable[[slice, int], np.ndarray]

_ROWS_AT_ONCE = 8 * CHUNK_ROWS


@with_shared_parameters
def save(store: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> xr.Dataset:
    """Save activations, outcomes or a result as a folder of Zarr arrays.

    The copy is written beside ``path`` and then renamed, so an interruption leaves what was
    there, and a store may be saved onto the folder that it is being read from.

    Parameters
    ----------
    store
        From `open_store`, `from_arrays` or an analysis; it may be subset or have new columns.
    {path, overwrite}

    Returns
    -------
    xarray.Dataset
        The saved copy, opened.

    Raises
    ------
    StoreError
        If ``path`` is taken, or another process is writing to it.

    Examples
    --------
    >>> from probestats import statements, stores
    >>> store = statements.example_store()
    >>> cities = store.sel(layer=[14]).isel(statement=store["dataset"] == "cities")
    >>> stores.save(cities, "cities.zarr").equals(cities)
    True
    """
    if not isinstance(store, xr.Dataset):
        raise ProbestatsError(f"save() takes an xarray Dataset, not a {type(store).__name__}.")
    if kind_of(store) in ACTIVATION_DIMS:
        store = as_saved(store)
    return save_from(store, path, overwrite)


def as_saved(store: xr.Dataset, name: object = "The store") -> xr.Dataset:
    """Check a store of activations or tokens, and drop the tokens of rows that it has lost."""
    check_activations(store, tokens=True)
    check_complete(store, name)
    return compact(store) if kind_of(store) is Kind.TOKENS else store


def save_from(
    store: xr.Dataset, path: PathLike, overwrite: bool, read: ReadLayer | None = None
) -> xr.Dataset:
    """Lock, write and open; ``read`` gives the activations if ``store`` has only their shape."""
    target = resolve(path)
    with local.locked(target):
        local.check_replaceable(target, kind_of(store), overwrite)
        write_store(store, target, read)
    return open_store(target)


def placeholder(shape: tuple[int, ...], dims: tuple[str, ...] = DIMS) -> xr.Variable:  # type: ignore[type-arg, unused-ignore]
    """Return activations that take no memory, for `save_from` to fill in."""
    return xr.Variable(dims, np.broadcast_to(np.float32(np.nan), shape))


def write_store(store: xr.Dataset, path: Path, read: ReadLayer | None = None) -> None:
    """Put a Dataset in the place of whatever is at ``path``. The caller holds the lock."""
    kind = kind_of(store)
    own = header(kind)
    if kind is Kind.RESULT and store.attrs.get("format_version") in FORMAT_VERSIONS:
        own["format_version"] = store.attrs["format_version"]
    versions = store.attrs.get("versions", own["versions"])
    with local.staged(path) as draft:
        group = create_group(draft, {**store.attrs, **own, "versions": versions})
        attributes = write_variables(group, store)
        if kind in ACTIVATION_DIMS:
            _copy_activations(group, store, attributes, read)
        encoding.commit(group)


def check_activations(store: xr.Dataset, *, tokens: bool = False) -> None:
    """Refuse a Dataset that is not laid out as a store of activations, or if allowed of tokens."""
    kind = kind_of(store)
    if kind is Kind.TOKENS and not tokens:
        raise ProbestatsError(
            "This is a store of tokens, and here each statement needs one vector. Make an "
            "ordinary store with stores.pool(store, 'mean'), or 'probestats pool'."
        )
    if kind not in ACTIVATION_DIMS:
        raise ProbestatsError(
            "This holds no activations; it may be a result. Pass a store from extract(), "
            "open_store() or from_arrays()."
        )
    wanted = ACTIVATION_DIMS[kind]
    if (dims := store["activations"].dims) != wanted:
        advice = "To keep a dimension, select with a list: store.sel(layer=[12])."
        if set(dims) >= set(wanted):
            advice = (
                f"Use store.transpose{wanted}." if len(dims) == 3 else "Select one of the others."
            )
        raise ProbestatsError(f"The activations have the dimensions {dims}, not {wanted}. {advice}")
    if 0 in store["activations"].shape:
        raise ProbestatsError(f"The activations are empty: {dict(store['activations'].sizes)}.")
    for name in ("layer", *CORE_COLUMNS):
        if name not in store.variables:
            raise ProbestatsError(f"The store lacks {name!r}. Build it with stores.from_arrays().")
    if unlike := [name for name in CORE_COLUMNS if store[name].dims != ("statement",)]:
        raise ProbestatsError(
            f"{unlike[0]!r} must have one value for each statement, but has the dimensions "
            f"{store[unlike[0]].dims}. Stores that are joined by layer need the same statements "
            "in the same order."
        )
    layers = store["layer"].to_numpy()
    if layers.dtype.kind not in "iuf" or (layers % 1).any() or len(set(layers)) < len(layers):
        raise ProbestatsError(
            f"Layers must be distinct whole numbers: got {listing(layers.tolist())}. Number them "
            "anew with store.assign_coords(layer=...)."
        )


def create_group(path: Path, attributes: Mapping[Any, Any]) -> zarr.Group:
    """Create the root group, whose attributes never change afterwards."""
    return zarr.create_group(path, zarr_format=3, attributes=json_attributes(attributes))


def write_variables(
    group: zarr.Group, store: xr.Dataset, names: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Write all but the activations, and return the attributes that the activations need."""
    order = [str(name) for name in store.variables if name != "activations"]
    names = names or encoding.array_names(order, taken=["activations"])

    def placement(name: str, dims: tuple[Any, ...], position: int) -> dict[str, Any]:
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
        attributes = placement(name, variable.dims, position)
        encoding.write_variable(group, names[name], variable, attributes)
    return placement("activations", (*DIMS, "token"), 0)


def _copy_activations(
    group: zarr.Group, store: xr.Dataset, attributes: dict[str, Any], read: ReadLayer | None
) -> None:
    source = store["activations"].variable
    array = encoding.create_activations(
        group, source.shape, ACTIVATION_DIMS[kind_of(store)], attributes
    )
    layers = store["layer"].to_numpy().tolist()
    is_tokens = kind_of(store) is Kind.TOKENS
    owners = store[OWNER].to_numpy() if is_tokens else np.arange(len(source))
    texts = store["text"].to_numpy().tolist()
    checksums: dict[int, list[str]] = {}
    for position, start in product(range(len(layers)), range(0, len(source), _ROWS_AT_ONCE)):
        rows = slice(start, min(start + _ROWS_AT_ONCE, len(source)))
        given = read(rows, position) if read else source[rows, position].to_numpy()
        with np.errstate(over="ignore"):
            block = np.asarray(given, dtype=np.float32)
        advice = "Nothing was saved."
        check_finite(block[:, None], [layers[position]], texts, advice, owners=owners[rows])
        array[rows, position] = block
        for first in range(0, len(block), CHUNK_ROWS):
            chunk = block[first : first + CHUNK_ROWS]
            checksums.setdefault(start + first, []).append(checksum(chunk))
    listed = [" ".join(row) for row in checksums.values()]
    array.update_attributes({"checksums": listed, **encoding.progress(len(source), len(source))})
