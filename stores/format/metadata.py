"""The root metadata: what a store may declare, and the checksum that guards it.

A store may come from anyone, so its metadata is never handed to Zarr for reading. It must
describe exactly the layout that probestats writes, within limits far above real use.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import StoreError
from ...core.schema import ACTIVATION_DIMS, CHUNK_ROWS, FORMAT, FORMAT_VERSIONS
from ...core.text.messages import excerpt, listing

ROOT = "zarr.json"
SEAL = "metadata_checksum"
REMEDY = "Copy the store again from its source, or make it anew."

MAX_METADATA_BYTES = 2**26
MAX_CHUNK_BYTES = 2**30
#: For all that is read on opening, which is everything but the activations.
MAX_EAGER_BYTES = 2**32
_LIMITS = {
    "arrays": 10_000,
    "statements": 10_000_000,
    "tokens": 20_000_000,
    "layers": 10_000,
    "features": 262_144,
    "chunks of activations": 4_000_000,
    "chunks of other arrays": 100_000,
    "bytes in one chunk": MAX_CHUNK_BYTES,
    "bytes outside the activations": MAX_EAGER_BYTES,
}
_BYTES_PER_TEXT = 64
_CODECS = ("bytes", "vlen-utf8", "blosc", "crc32c")
_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)|string")
_CHUNK_KEYS = {"name": "default", "configuration": {"separator": "/"}}

Root = dict[str, Any]
Index = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """One array of a store. Text is read as ``object``, and written as NumPy's string type."""

    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]
    dims: tuple[str, ...]
    attributes: dict[str, Any]

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of chunks along each dimension."""
        return tuple(-(-size // step) for size, step in zip(self.shape, self.chunks, strict=True))

    @property
    def cell_bytes(self) -> int:
        """The memory that one value takes; for text, the least that it takes."""
        return _BYTES_PER_TEXT if self.dtype.kind == "O" else self.dtype.itemsize

    def indices(self) -> Iterator[Index]:
        """Yield every chunk's place in the grid."""
        return itertools.product(*map(range, self.grid)) if all(self.shape) else iter(())

    def key(self, index: Index) -> str:
        """Return a chunk's path within the store."""
        return "/".join([self.name, "c", *map(str, index)])


def parse_root(raw: bytes, name: object) -> Root:
    """Parse a root file, and refuse it if it is too long, or if probestats did not write it."""
    if len(raw) > MAX_METADATA_BYTES:
        raise StoreError(
            f"{name}: {ROOT} is longer than the limit of {MAX_METADATA_BYTES:,} bytes. "
            "If that is meant, keep large attributes in a file of their own."
        )
    try:
        root: Root = json.loads(raw)
        is_ours = root["attributes"]["format"] == FORMAT
    except (ValueError, RecursionError):
        raise StoreError(f"{name}: {ROOT} is damaged, or is not JSON. {REMEDY}") from None
    except (KeyError, TypeError):
        is_ours = False
    if not is_ours:
        raise StoreError(
            f"{name} is Zarr data that probestats did not write. "
            "Bring arrays from elsewhere in with stores.from_arrays() or 'probestats import'."
        )
    return root


def check_root(root: Root, name: object) -> dict[str, Layout]:
    """Return the arrays in their order, and refuse what this version cannot safely open."""
    version = root["attributes"].get("format_version")
    if version not in FORMAT_VERSIONS:
        raise StoreError(
            f"{name} has format version {excerpt(version)}, and this probestats reads up to "
            f"version {FORMAT_VERSIONS[-1]}. Upgrade probestats."
        )
    _check_names(root, name)
    try:
        layouts = [_layout(key, entry) for key, entry in committed_arrays(root).items()]
        layouts.sort(key=lambda layout: int(layout.attributes["position"]))
        ordered = {layout.name: layout for layout in layouts}
        if not isinstance(root["attributes"]["kind"], str):
            raise TypeError("the kind is not text")
        lazy = lazy_layout(root, ordered)
        _check_limits(layouts, lazy, name)
        if lazy is not None:
            _check_activations(lazy, ACTIVATION_DIMS[root["attributes"]["kind"]])
        if SEAL in root["attributes"] and root["attributes"][SEAL] != _digest(root):
            raise ValueError("its checksum is wrong: a byte changed, or another program edited it")
    except StoreError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise damaged(name, error) from None
    return ordered


def damaged(name: object, error: Exception) -> StoreError:
    """Return the error for metadata that contradicts itself."""
    cause = f"{error} is absent" if isinstance(error, KeyError) else str(error)
    return StoreError(f"{name} has damaged metadata in {ROOT} ({cause[:200]}). {REMEDY}")


def lazy_layout(root: Root, layouts: Mapping[str, Layout]) -> Layout | None:
    """Return the array that is read only when it is used; only a store of activations has one."""
    return layouts["activations"] if root["attributes"]["kind"] in ACTIVATION_DIMS else None


