"""Add columns to a finished store, leaving its activations where they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_missing, plain_column
from ...core.errors import ProbestatsError, StoreError, warn
from ...core.files import PathLike, resolve
from ...core.schema import GROUP_COLUMNS, RESERVED, SHARD
from ...core.table import TEXT_HEADERS, as_table, header_key, row_keys
from ...core.text.conversations import IS_CONVERSATION, MESSAGES
from ...core.text.messages import excerpt, listing
from ..backends import local
from ..io.open_store import open_store
from ..io.row_writer import StoreWriter

_FIXED = (*RESERVED, "dataset", "group", GROUP_COLUMNS, "n_tokens", "logprob", IS_CONVERSATION)


def add_columns(
    path: PathLike, table: pd.DataFrame | Mapping[str, Any], *, overwrite: bool = False
) -> xr.Dataset:
    """Add columns, such as further labels, to a store's folder.

    The activations are neither read nor written, and an interruption changes all or nothing.

    Parameters
    ----------
    path
        The folder of a finished store of activations.
    table
        The new columns, as a DataFrame or a dictionary. With a ``text`` or ``statement`` column,
        or the statements as its index, rows are matched by text, and statements that it leaves
        out get no value. Without, it has a row for each statement, in the store's order. Names
        are put in lower case.
    overwrite
        Replace columns of the same name, ``label`` included.

    Returns
    -------
    xarray.Dataset
        The store with its new columns, opened.

    Examples
    --------
    >>> from probestats import statements, stores
    >>> store = stores.save(statements.example_store().sel(layer=[14]), "run.zarr")
    >>> negated = [" not " in text for text in store["text"].values]
    >>> store = stores.add_columns("run.zarr", {"has_not": negated})
    >>> store["has_not"].dims
    ('statement',)
    """
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise ProbestatsError(f"The columns do not form a table ({error}).") from None
    frame = frame.rename(columns=header_key)
    if frame.columns.intersection(TEXT_HEADERS).empty and _is_reordered(frame.index):
        raise ProbestatsError(
            "The table's index is out of order, so its rows may not be in the store's order. Use "
            "sort_index() or reset_index(drop=True), or give a 'text' column to match them by."
        )
    labels, frame = frame.index, frame.reset_index(drop=True)
    if frame.columns.has_duplicates or "" in frame.columns:
        raise ProbestatsError(f"Each column needs a name of its own: got {listing(frame.columns)}.")
    target = resolve(path)
    with local.locked(target):
        writer = StoreWriter(target)
        if writer.committed < len(writer.table) or SHARD in writer.store.attrs:
            raise StoreError(f"{target} is unfinished or a shard. Resume or merge it first.")
        new = frame.drop(columns=list(TEXT_HEADERS), errors="ignore")
        _check_names(list(new), writer.store, overwrite)
        texts = row_keys(writer.table).tolist()
        if len(new.columns) == len(frame.columns) and labels.isin(texts).all():
            frame = frame.assign(text=labels)
        rows = _matching_rows(frame, texts)
        columns = {}
        for name in new:
            values = np.fromiter([*new[name].tolist(), None], dtype=object)[rows]
            columns[name] = _labels(values) if name == "label" else plain_column(values)
        if (rows < 0).any():
            warn(f"{np.sum(rows < 0)} of the store's {len(rows)} statements were given no value.")
        writer.plan(pd.DataFrame({**dict(writer.table.items()), **columns}))
    return open_store(target)


def _is_reordered(index: pd.Index) -> bool:
    """Say whether row numbers were sorted or shuffled. Those of stacked tables repeat instead."""
    return bool(index.dtype.kind in "iu" and index.is_unique and not index.is_monotonic_increasing)


def _check_names(names: list[str], store: xr.Dataset, overwrite: bool) -> None:
    if not names:
        raise ProbestatsError("The table has no column to add, besides its statements.")
    for name in names:
        taken = name in store.variables
        is_fixed = name in (
            *_FIXED,
            *store.dims,
            *[MESSAGES] * (IS_CONVERSATION in store.variables),
        )
        if is_fixed or (taken and store[name].dims != ("statement",)):
            raise ProbestatsError(
                f"{excerpt(name)} cannot be added or replaced. Give the column another name; "
                "analyses take any column with target= (--target) or groups= (--group)."
            )
        if taken and not overwrite:
            raise StoreError(
                f"The store already has a column {excerpt(name)}. Give the new one another "
                "name, or pass overwrite=True (--overwrite)."
            )


def _matching_rows(frame: pd.DataFrame, texts: list[str]) -> np.ndarray:
    """Return the table's row for each statement, or -1."""
    key = next((name for name in TEXT_HEADERS if name in frame), None)
    if key is None and len(frame) != len(texts):
        raise ProbestatsError(
            f"The table has {len(frame)} rows and the store {len(texts)} statements. "
            "Give one row for each, or a 'text' column to match them by."
        )
    given = texts if key is None else [as_text(text) for text in frame[key]]
    if given == texts:
        return np.arange(len(texts))
    known = set(texts)
    if unknown := [text for text in given if text not in known]:
        raise ProbestatsError(
            f"{len(unknown)} of the table's statements are not in the store: "
            f"{listing(unknown, 3)}. Spell them as it does, or remove them."
        )
    cells = [[None if is_missing(v) else as_text(v) for v in row] for row in frame.to_numpy(object)]
    first: dict[str, int] = {}
    for row, text in enumerate(given):
        if cells[first.setdefault(text, row)] != cells[row]:
            raise ProbestatsError(
                f"The table gives {excerpt(text)} twice, with different values. Remove one, or "
                "list all of the store's statements in its order."
            )
    return np.array([first.get(text, -1) for text in texts])


def _labels(values: np.ndarray) -> np.ndarray:
    table = as_table(pd.DataFrame({"text": "-", "label": values}, dtype=object))
    return np.asarray(table["label"])
