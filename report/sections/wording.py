"""How answers spell layers, tests and limits. Every number is read from a result."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import xarray as xr

from ...core.text.messages import spell_layers
from ..display_names import about_target, subject

#: More cases than this are summed up, and not listed one by one.
MOST_LISTED = 3
_LONGEST_SPAN = 24


def short_subject(result: xr.Dataset) -> str:
    """Name a result as `subject` does, but count its data sets if they are many."""
    count = len(result.attrs.get("datasets", ()))
    if count <= MOST_LISTED:
        return subject(result)
    return f"{count} data sets" + about_target(result, " ({})")


def pvalue(cell: xr.Dataset, name: str = "pvalue_adjusted") -> str:
    """Write a cell's p-value, if it has one."""
    value = cell[name].item() if name in cell else math.nan
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.2g}"


def evidence(cell: xr.Dataset, name: str = "pvalue_adjusted") -> dict[str, object]:
    """Return the last columns of a cell's row: its adjusted test, and how many groups it has."""
    return {"adjusted p": pvalue(cell, name), "groups": int(np.max(cell["n_groups"].values))}


def spans(layers: Iterable[int]) -> str:
    """List layers, or count them if they are too scattered to read."""
    numbers = sorted(map(int, layers))
    spelled = spell_layers(numbers).replace(",", ", ")
    if len(spelled) > _LONGEST_SPAN:
        return f"{len(numbers)} between {numbers[0]} and {numbers[-1]}"
    return spelled


def series(words: Iterable[str], last_word: str = "and") -> str:
    """Join words as "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} {last_word} {last}" if first else last


def some(count: int, total: int, noun: str) -> str:
    """Count cases, as in "3 of 4 pairs" or "all 4 pairs"."""
    if count == total:
        return f"both {noun}" if total == 2 else f"all {total} {noun}"
    return f"{count or 'none'} of {total} {noun}"


def capital(words: str) -> str:
    """Begin a sentence with our own words."""
    return words[:1].upper() + words[1:]
