"""Group results, and pick the cells that a sentence may rest on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import numpy as np
import xarray as xr

T = TypeVar("T")


def grouped(members: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Collect the members that have the same key, in their order."""
    groups: dict[Hashable, list[T]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return list(groups.values())


def with_dims(result: xr.Dataset, *dims: str) -> xr.Dataset:
    """Restore the dimensions that the user selected away, as with ``sel(layer=3)``."""
    lost = [dim for dim in dims if dim in result.coords and not result[dim].dims]
    return result.expand_dims(lost) if lost else result


def passes(cells: xr.Dataset, pvalue: str = "pvalue_adjusted") -> np.ndarray:
    """Mark the cells whose adjusted test rejects at the result's level."""
    return np.asarray(cells[pvalue] <= 1 - cells["confidence_level"] + 1e-12)


def typical(cells: xr.Dataset, marked: np.ndarray) -> xr.Dataset:
    """Return the middle one of the marked layers, since the most extreme would exaggerate."""
    positions = np.flatnonzero(marked)
    return cells.isel(layer=positions[len(positions) // 2])
