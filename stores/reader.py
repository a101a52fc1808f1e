"""Open a store so that a missing, damaged or unfinished part is an error and never a number."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from xarray.backends import BackendArray
from xarray.core import indexing
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, WrapperStore

from .encoding import decode_variable
from .errors import StoreError, listing
from .folder import PathLike, committed_arrays, read_root, resolve
from .schema import CORE_COLUMNS, DIMS

_REMEDY = "Copy the store again from its source, or extract it anew."
_ATTEMPTS = 5


def open_store(path: PathLike, *, finished_only: bool = False) -> xr.Dataset:
    """Open activations, outcomes or a result that were saved as Zarr. Needs no torch.

    Columns are read at once; activations are read, and their checksums tested, when used.

    Parameters
    ----------
    path
        The store's folder.
    finished_only
        If extraction was interrupted, open the data sets that it finished instead of refusing.

    Raises
    ------
    StoreError
        If the store is absent, damaged, unfinished or of a newer format.
    """
    store, committed = read_store(resolve(path))
    check_complete(store, path)
    if committed is None or committed == store.sizes["statement"]:
        return store
    names = store["dataset"].to_numpy()
    finished = finished_rows(names, committed)
    if finished_only and finished:
        return store.isel(statement=slice(finished))
    hint = " To use its finished data sets meanwhile: open_store(..., finished_only=True)."
    raise StoreError(
        f"{path} is unfinished: {committed} of {len(names)} statements are stored (incomplete: "
        f"{listing(pd.unique(names[committed:]))}). Run the same extract command again to "
        f"resume.{hint if finished else ''}"
    )


def check_complete(store: xr.Dataset, name: object = "The store") -> None:
    """Refuse outcomes that a run has not finished, and such activations opened by plain xarray."""
    marks = store["activations"].attrs if "activations" in store else store.attrs
    if marks.get("complete") is False:
        raise StoreError(f"{name} is unfinished. Run the same command again to resume.")


def read_store(path: Path) -> tuple[xr.Dataset, int | None]:
    """Return a store with all its planned rows, and how many are committed (None for a result)."""
    for _ in range(_ATTEMPTS):
        root = read_root(path)
        # A writer may replace the columns under us; then the root has changed, and we start over.
        try:
            opened = _assemble(path, root)
        except StoreError:
            if read_root(path) == root:
                raise
        else:
            if read_root(path) == root:
                return opened
    raise StoreError(f"{path} keeps changing while it is read. Wait for its writer to finish.")


def finished_rows(datasets: np.ndarray, committed: int) -> int:
    """Return the length of the longest committed prefix that cuts through no data set."""
    while (cut := pd.Series(datasets[:committed]).isin(set(datasets[committed:]))).any():
        committed = int(cut.to_numpy().argmax())
    return committed


def _assemble(path: Path, root: dict[str, Any]) -> tuple[xr.Dataset, int | None]:
    source = _CheckedChunks(LocalStore(path, read_only=True))
    is_activations = root["attributes"].get("kind") == "activations"
    try:
        group = zarr.open_group(source, mode="r", zarr_format=3, use_consolidated=True)
        arrays = committed_arrays(root)
        parts: dict[str, dict[str, xr.Variable]] = {"data": {}, "coordinate": {}}
        committed = None
        for name in sorted(arrays, key=lambda name: arrays[name]["attributes"]["position"]):
            array, marks = group[name], arrays[name]["attributes"]
            if not isinstance(array, zarr.Array):
                raise TypeError(f"{name} is not an array")
            if is_activations and name == "activations":
                lazy = _LazyActivations(array, path, marks["id"])
                variable = xr.Variable(DIMS, indexing.LazilyIndexedArray(lazy))
                committed = int(marks["rows_committed"])
                if not 0 <= committed <= array.shape[0]:
                    raise ValueError(f"{committed} of {array.shape[0]} rows are committed")
            else:
                variable = decode_variable(array, np.asarray(array[...]))
            parts[marks["role"]][marks["variable"]] = variable
        store = xr.Dataset(parts["data"], parts["coordinate"], root["attributes"])
        if is_activations and (
            lost := {"activations", "layer", *CORE_COLUMNS} - {*store.variables}
        ):
            raise KeyError(listing(sorted(lost)))
    except StoreError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise StoreError(f"{path} has damaged metadata ({error!r}). {_REMEDY}") from error
    return store, committed


class _CheckedChunks(WrapperStore[LocalStore]):
    """Names a missing or damaged chunk; Zarr would fill in the one and not locate the other."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if key.endswith("zarr.json"):
            return value
        if value is None:
            raise StoreError(f"{self._store.root}: the chunk {key} is missing. {_REMEDY}")
        raw = value.to_bytes()
        if len(raw) <= 4 or google_crc32c.value(raw[:-4]) != int.from_bytes(raw[-4:], "little"):
            raise StoreError(
                f"{self._store.root}: the chunk {key} is damaged (its checksum is wrong). {_REMEDY}"
            )
        return value


class _LazyActivations(BackendArray):
    def __init__(self, array: zarr.Array[Any], path: Path, identity: str) -> None:
        self.shape = array.shape
        self.dtype = np.dtype(np.float32)
        self._array, self._path, self._identity = array, path, identity

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        try:
            values = np.asarray(self._array.oindex[key], dtype=np.float32)
        finally:
            self._check_identity()
        if not np.isfinite(values).all():
            raise StoreError(f"{self._path} holds activations that are not finite. {_REMEDY}")
        return values

    def _check_identity(self) -> None:
        """Keep a replaced store's activations from pairing up with the old labels."""
        try:
            metadata = json.loads((self._path / "activations" / "zarr.json").read_bytes())
            found = metadata["attributes"]["id"]
        except (OSError, ValueError, KeyError):
            found = None
        if found != self._identity:
            raise StoreError(
                f"{self._path} was replaced, moved or damaged after it was opened. Open it again."
            )
