"""Read a store's columns as targets, features and units."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.cells import as_text, binary, is_blank, truth_value
from ...core.errors import ProbestatsError
from ...core.numbers import as_numbers
from ...core.schema import GROUP_COLUMNS, UNLABELLED
from ...core.table import find_column
from ...core.text.messages import excerpt, listing
from .options import as_list


def column(table: pd.DataFrame, name: str, source: str = "The store") -> pd.Series:
    """Return a column by name, in any letter case."""
    header = find_column(table.columns, name) if isinstance(name, str) else None
    if header is None:
        raise ProbestatsError(
            f"{source} has no column {excerpt(name)}. It has {listing(table.columns, 30)}."
        )
    return table[header]


def unit_codes(
    table: pd.DataFrame, groups: str | Sequence[str] | None
) -> tuple[np.ndarray, str, int]:
    """Return (row, slot) unit codes, the unit's name, and how many rows fell back on ``group``.

    With several columns, a value is one unit wherever it stands: 57 as ``n1`` or as ``n2``.
    """
    if groups is None:
        return np.arange(len(table)), "statement", 0
    names = as_list(groups)
    if not names:
        raise ProbestatsError("groups is empty. Name a column, or pass None for independent rows.")
    stated = table.get(GROUP_COLUMNS, pd.Series(None, index=table.index, dtype=object))
    cells = _cells(table, names) if names != ["group"] else [[] for _ in range(len(table))]
    used = dict.fromkeys([" and ".join(names)] if any(cells) else [])
    without_unit = np.array([not row for row in cells])
    for spelled, rows in table[without_unit].groupby(stated[without_unit].fillna(""), sort=False):
        own = _own_columns(str(spelled))
        used[" and ".join(own)] = None
        for row, values, group in zip(rows.index, _cells(rows, own), rows["group"], strict=True):
            cells[row] = values or [as_text(group)]
    width = max(map(len, cells))
    padded = np.array([row + row[-1:] * (width - len(row)) for row in cells], dtype=object)
    codes = pd.factorize(padded.ravel(), sort=True)[0].reshape(padded.shape)
    return codes, "; ".join(used), int(without_unit.sum()) if names != ["group"] else 0


def _own_columns(spelled: str) -> list[str]:
    try:
        names = json.loads(spelled) if spelled else ["group"]
    except ValueError:
        names = None
    if not isinstance(names, list):
        raise ProbestatsError(
            f'The column {GROUP_COLUMNS!r} must hold lists such as ["n1", "n2"], '
            f"not {excerpt(spelled)}."
        )
    return names


def _cells(table: pd.DataFrame, names: Sequence[str]) -> list[list[str]]:
    rows = zip(*(column(table, name) for name in names), strict=True)
    return [[as_text(value) for value in row if not is_blank(value)] for row in rows]


def numeric(values: pd.Series) -> np.ndarray:
    """Return a binary or continuous column as floats."""
    values = values.infer_objects()
    if values.dtype.kind not in "fiub":
        if values.nunique() > 2 and np.isfinite(spelled := as_numbers(values)).all():
            return spelled
        if values.nunique() > 2 and any(truth_value(value) is None for value in values.unique()):
            raise ProbestatsError(
                f"The column {excerpt(values.name)} holds text ({listing(values.unique(), 5)}). "
                "Use a column of numbers, or of two values."
            )
        return binary(values)[0].astype(float)
    numbers: np.ndarray = values.to_numpy(dtype=float)
    if not np.isfinite(numbers).all():
        raise ProbestatsError(f"The column {excerpt(values.name)} holds infinite values.")
    return numbers


def missing(values: pd.Series) -> np.ndarray:
    """Mark the rows that have no value."""
    blank = np.array(values.map(is_blank), dtype=bool)
    return blank | np.array(values == UNLABELLED) if values.name == "label" else blank