def committed_arrays(root: Root) -> dict[str, Any]:
    """Return each array's metadata as of the last commit."""
    arrays: dict[str, Any] = root["consolidated_metadata"]["metadata"]
    return arrays


def sealed(root: Root) -> Root:
    """Return the root with a checksum of all the rest of it."""
    return {**root, "attributes": {**root["attributes"], SEAL: _digest(root)}}


def _digest(root: Root) -> str:
    attributes = {key: value for key, value in root["attributes"].items() if key != SEAL}
    text = json.dumps({**root, "attributes": attributes}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _check_names(root: Root, name: object) -> None:
    try:
        arrays = committed_arrays(root)
        codecs = {codec["name"] for array in arrays.values() for codec in array["codecs"]}
    except (KeyError, TypeError, AttributeError):
        raise StoreError(
            f"{name} has no valid list of its arrays in {ROOT}: it is damaged, or another "
            "program has written to it. Restore it from a copy."
        ) from None
    unsafe = [key for key in arrays if not re.fullmatch(r"[A-Za-z0-9_]{1,200}", key)]
    unsafe += sorted(map(str, codecs.difference(_CODECS)))
    if unsafe:
        raise StoreError(
            f"{name} uses array names or codecs that probestats never writes "
            f"({listing(unsafe)}), so it was not opened."
        )


def _layout(name: str, entry: dict[str, Any]) -> Layout:
    shape = tuple(entry["shape"])
    chunks = tuple(entry["chunk_grid"]["configuration"]["chunk_shape"])
    dims = tuple(entry.get("dimension_names") or ())
    type_name = entry["data_type"]
    attributes = entry["attributes"]
    serialiser = "vlen-utf8" if type_name == "string" else "bytes"
    sound = (
        len(shape) == len(chunks) == len(dims) == len(set(dims)) <= 32
        and all(type(size) is int and 0 <= size < 2**40 for size in (*shape, *chunks))
        and all(chunks)
        and all(isinstance(word, str) for word in (*dims, attributes["variable"]))
        and attributes["role"] in ("data", "coordinate")
        and _TYPES.fullmatch(type_name)
        and [codec["name"] for codec in entry["codecs"]] == [serialiser, "blosc", "crc32c"]
        and entry["codecs"][0].get("configuration", {}).get("endian", "little") == "little"
        and entry["chunk_grid"]["name"] == "regular"
        and entry["chunk_key_encoding"] == _CHUNK_KEYS
        and not entry.get("storage_transformers")
        and re.fullmatch(r"datetime64(\[\w+\])?", attributes.get("logical_type", "datetime64"))
    )
    if not sound:
        raise ValueError(f"{name} is not laid out as probestats writes it")
    dtype = np.dtype(object) if type_name == "string" else np.dtype(type_name).newbyteorder("<")
    return Layout(name, shape, chunks, dtype, dims, attributes)


def _check_activations(layout: Layout, dims: tuple[str, ...]) -> None:
    attributes = layout.attributes
    if (
        layout.dims != dims
        or layout.dtype != np.float32
        or layout.chunks != (CHUNK_ROWS, 1, layout.shape[2])
        or attributes["variable"] != "activations"
        or not isinstance(attributes["id"], str)
    ):
        raise ValueError("the activations are not laid out as probestats writes them")
    committed = attributes["rows_committed"]
    if type(committed) is not int or not 0 <= committed <= layout.shape[0]:
        raise ValueError(f"{committed} of {layout.shape[0]} rows are committed")
    expected = [layout.shape[1]] * -(-committed // CHUNK_ROWS)
    listed = [len(row.split()) for row in attributes.get("checksums", ())]
    if "checksums" in attributes and listed != expected:
        raise ValueError("the list of checksums does not fit the shape of the activations")


def _check_limits(layouts: list[Layout], lazy: Layout | None, name: object) -> None:
    eager = [layout for layout in layouts if layout is not lazy]
    rows = "tokens" if lazy and lazy.dims[:1] == ("token",) else "statements"
    declared = {
        "arrays": len(layouts),
        **dict(zip((rows, "layers", "features"), lazy.shape if lazy else (), strict=False)),
        "chunks of activations": math.prod(lazy.grid) if lazy else 0,
        "bytes in one chunk": max((math.prod(a.chunks) * a.cell_bytes for a in layouts), default=0),
        "bytes outside the activations": sum(
            math.prod(a.grid) * math.prod(a.chunks) * a.cell_bytes for a in eager
        ),
        "chunks of other arrays": sum(math.prod(layout.grid) for layout in eager),
    }
    for what, amount in declared.items():
        if amount > _LIMITS[what]:
            raise StoreError(
                f"{name} declares {amount:,} {what}, and the limit is {_LIMITS[what]:,}. "
                "If that is meant, split it into several stores."
            )
