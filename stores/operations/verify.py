"""Check every chunk of a store, and name what is damaged."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from ...core.errors import StoreError
from ...core.files import PathLike
from ...core.progress import progress_bar
from ...core.schema import CHUNK_ROWS
from ...core.text.messages import excerpt
from ..backends.locate import locate
from ..backends.remote import Options, Unreachable
from ..backends.source import Source
from ..format.metadata import (
    MAX_METADATA_BYTES,
    REMEDY,
    ROOT,
    SEAL,
    Layout,
    Root,
    check_root,
    committed_arrays,
    lazy_layout,
)
from ..io.chunks import Chunks, concurrently
from ..io.open_store import assemble
from ..parameters import with_shared_parameters

_AT_ONCE = 64


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true only for a store that is finished and undamaged."""

    chunks: int
    damage: tuple[str, ...]
    complete: bool
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.complete and not self.damage


@with_shared_parameters
def verify(
    path: PathLike, *, storage_options: Options | None = None, progress: bool = False
) -> Verdict:
    """Read every committed chunk of a store, never from a cache, and name those that are damaged.

    Parameters
    ----------
    path
        A store's folder or zip, or the URL of either.
    {storage_options}
    progress
        Show progress on standard error.

    Returns
    -------
    Verdict
        True only for a store that is finished and undamaged. ``damage`` has a line for each bad
        chunk, with the layer and statements or the column that it holds; ``chunks`` counts those
        read; ``complete`` is false for an unfinished run; ``notes`` are remarks that are no damage.

    Raises
    ------
    StoreError
        If the store cannot be reached, or its root metadata is itself damaged or foreign.

    Notes
    -----
    The checksums guard against accidents, and not against forgery.

    Examples
    --------
    >>> import os
    >>> from probestats import statements, stores
    >>> _ = stores.save(statements.example_store().sel(layer=[14]), "run.zarr")
    >>> bool(stores.verify("run.zarr"))
    True
    >>> os.remove("run.zarr/activations/c/0/0/0")
    >>> stores.verify("run.zarr").damage
    ('layer 14, statements 0-255: the chunk activations/c/0/0/0 is missing',)
    """
    source = locate(path, storage_options)
    root = source.read_root()
    layouts = check_root(root, source.name)
    chunks = Chunks(source)
    lazy = lazy_layout(root, layouts)
    eager = [layout for layout in layouts.values() if layout is not lazy]
    total = sum(math.prod(layout.grid) for layout in eager)
    damage = list(itertools.chain(*concurrently(partial(_check_array, chunks), eager)))
    # Arrays that are sound one by one may still contradict each other.
    store = None if damage else assemble(chunks, root, layouts)[0]
    complete = root["attributes"].get("complete") is not False
    if lazy is not None:
        committed = lazy.attributes["rows_committed"]
        layers = None if store is None else store["layer"].to_numpy().tolist()
        damage += _check_activations(chunks, lazy, layers, progress)
        total += -(-committed // CHUNK_ROWS) * lazy.shape[1]
        complete = committed == lazy.shape[0]
    if damage and source.afresh().read_root() != root:
        raise StoreError(f"{source.name} changed while it was checked. Wait for its writer.")
    return Verdict(total, tuple(damage), complete, tuple(_notes(source, root, layouts, complete)))


def _fault(source: Source, read: Callable[[], object]) -> str | None:
    try:
        read()
    except Unreachable:
        raise
    except StoreError as error:
        return str(error).removeprefix(f"{source.name}: ").removesuffix(f". {REMEDY}")
    return None


def _check_array(chunks: Chunks, layout: Layout) -> list[str]:
    whole = _fault(chunks.source, lambda: chunks.whole(layout, []))
    if whole is None:
        return []
    singly = (_fault(chunks.source, partial(chunks.single, layout, i)) for i in layout.indices())
    faults = [fault for fault in singly if fault] or [whole]
    return [f"{excerpt(layout.attributes['variable'])}: {fault}" for fault in faults]


def _check_activations(
    chunks: Chunks, layout: Layout, layers: list[int] | None, progress: bool
) -> list[str]:
    committed = layout.attributes["rows_committed"]
    starts = range(0, committed, CHUNK_ROWS)
    positions = range(layout.shape[1])

    def check(task: tuple[int, int]) -> str | None:
        position, start = task
        read = partial(chunks.activations, layout, start // CHUNK_ROWS, position)
        layer = (
            f"the layer at position {position}" if layers is None else f"layer {layers[position]}"
        )
        rows = f"{layout.dims[0]}s {start}-{min(start + CHUNK_ROWS, committed) - 1}"
        fault = _fault(chunks.source, read)
        return f"{layer}, {rows}: {fault}" if fault else None

    damage: list[str] = []
    tasks = itertools.product(positions, starts)
    with progress_bar("Verifying", len(starts) * len(positions), show=progress) as advance:
        while batch := list(itertools.islice(tasks, _AT_ONCE)):
            damage += filter(None, concurrently(check, batch))
            advance(len(batch))
    return damage


def _notes(
    source: Source, root: Root, layouts: Mapping[str, Layout], complete: bool
) -> Iterator[str]:
    if SEAL not in root["attributes"] or any(
        {"checksum", "checksums"}.isdisjoint(layout.attributes) for layout in layouts.values()
    ):
        yield (
            "Its metadata holds no checksums, so swapped chunks would pass. "
            "A copy made by pack or save has them."
        )

    def differs(name: str) -> bool:
        try:
            raw = source.read(f"{name}/{ROOT}", MAX_METADATA_BYTES)
            return bool(json.loads(raw or b"null") != committed_arrays(root)[name])
        except (ValueError, RecursionError):
            return True

    # An unfinished store's own files may be ahead of its last commit.
    names = list(layouts) if complete else []
    for name in itertools.compress(names, concurrently(differs, names)):
        yield f"{name}/{ROOT} differs from its copy in the root {ROOT}. Only that copy is used."
