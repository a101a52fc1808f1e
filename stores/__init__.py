"""Labelled activations and results, in memory and as Zarr. Nothing here needs torch."""

from .annotating import add_columns
from .arrays import from_arrays
from .directions import load_directions, save_directions
from .errors import ProbestatsError, ProbestatsWarning, StoreError
from .importing import import_arrays
from .merging import merge
from .packing import pack
from .reader import open_store
from .saving import save
from .verifying import verify

__all__ = [
    "ProbestatsError",
    "ProbestatsWarning",
    "StoreError",
    "add_columns",
    "from_arrays",
    "import_arrays",
    "load_directions",
    "merge",
    "open_store",
    "pack",
    "save",
    "save_directions",
    "verify",
]
