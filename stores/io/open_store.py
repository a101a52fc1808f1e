"""Open a store so that a missing, damaged or unfinished part is an error and never a number."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core import indexing

from ...core import result
from ...core.errors import StoreError
from ...core.files import PathLike, resolve
from ...core.schema import ACTIVATION_DIMS, CORE_COLUMNS, Kind, kind_of
from ...core.text.messages import listing
from ...core.urls import as_url, public
from ..backends.locate import locate
from ..backends.remote import Options
from ..format.decoding import decode_variable
from ..format.metadata import SEAL, Layout, Root, check_root, damaged, lazy_layout
from ..format.ragged import N_TOKENS, check_adjacent, compact, offsets
from ..parameters import with_shared_parameters
from .chunks import Chunks, concurrently
from .lazy_array import LazyActivations

CACHE_VARIABLE = "PROBESTATS_CACHE"
_ATTEMPTS = 5


@with_shared_parameters
def open_store(
    path: PathLike,
    *,
    finished_only: bool = False,
    cache: PathLike | None = None,
    storage_options: Options | None = None,
) -> xr.Dataset:
    """Open a saved store of any kind, such as activations, tokens, steered replies or a result.

    Columns are read at once. Activations are fetched, and their checksums tested, when they are
    used, so one layer of a remote store costs about one layer's bytes. Needs no torch.

    Parameters
    ----------
    path
        A store's folder or zip, or the https://, http://, s3:// or hf:// URL of either. URLs need
        the ``[remote]`` extra.
    finished_only
        If extraction was interrupted, open the data sets that it finished instead of refusing.
    cache
        A folder that keeps what is fetched from a URL. By default the one that the environment
        variable PROBESTATS_CACHE names, if any.
    {storage_options}

    Returns
    -------
    xarray.Dataset
        The store. Its attribute ``kind`` says what it holds. A store of activations has
        ``activations(statement, layer, feature)``, with the statements' columns as coordinates.
        A store of tokens has ``activations(token, layer, feature)``.

    Raises
    ------
    StoreError
        If the store is absent, unreachable, damaged, unfinished or of a newer format.

    Examples
    --------
    >>> from probestats import statements, stores
    >>> _ = stores.save(statements.example_store().sel(layer=[14, 20]), "run.zarr")
    >>> store = stores.open_store("run.zarr")
    >>> store.attrs["kind"]
    'activations'
    >>> store["activations"].sel(layer=14).dims
    ('statement', 'feature')
    """
    store, committed = read_store(path, cache=cache, storage_options=storage_options)
    name = public(url) if (url := as_url(path)) else path
    if not url:
        store.encoding["source"] = str(resolve(path))
    check_complete(store, name)
    if committed is None or committed == store.sizes["statement"]:
        return store
    names = store["dataset"].to_numpy()
    finished = finished_rows(names, committed)
    if finished_only and finished:
        store = store.isel(statement=slice(finished))
        return compact(store) if kind_of(store) is Kind.TOKENS else store
    hint = " To use its finished data sets meanwhile: open_store(..., finished_only=True)."
    raise StoreError(
        f"{name} is unfinished: {committed} of {len(names)} statements are stored (incomplete: "
        f"{listing(pd.unique(names[committed:]))}). Run the same command again to "
        f"resume.{hint if finished else ''}"
    )


def check_complete(store: xr.Dataset, name: object = "The store") -> None:
    """Refuse outcomes that a run has not finished, and such activations opened by plain xarray."""
    owner = store["activations"] if kind_of(store) in ACTIVATION_DIMS else store
    if owner.attrs.get("complete") is False:
        raise StoreError(f"{name} is unfinished. Run the same command again to resume.")


def read_store(
    path: PathLike, *, cache: PathLike | None = None, storage_options: Options | None = None
) -> tuple[xr.Dataset, int | None]:
    """Return a store with all its planned rows, and how many are committed (None for a result)."""
    source = locate(path, storage_options)
    cache = cache or os.environ.get(CACHE_VARIABLE)
    cache_folder = resolve(cache) if cache and source.is_remote else None
    for _ in range(_ATTEMPTS):
        root = source.read_root()
        layouts = check_root(root, source.name)
        # A writer may replace the columns under us; then the root has changed, and we start over.
        try:
            opened = assemble(Chunks(source, cache_folder), root, layouts)
        except StoreError as error:
            source = source.afresh()
            try:
                changed = source.read_root() != root
            except StoreError:
                changed = False
            if not changed:
                raise error from None
        else:
            if SEAL in root["attributes"] or source.read_root() == root:
                return opened
    raise StoreError(
        f"{source.name} keeps changing while it is read. Wait for its writer to finish."
    )


def finished_rows(datasets: np.ndarray, committed: int) -> int:
    """Return the length of the longest committed prefix that cuts through no data set."""
    while (cut := pd.Series(datasets[:committed]).isin(set(datasets[committed:]))).any():
        committed = int(cut.to_numpy().argmax())
    return committed


def assemble(
    chunks: Chunks, root: Root, layouts: Mapping[str, Layout]
) -> tuple[xr.Dataset, int | None]:
    """Read all but the activations, and put the Dataset together."""
    lazy = lazy_layout(root, layouts)
    unpacked_sizes: list[int] = []

    def read(layout: Layout) -> xr.Variable:  # type: ignore[type-arg, unused-ignore]
        if layout is lazy:
            values = indexing.LazilyIndexedArray(LazyActivations(chunks, layout))
            return xr.Variable(layout.dims, values)
        return decode_variable(layout, chunks.whole(layout, unpacked_sizes))

    try:
        parts: dict[str, dict[str, xr.Variable]] = {"data": {}, "coordinate": {}}  # type: ignore[type-arg, unused-ignore]
        variables = concurrently(read, layouts.values())
        for layout, variable in zip(layouts.values(), variables, strict=True):
            parts[layout.attributes["role"]][layout.attributes["variable"]] = variable
        attributes = {key: value for key, value in root["attributes"].items() if key != SEAL}
        make = result.Dataset if attributes.get("kind") == Kind.RESULT else xr.Dataset
        store = make(parts["data"], parts["coordinate"], attributes)
        if len(store.variables) < len(layouts):
            raise ValueError("two arrays have one name")
        if lazy is None:
            return store, None
        for name, dim in {"layer": "layer", **dict.fromkeys(CORE_COLUMNS, "statement")}.items():
            if store.variables[name].dims != (dim,):
                raise ValueError(f"{name} does not lie along {dim}")
        committed = lazy.attributes["rows_committed"]
        if lazy.dims[0] == "token":
            check_adjacent(store)
            committed = offsets(store[N_TOKENS].to_numpy()).tolist().index(committed)
    except StoreError:
        raise
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise damaged(chunks.source.name, error) from error
    return store, committed
