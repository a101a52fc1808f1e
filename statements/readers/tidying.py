"""Give cells the same types whichever format they were saved in."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from ...core.cells import is_blank, restore_formula
from ...core.errors import warn
from ...core.numbers import GAPS, doubtful_number, read_numbers
from ...core.schema import CORE_COLUMNS
from ...core.table import header_key
from ...core.text.messages import excerpt
from .grids import Cells

_BOOLEANS = {"true": True, "false": False}


def tidy(cells: Cells, verbatim: Collection[str], untrimmed: Collection[str] = ()) -> Cells:
    """Trim cells and drop empty rows; in text files and sheets, read numbers and booleans.

    Columns named in ``verbatim`` stay text, and those in ``untrimmed`` keep their outer spaces.
    """
    frame = cells.frame
    keys = [header_key(name) for name in frame.columns]
    written_by_us = cells.untyped and tuple(keys[: len(CORE_COLUMNS)]) == CORE_COLUMNS
    columns = []
    for position, key in enumerate(keys):
        values = [_clean(value, key not in untrimmed) for value in frame.iloc[:, position].tolist()]
        if written_by_us:
            values = [restore_formula(value) for value in values]
        columns.append(values if key in verbatim else typed_column(cells, key, values))
    tidied = pd.DataFrame(dict(enumerate(columns)), index=frame.index, dtype=object)
    kept = tidied.notna().any(axis="columns").to_numpy()
    numbers = [number for number, keep in zip(cells.row_numbers, kept, strict=True) if keep]
    return replace(
        cells, frame=tidied.set_axis(frame.columns, axis="columns")[kept], row_numbers=numbers
    )


def _clean(value: Any, trim: bool) -> Any:
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return value
    # macOS writes accents apart from their letters, which would split groups and tokens.
    return unicodedata.normalize("NFC", value.strip() if trim else value)


def typed_column(cells: Cells, name: str, values: list[Any]) -> list[Any]:
    """Type a column of a text file or sheet, and warn if it holds numbers that cannot be read."""
    if not cells.untyped:
        return values
    decimal = cells.points_are_decimal
    if doubt := doubtful_number(_spelled(values) - _gaps(values), points_are_decimal=decimal):
        warn(
            f"{cells.source}, row {cells.row_numbers[values.index(doubt)]}: {excerpt(doubt)} in "
            f"{excerpt(name)} could be thousands or a fraction, so the column stays text. Write "
            "its numbers without marks for thousands, and fractions with a digit more or less."
        )
    return typed(values, points_are_decimal=decimal)


def typed(values: list[Any], *, points_are_decimal: bool = True) -> list[Any]:
    """Read a column of text as booleans or numbers, if all but its gaps is of one such kind.

    A column stays text if that would merge two of its values, such as the versions 3.1 and 3.10.
    """
    gaps = _gaps(values)
    present = _spelled(values) - gaps
    meaning: dict[str, Any] | None
    if not present and all(value is None or isinstance(value, str) for value in values):
        return values
    if all(value.lower() in _BOOLEANS for value in present):
        meaning = {value: _BOOLEANS[value.lower()] for value in present}
    else:
        meaning = read_numbers(present, points_are_decimal=points_are_decimal)
        if meaning is None or len(set(meaning.values())) < len(meaning):
            return values
    meaning |= dict.fromkeys(gaps)
    return [meaning[value] if isinstance(value, str) else value for value in values]


def _spelled(values: list[Any]) -> set[str]:
    return {value for value in values if isinstance(value, str)}


def _gaps(values: list[Any]) -> set[str]:
    return {value for value in _spelled(values) if value.lower() in GAPS}
