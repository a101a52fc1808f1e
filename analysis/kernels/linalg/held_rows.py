"""Hold a matrix for every layer at once, to be read a few rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .. import slices
from .out_of_core import Strips


@dataclass(frozen=True)
class RowHolder:
    """Keeps float32 matrices of ``n_rows`` rows: in memory, or each in a temporary file."""

    n_rows: int
    #: How many rows are read at a time.
    step: int
    on_disk: bool

    def hold(self, parts: Iterable[np.ndarray], width: int) -> Strips:
        """Keep a matrix that comes as (row, feature) strips. What is returned is its transpose."""
        if self.on_disk:
            shape = (width, self.n_rows)
            return Strips.from_blocks((part.T for part in parts), shape, self.step, np.float32)
        narrow = [part.astype(np.float32, copy=False) for part in parts]
        whole = narrow[0] if len(narrow) == 1 else np.hstack(narrow)
        return Strips(width, self.cuts, lambda rows: whole[rows].T)

    @property
    def cuts(self) -> list[slice]:
        """The runs of rows that are read together."""
        return slices.cuts(self.n_rows, self.step)


def side_by_side(held: Sequence[Strips]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each run of rows, as a new (row, layer, feature) array, from matrices of one width."""
    for rows in held[0].cuts:
        yield rows, np.stack([matrix.read(rows).T for matrix in held], axis=1)
