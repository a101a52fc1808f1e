"""Fill a store chunk by chunk, so that a run can be killed at any moment and resumed.

All planned statements are written first, with NaN for their activations. Readers believe only
the consolidated metadata in the root file, so nothing counts until `encoding.commit` replaces it.
In a store of tokens the array's rows are tokens, and a commit always ends with a statement.
"""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from ...core.errors import StoreError
from ...core.files import replace_file
from ...core.schema import CHUNK_ROWS, DIMS, TOKEN_DIMS, Kind, kind_of, table_of
from ..backends import local
from ..format import encoding
from ..format.checksums import checksum_attributes, layer_checksums
from ..format.metadata import ROOT, check_root, committed_arrays
from ..format.ragged import N_TOKENS, offsets, ragged_coords, tokens_of
from .open_store import finished_rows, read_store
from .save import create_group, write_variables


class StoreWriter:
    """Adds rows to an existing store. The caller holds `local.locked` throughout."""

    def __init__(self, path: Path) -> None:
        if path.is_file():
            raise StoreError(f"{path} is a file, and only a folder can be added to. Unpack it.")
        store, committed = read_store(path)
        if kind_of(store) is Kind.STEERING:
            raise StoreError(
                f"{path} holds a steering run, not activations. To add a judge's columns to it, "
                "use stores.add_scores ('probestats add-scores')."
            )
        if committed is None:
            raise StoreError(
                f"{path} holds outcomes or a result, not activations. Choose another path."
            )
        self.path = path
        self.store = store
        self.committed = committed
        self.table = table_of(store)
        #: The columns along ``token``; None in a store that has one vector for each statement.
        self.tokens = tokens_of(store) if kind_of(store) is Kind.TOKENS else None
        self._row_dims = {"statement", store["activations"].dims[0]}
        #: What this writer has put into the last chunk, if that is not full.
        self._last: np.ndarray | None = None
        self._roll_back()

    @classmethod
    def create(
        cls,
        path: Path,
        table: pd.DataFrame,
        *,
        layers: Sequence[int],
        width: int,
        attributes: Mapping[str, Any],
        tokens: pd.DataFrame | None = None,
    ) -> StoreWriter:
        """Put a store at ``path`` that plans the rows of ``table``, replacing what is there."""
        with local.staged(path) as draft:
            group = create_group(draft, attributes)
            coordinates = xr.Dataset(coords={**ragged_coords(table, tokens), "layer": list(layers)})
            attributes = write_variables(group, coordinates)
            rows, dims = (table, DIMS) if tokens is None else (tokens, TOKEN_DIMS)
            encoding.create_activations(group, (len(rows), len(layers), width), dims, attributes)
            encoding.commit(group)
        return cls(path)

    @property
    def starts(self) -> np.ndarray:
        """The row of the array at which each statement starts, and then its number of rows."""
        if self.tokens is None:
            return np.arange(len(self.table) + 1)
        return offsets(self.table[N_TOKENS])

    def append(self, activations: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """Commit the next rows, with their values of the columns that the model computes."""
        starts = self.starts
        first, stop = int(starts[self.committed]), int(starts[self.committed]) + len(activations)
        rows = slice(self.committed, int(np.flatnonzero(starts == stop)[0]))
        block = np.asarray(activations, dtype=np.float32)
        # Zarr would take a missing chunk as empty, so a chunk's earlier rows are read with checks.
        if first % CHUNK_ROWS:
            block = np.concatenate([self._started_chunk(first), block])
        self._array("activations")[stop - len(block) : stop] = block
        on_disk = self._array_names()
        for name, values in columns.items():
            array = self._array(on_disk[name])
            # A committed checksum must never cover rows that are about to change.
            if cast(int, array.attrs.get("rows_written", 0)) > rows.start:
                known = self.table[name].to_numpy()[: rows.start]
                array.update_attributes(checksum_attributes(known.astype(array.dtype)))
                encoding.commit(self._group())
            array[rows] = values
            written = slice(rows.stop) if array.dtype.kind == "f" else slice(None)
            array.update_attributes(checksum_attributes(np.asarray(array[written])))
            # pandas refuses an array of text for a table of one row.
            cells = list(values) if values.dtype == object else values
            self.table.iloc[rows, self.table.columns.get_loc(name)] = cells
        self._commit(rows.stop, self._checksums(stop, block))
        self._last = block[len(block) - stop % CHUNK_ROWS :].copy()

    def plan(self, table: pd.DataFrame, new_tokens: pd.DataFrame | None = None) -> None:
        """Replace the table by one that begins with the same committed statements.

        ``new_tokens`` are those of the rows that it adds to a store of tokens.
        """
        tokens = self.tokens
        if tokens is not None:
            parts = [tokens] if new_tokens is None or new_tokens.empty else [tokens, new_tokens]
            tokens = pd.concat(parts, ignore_index=True)[: table[N_TOKENS].sum()]
        columns = xr.Dataset(coords=ragged_coords(table, tokens))
        current = self._array_names(columns_only=True)
        others = set(self._array_names().values()) - set(current.values())
        final = encoding.array_names(map(str, columns.variables), taken=others)
        if table.equals(self.table) and current == final:
            return
        for name, variable in self.store.variables.items():
            has_rows = not self._row_dims.isdisjoint(variable.dims)
            is_wide = has_rows and variable.ndim > 1 and name != "activations"
            if is_wide and len(table) != len(self.table):
                raise StoreError(
                    f"{self.path} holds {name!r}, which has no values for new statements. "
                    "Extract them into a store of their own."
                )
        # A column may change its type, so it cannot be rewritten in place. The new table is
        # committed under spare names, which frees the proper ones for a second commit.
        spare = encoding.array_names(final, taken={*others, *current.values(), *final.values()})
        self.table, self.tokens = table.copy(), tokens
        shape = (int(self.starts[-1]), *self.store["activations"].shape[1:])
        for names in (spare, final):
            outgoing = self._array_names(columns_only=True).values()
            attributes = write_variables(self._group(), columns, names)
            self._array("activations").resize(shape)
            for on_disk in outgoing:
                (self.path / on_disk / ROOT).unlink()
            self._commit(self.committed, attributes)
            self._roll_back()

    def discard_unfinished(self) -> int:
        """Drop the data sets that an interrupted run left incomplete; return the rows kept.

        If none would be kept, nothing is done, and the caller makes a new store.
        """
        kept = finished_rows(self.table["dataset"].to_numpy(), self.committed)
        if 0 < kept < len(self.table):
            stop, self._last = int(self.starts[kept]), None
            checksums = self._checksums(stop, self._started_chunk(stop))
            self._commit(kept, {"id": uuid.uuid4().hex, **checksums})
            self._array("activations")[stop : -(-stop // CHUNK_ROWS) * CHUNK_ROWS] = np.nan
            self.plan(self.table.iloc[:kept])
        return kept

    def _started_chunk(self, rows: int) -> np.ndarray:
        """Return those of the first ``rows`` rows that do not fill a chunk."""
        if self._last is not None:
            return self._last
        activations = read_store(self.path)[0]["activations"]
        return activations[rows - rows % CHUNK_ROWS : rows].to_numpy()

    def _checksums(self, rows: int, last: np.ndarray) -> dict[str, Any]:
        """Return the checksums of ``rows`` rows that end in ``last``, which starts a chunk."""
        known: Any = self._array("activations").attrs.get("checksums")
        if known is None:
            return {}
        starts = range(0, len(last), CHUNK_ROWS)
        added = [layer_checksums(last[start : start + CHUNK_ROWS]) for start in starts]
        return {"checksums": [*known[: (rows - len(last)) // CHUNK_ROWS], *added]}

    def _commit(self, statements: int, attributes: Mapping[str, Any]) -> None:
        array, rows = self._array("activations"), int(self.starts[statements])
        array.update_attributes({**attributes, **encoding.progress(rows, array.shape[0])})
        encoding.commit(self._group())
        self.committed = statements

    def _roll_back(self) -> None:
        """Cut the folder back to the last commit."""
        arrays = self._committed_arrays()
        for draft in [*self.path.glob("*.partial"), *self.path.glob(f"*/.{ROOT}.*.partial")]:
            draft.unlink()
        for child in self.path.iterdir():
            if child.name in arrays:
                replace_file(child / ROOT, json.dumps(arrays[child.name], indent=2).encode())
            elif _is_array(child):
                shutil.rmtree(child)

    def _array_names(self, *, columns_only: bool = False) -> dict[str, str]:
        arrays = self._committed_arrays()
        return {
            array["attributes"]["variable"]: on_disk
            for on_disk, array in arrays.items()
            if not columns_only or array.get("dimension_names") in ([dim] for dim in self._row_dims)
        }

    def _committed_arrays(self) -> dict[str, Any]:
        root = local.Folder(self.path).read_root()
        check_root(root, self.path)
        return committed_arrays(root)

    def _group(self) -> zarr.Group:
        return zarr.open_group(self.path, mode="r+", zarr_format=3, use_consolidated=False)

    def _array(self, name: str) -> zarr.Array[Any]:
        array = zarr.open_array(self.path, path=name, mode="r+", zarr_format=3)
        return array.with_config({"write_empty_chunks": True})


def chunk_spans(start: int, stop: int, chunks: int = 1) -> Iterator[slice]:
    """Cut rows at every multiple of so many chunks, wherever the first row lies."""
    size = chunks * CHUNK_ROWS
    while start < stop:
        end = min(stop, (start // size + 1) * size)
        yield slice(start, end)
        start = end


def _is_array(child: Path) -> bool:
    metadata = child / ROOT
    if metadata.exists():
        return bool(json.loads(metadata.read_bytes()).get("node_type") == "array")
    return (child / "c").is_dir()
