"""Labelled activations and results, in memory and as Zarr. Nothing here needs torch."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

if TYPE_CHECKING:
    from ..core.errors import ProbestatsError, ProbestatsWarning, StoreError
    from .importers.from_arrays import from_arrays
    from .importers.import_arrays import import_arrays
    from .io.directions import load_directions, save_directions
    from .io.open_store import open_store
    from .io.save import save
    from .operations.add_columns import add_columns
    from .operations.add_scores import add_scores
    from .operations.merge import merge
    from .operations.pack import pack
    from .operations.pool import pool
    from .operations.replies import replies
    from .operations.verify import verify
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "ProbestatsError",
    "ProbestatsWarning",
    "StoreError",
    "add_columns",
    "add_scores",
    "from_arrays",
    "import_arrays",
    "load_directions",
    "merge",
    "open_store",
    "pack",
    "pool",
    "replies",
    "save",
    "save_directions",
    "verify",
]
