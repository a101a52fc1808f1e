"""The layout of a store of tokens: a ragged array, as the CF conventions describe one.

Each token names its row in ``token_statement``, by the label in the coordinate ``statement``.
Rows are always joined by those labels, so selecting statements or tokens cannot misalign them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.schema import coords_of
from ...core.text.messages import excerpt

OWNER, N_TOKENS = "token_statement", "n_tokens"
#: Marks tokens that no pooling and no fit uses, unless their row has no other.
SINK = "token_sink"
POOLING_RULES = ("mean", "max", "min", "last")


@dataclass(frozen=True)
class Ragged:
    """The tokens of some rows: row i has ``index[starts[i] : starts[i + 1]]``, in order."""

    #: Positions along the dimension ``token``.
    index: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, store: xr.Dataset, rows: np.ndarray | None = None) -> Ragged:
        """Find the tokens of the statements at the positions ``rows``, by default of all."""
        if not {OWNER, "statement"} <= set(store.variables) or store[OWNER].dims != ("token",):
            raise ProbestatsError(
                f"The tokens lack the coordinates {OWNER!r} and 'statement', which say whose they "
                "are. Build the store with stores.from_arrays(x, table, lengths=...)."
            )
        chosen = slice(None) if rows is None else rows
        owners, labels = store[OWNER].to_numpy(), store["statement"].to_numpy()[chosen]
        order = np.argsort(owners, kind="stable")
        first, stop = (np.searchsorted(owners[order], labels, side) for side in ("left", "right"))
        if (empty := first == stop).any():
            text = store["text"].to_numpy()[chosen][empty][0]
            raise ProbestatsError(
                f"{empty.sum()} statements, such as {excerpt(text)}, have no token left. Leave "
                "them out with store.isel(statement=...)."
            )
        starts = offsets(stop - first)
        shifts = np.repeat(first - starts[:-1], stop - first)
        return cls(order[np.arange(starts[-1]) + shifts], starts)

    @classmethod
    def adjacent(cls, lengths: Any) -> Ragged:
        """Return rows of these lengths whose tokens lie end to end."""
        starts = offsets(lengths)
        return cls(np.arange(starts[-1]), starts)

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each row."""
        return np.diff(self.starts)

    @property
    def owners(self) -> np.ndarray:
        """For each token, the number of its row."""
        return np.repeat(np.arange(len(self.starts) - 1), self.lengths)

    @property
    def places(self) -> np.ndarray:
        """For each token, its place in its row, counted from 0."""
        return np.asarray(np.arange(self.starts[-1]) - self.starts[self.owners])

    def where(self, kept: np.ndarray) -> Ragged:
        """Keep the tokens of a mask. A row that would lose all of them keeps all."""
        kept = kept | ~np.logical_or.reduceat(kept, self.starts[:-1])[self.owners]
        return Ragged(self.index[kept], offsets(kept)[self.starts])

    def without_sinks(self, store: xr.Dataset) -> Ragged:
        """Leave out the tokens that the store marks as attention sinks."""
        marked = SINK in store.variables
        return self.where(~store[SINK].to_numpy().astype(bool)[self.index]) if marked else self

    def part(self, rows: slice) -> Ragged:
        """Return a run of the rows."""
        starts = self.starts[rows.start : rows.stop + 1]
        return Ragged(self.index[starts[0] : starts[-1]], starts - starts[0])

    def pool(self, values: np.ndarray, rule: str) -> np.ndarray:
        """Reduce (token, ...) values, in the order of ``index``, to (row, ...) ones."""
        if rule == "last":
            return np.asarray(values[self.starts[1:] - 1])
        # ufunc.reduceat is many times slower on wide arrays.
        rows = np.split(values, self.starts[1:-1])
        if rule != "mean":
            return np.array([getattr(row, rule)(axis=0) for row in rows])
        return np.array([row.mean(axis=0, dtype=float) for row in rows])


def offsets(lengths: Any) -> np.ndarray:
    """Return where each row's tokens start, and then where the last row's end."""
    return np.concatenate([[0], np.cumsum(np.asarray(lengths), dtype=np.int64)])


def runs_of_rows(starts: np.ndarray, tokens: int, first: int = 0) -> Iterator[slice]:
    """Cut the rows from ``first`` on into runs of at most so many tokens, or of one row."""
    while first < len(starts) - 1:
        stop = max(first + 1, int(np.searchsorted(starts, starts[first] + tokens, "right")) - 1)
        yield slice(first, stop)
        first = stop


def tokens_of(store: xr.Dataset) -> pd.DataFrame:
    """Return a store's columns along ``token``, without the one that names their rows."""
    names = [name for name, v in store.variables.items() if v.dims == ("token",) and name != OWNER]
    columns = {str(name): store.variables[name].to_numpy() for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(store.sizes["token"]))


def ragged_coords(table: pd.DataFrame, tokens: pd.DataFrame | None) -> dict[str, Any]:
    """Return the coordinates of a table, and of any tokens that its ``n_tokens`` count."""
    if tokens is None:
        return coords_of(table)
    lengths, labels = table[N_TOKENS].to_numpy(np.int64), np.arange(len(table))
    return {
        **coords_of(table),
        "statement": labels,
        N_TOKENS: ("statement", lengths, {"sample_dimension": "token"}),
        OWNER: ("token", np.repeat(labels, lengths), {"instance_dimension": "statement"}),
        **{name: ("token", tokens[name].to_numpy()) for name in tokens},
    }


def compact(store: xr.Dataset) -> xr.Dataset:
    """Return a selection from a store of tokens as it is saved: whole, adjacent and renumbered."""
    ragged = Ragged.of(store)
    if not np.array_equal(ragged.index, np.arange(store.sizes["token"])):
        store = store.isel(token=ragged.index)
    return store.assign_coords(
        ragged_coords(pd.DataFrame({N_TOKENS: ragged.lengths}), pd.DataFrame())
    )


def check_adjacent(store: xr.Dataset) -> None:
    """Raise ValueError unless a stored layout is the one that `compact` makes."""
    lengths, labels = store[N_TOKENS].to_numpy(), np.arange(store.sizes["statement"])
    if not (
        lengths.dtype.kind == "i"
        and ((lengths > 0) & (lengths <= store.sizes["token"])).all()
        and lengths.sum() == store.sizes["token"]
        and np.array_equal(store.variables["statement"], labels)
        and np.array_equal(store[OWNER], np.repeat(labels, lengths))
    ):
        raise ValueError("the tokens do not add up to the statements")
