"""Labelled activations and results, in memory and as Zarr. Nothing here needs torch."""

from .arrays import from_arrays
from .directions import load_directions, save_directions
from .errors import ProbestatsError, ProbestatsWarning, StoreError
from .reader import open_store
from .saving import save

__all__ = [
    "ProbestatsError",
    "ProbestatsWarning",
    "StoreError",
    "from_arrays",
    "load_directions",
    "open_store",
    "save",
    "save_directions",
]
