"""Read the activations of selected rows, one layer at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise

import numpy as np
import pandas as pd
import xarray as xr

from ...core.schema import CHUNK_ROWS, check_finite
from ..kernels.linalg.out_of_core import Matrix, Strips, as_index, transformed
from ..kernels.slices import run_or_rows


@dataclass(frozen=True)
class SelectedActivations:
    """Some rows and layers of a store. Nothing is read until a layer is asked for."""

    store: xr.Dataset
    #: The rows' positions in the store, and their texts for messages.
    rows: np.ndarray
    texts: Sequence[str]
    layers: list[int]
    #: If given, rows with the same code are centred on their own mean.
    center_within: np.ndarray | None = None
    #: From `hold`: sorted rows that include these, and their values in the one layer to be read.
    held: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def key(self) -> bytes:
        """What is equal for selections from one store that give the same values."""
        centring = -np.ones_like(self.rows) if self.center_within is None else self.center_within
        return np.stack([self.rows, centring]).tobytes()

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and features of one layer."""
        return len(self.rows), self.store.sizes["feature"]

    def subset(self, rows: np.ndarray) -> SelectedActivations:
        """Return the selection of a mask of these rows."""
        within = None if self.center_within is None else pd.factorize(self.center_within[rows])[0]
        texts = list(compress(self.texts, rows))
        return replace(self, rows=self.rows[rows], texts=texts, center_within=within)

    def load(self, layer: int) -> np.ndarray:
        """Read one layer as float64."""
        return self._prepared(self._read(layer, slice(None)))

    def stream(self, layer: int, width: int) -> Matrix:
        """Like `load`, but kept in a temporary file and used ``width`` features at a time."""
        n_rows, n_features = self.shape
        # Whole chunks of the store, about as large as a strip.
        span = CHUNK_ROWS * max(1, n_rows * width // n_features // CHUNK_ROWS)
        edges = [0, *np.flatnonzero(np.diff(self.rows // span)) + 1, n_rows]
        blocks = (self._read(layer, slice(*part)) for part in pairwise(edges))
        stored = Strips.from_blocks(blocks, self.shape, width, self.store["activations"].dtype)
        return transformed(stored, self._prepared)

    def hold(self, layer: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read sorted rows of the store, for several selections to have as `held`."""
        position = self.store["layer"].to_numpy().tolist().index(layer)
        return rows, self.store["activations"].variable[run_or_rows(rows), position].to_numpy()

    def _read(self, layer: int, part: slice) -> np.ndarray:
        rows, values = self.held or self.hold(layer, self.rows[part])
        x = values[run_or_rows(np.searchsorted(rows, self.rows[part]))]
        advice = "Remove or recompute it."
        if np.isnan(x[np.isnan(x[:, 0])]).all(axis=1).any():
            advice = "It has no values at all; store.where() needs drop=True to leave rows out."
        check_finite(x[:, None], [layer], self.texts[part], advice, first_row=part.start or 0)
        return x

    def _prepared(self, stored: np.ndarray) -> np.ndarray:
        x = np.array(stored, dtype=float)
        if self.center_within is not None:
            for code in range(self.center_within.max() + 1):
                members = as_index(self.center_within == code)
                x[members] -= x[members].mean(axis=0)
        return x
