"""Decide for which features the precision of float16 is enough."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ...core.schema import CHUNK_ROWS
from ..format.ragged import OWNER

#: Rounding may add this much noise to a feature, as a share of its standard deviation.
TOLERANCE = 0.01
_ROWS_AT_ONCE = 4 * CHUNK_ROWS


def rounded(values: np.ndarray) -> np.ndarray:
    """Round to float16 but stay float32: sums cannot overflow, and the zeros compress away."""
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(np.float32)


def safe_features(store: xr.Dataset, position: int) -> np.ndarray:
    """Say for each feature of a layer whether rounding neither overflows nor drowns it.

    Most layers of a real model have a few features with a large mean and little variance, and
    whitened probes scale those up. Each data set counts alone, as analyses centre each alone.
    """
    activations = store["activations"].variable
    codes = np.unique(store["dataset"].to_numpy().astype(str), return_inverse=True)[1]
    codes = codes[store[OWNER].to_numpy()] if "token" in activations.dims else codes
    safe = np.ones(store.sizes["feature"], bool)
    origins: dict[int, np.ndarray] = {}
    sums: dict[int, np.ndarray] = {}
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        block = activations[rows, position].to_numpy()
        coarse = rounded(block)
        safe &= np.isfinite(coarse).all(axis=0)
        pair = np.stack([block, np.where(safe, coarse, block) - block], axis=1)
        for code in np.unique(codes[rows]).tolist():
            part = pair[codes[rows] == code].astype(float)
            # Measured from the first row, a large mean cannot swallow a small variance.
            part -= origins.setdefault(code, part[0].copy())
            sums[code] = sums.get(code, 0) + np.stack([part.sum(axis=0), (part**2).sum(axis=0)])
    for code, (total, squares) in sums.items():
        spread, noise = squares - total**2 / np.sum(codes == code)
        safe &= noise <= TOLERANCE**2 * spread
    return safe
