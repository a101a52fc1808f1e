"""A table whose cells are text already, as the page, the terminal and a paper all show it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from ...core.text.messages import inert

_NUMBER = re.compile(r"(?:[-\d.,%*\[\] ]|inf)*")


class Grid(NamedTuple):
    """A header and rows. The first ``n_labels`` cells of each say what the row is about."""

    rows: list[list[str]]
    n_labels: int
    #: What stands under the table.
    note: str = ""

    @staticmethod
    def of(rows: Iterable[Iterable[object]], n_labels: int, note: str = "") -> Grid:
        """Make one in which no cell can drive a terminal."""
        return Grid([[inert(cell) for cell in row] for row in rows], n_labels, inert(note))

    @property
    def numeric(self) -> list[bool]:
        """Mark the columns, after the labels, that hold only numbers and intervals."""
        return [
            place >= self.n_labels and all(map(_NUMBER.fullmatch, column[1:]))
            for place, column in enumerate(zip(*self.rows, strict=True))
        ]

    def frame(self) -> pd.DataFrame:
        """Return the cells under their headings."""
        return pd.DataFrame(self.rows[1:], columns=self.rows[0])
