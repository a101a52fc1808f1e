"""Say which of another tool's per-token vectors belong to which statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...core.cells import plain_column
from ...core.errors import ProbestatsError, warn
from ...core.table import find_column, free_name, header_key
from ...core.text.messages import excerpt, listing
from ..format.ragged import N_TOKENS, OWNER, SINK, Ragged

Lengths: TypeAlias = str | Sequence[int] | np.ndarray | None
TokenColumns: TypeAlias = pd.DataFrame | Mapping[str, Any] | None


def with_tokens(
    rows: pd.DataFrame, lengths: Lengths, columns: TokenColumns = None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the table with its ``n_tokens``, and the tokens' columns; None without ``lengths``."""
    if lengths is None:
        if columns is not None:
            raise ProbestatsError("tokens= describes the tokens of a store, so it needs lengths=.")
        return rows, None
    counts = _counts(rows, lengths)
    given = _given(columns, int(counts.sum()))
    within = Ragged.adjacent(counts).places
    # Only a real position says that a token is the first of its sequence.
    sinks = given["token_position"] == 0 if "token_position" in given else within < 0
    tokens = pd.DataFrame({"token_position": within, SINK: sinks} | given)
    if N_TOKENS in rows and np.array_equal(rows[N_TOKENS], counts):
        rows = rows.drop(columns=N_TOKENS)
    return keep_apart(rows, [N_TOKENS, "token", OWNER, *tokens]).assign(n_tokens=counts), tokens


def keep_apart(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Rename the user's columns that have a name which the store needs for itself."""
    for name in rows.columns.intersection(names):
        kept = free_name(name, rows.columns)
        warn(f"The store computes {name!r} itself; your column is kept as {kept!r}.")
        rows = rows.rename(columns={name: kept})
    return rows


def _counts(rows: pd.DataFrame, lengths: Any) -> np.ndarray:
    if isinstance(lengths, str):
        name = find_column(rows.columns, lengths)
        if name is None:
            raise ProbestatsError(
                f"The table has no column {excerpt(lengths)}. It has {listing(rows.columns)}."
            )
        lengths = rows[name]
    counts = np.asarray(lengths)
    is_whole = counts.dtype.kind in "iuf" and ((counts >= 1) & (counts < 2**31)).all()
    if counts.shape != (len(rows),) or not is_whole or (counts % 1).any():
        raise ProbestatsError(
            f"lengths must be {len(rows)} whole numbers of 1 or more, one for each statement: "
            f"got {listing(counts.ravel().tolist(), 6)}."
        )
    return counts.astype(np.int64)


def _given(columns: TokenColumns, n_tokens: int) -> dict[str, np.ndarray]:
    given = {
        "token_" + header_key(name).removeprefix("token_"): plain_column(values)
        for name, values in ({} if columns is None else columns).items()
    }
    for name, values in given.items():
        if len(values) != n_tokens or name == OWNER:
            raise ProbestatsError(
                f"tokens= gives {excerpt(name)} with {len(values)} values. Each column needs "
                f"{n_tokens}, one for each token, and {OWNER!r} follows from lengths=."
            )
    return given
