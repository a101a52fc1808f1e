"""How a variable is laid out as a Zarr array."""

from __future__ import annotations

import json
import math
import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore

from ...core.cells import plain_column
from ...core.files import replace_file
from ...core.schema import CHUNK_ROWS, json_attributes
from .checksums import checksum_attributes
from .decoding import CHECKSUM_ATTRIBUTES
from .metadata import ROOT, Layout, check_root, parse_root, sealed

_CHUNK_CELLS = 2**16
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def array_names(names: Iterable[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Map variable names to folder names that are safe and distinct on every file system."""
    safe = {
        name: re.sub(r"[^A-Za-z0-9_]", "_", name)[:64].lstrip("_") or "column" for name in names
    }
    used = {name.lower() for name in taken}
    chosen = {}
    # Names that need no change go first, so that no other column can displace them.
    for name in sorted(safe, key=lambda name: safe[name].lower() != name):
        candidate = safe[name]
        while candidate.lower() in used or _WINDOWS_DEVICES.fullmatch(candidate):
            candidate += "_"
        used.add(candidate.lower())
        chosen[name] = candidate
    return {name: chosen[name] for name in safe}


def write_variable(
    group: zarr.Group,
    array_name: str,
    variable: xr.Variable,  # type: ignore[type-arg, unused-ignore]
    placement: Mapping[str, Any],
) -> None:
    """Write an in-memory variable; ``placement`` has its name, role and position in the Dataset."""
    values, encoding = _encode(variable.to_numpy())
    given = {key: value for key, value in variable.attrs.items() if key not in CHECKSUM_ATTRIBUTES}
    attributes = {**json_attributes(given), **placement, **encoding, **checksum_attributes(values)}
    dims = tuple(map(str, variable.dims))
    layout = Layout(array_name, values.shape, _chunks(values.shape), values.dtype, dims, attributes)
    _create(group, layout)[...] = values


def create_activations(
    group: zarr.Group, shape: tuple[int, ...], dims: tuple[str, ...], placement: Mapping[str, Any]
) -> zarr.Array[Any]:
    """Create the activations array, with nothing committed yet."""
    attributes = {**placement, "id": uuid.uuid4().hex, "checksums": [], **progress(0, shape[0])}
    chunks = (CHUNK_ROWS, 1, shape[2])
    return _create(group, Layout("activations", shape, chunks, np.dtype("f4"), dims, attributes))


def progress(committed: int, planned: int) -> dict[str, Any]:
    """Return the attributes that say how much of the activations array can be believed."""
    return {"rows_committed": committed, "complete": committed == planned}


def commit(group: zarr.Group) -> None:
    """Publish every array's metadata in the root file: the one atomic step."""
    path = Path(cast(LocalStore, group.store).root)
    nodes = {file.parent.name: json.loads(file.read_bytes()) for file in path.glob(f"*/{ROOT}")}
    arrays = {name: nodes[name] for name in sorted(nodes) if nodes[name]["node_type"] == "array"}
    # zarr.consolidate_metadata writes the same, but could not add the checksum in the same step.
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": dict(group.attrs),
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
    }
    content = json.dumps(sealed(root), allow_nan=False).encode()
    # What a reader would refuse must not take the place of what it can open.
    check_root(parse_root(content, "The new store"), "The new store")
    replace_file(path / ROOT, content)


def _encode(values: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
    if values.dtype.kind in "OUTSm":
        values = plain_column(values.astype(object).ravel()).reshape(values.shape)
    if values.dtype.kind == "M":
        spelled = np.asarray(np.datetime_as_string(values), dtype=np.dtypes.StringDType())
        return spelled, {"logical_type": str(values.dtype)}
    if values.dtype.kind != "O":
        return values, {}
    cells = values.ravel().tolist()
    present = set(cells)
    missing = ""
    while missing in present:
        missing += "<missing>"
    filled = [missing if cell is None else cell for cell in cells]
    text = np.array(filled, dtype=np.dtypes.StringDType()).reshape(values.shape)
    return text, {"missing_text": missing} if None in present else {}


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a chunk's shape, which keeps as many of the last dimensions whole as fit."""
    chunks: tuple[int, ...] = ()
    for size in reversed(shape):
        chunks = (max(1, min(size, _CHUNK_CELLS // math.prod(chunks))), *chunks)
    return chunks


def _create(group: zarr.Group, layout: Layout) -> zarr.Array[Any]:
    return group.create_array(
        layout.name,
        shape=layout.shape,
        chunks=layout.chunks,
        dtype=str if layout.dtype.kind == "T" else layout.dtype,
        fill_value=np.nan if layout.dtype.kind == "f" else None,
        # zstd alone lets flipped bits through, hence the checksum.
        compressors=[BloscCodec(cname="zstd", clevel=3, shuffle="shuffle"), Crc32cCodec()],
        dimension_names=layout.dims,
        attributes=layout.attributes,
        # With every chunk on disk, an absent one is always a fault and never a run of zeros.
        config={"write_empty_chunks": True},
    )
