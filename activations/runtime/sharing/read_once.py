"""Plan a run in which a long prefix is computed once, even where its own tokens are read.

In sorted order, a sequence shares no more with any earlier one than with the one just before it.
So each reads only what follows that common part, and inherits the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .prefix_tree import common_prefix_length


@dataclass(frozen=True)
class Sorted:
    """Sequences by their numbers in sorted order, and what each shares with the one before."""

    rows: list[int]
    common: list[int]

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> Sorted:
        """Sort as `PrefixTree.batches` does."""
        rows = sorted(range(len(sequences)), key=lambda row: tuple(sequences[row]))
        pairs = pairwise(sequences[row] for row in rows)
        return cls(rows, [0, *(common_prefix_length(*pair) for pair in pairs)])

    def own(self, wanted: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the positions that each sequence must read, for itself or for later ones."""
        own, inherited = list(wanted), np.empty(0, dtype=int)
        for row, common in zip(self.rows[::-1], self.common[::-1], strict=True):
            needed = np.union1d(wanted[row], inherited)
            own[row], inherited = needed[needed >= common], needed[needed < common]
        return own

    def spread(
        self,
        wanted: Sequence[np.ndarray],
        own: Sequence[np.ndarray],
        values: Callable[[int], np.ndarray],
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each sequence's values at its ``wanted`` positions, given those at its ``own``."""
        latest: dict[int, np.ndarray] = {}
        for row in self.rows:
            latest.update(zip(own[row].tolist(), values(row), strict=True))
            yield row, np.array([latest[position] for position in wanted[row].tolist()])
