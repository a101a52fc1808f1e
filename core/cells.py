"""Meaning of single cells and columns: missing values, text and truth values."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from .errors import ProbestatsError
from .schema import UNLABELLED
from .text.messages import excerpt, listing

_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "+1"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "0"), 0),
    "-1": UNLABELLED,
}
#: For each letter, the other spellings that show that it is a truth value.
_LETTER_FAMILIES = {
    **dict.fromkeys("tf", frozenset(("t", "f", "true", "false"))),
    **dict.fromkeys("yn", frozenset(("y", "n", "yes", "no"))),
}
_ZERO_DECIMALS = re.compile(r"(?<=[01])[.,]0*$")
_LARGEST_EXACT_FLOAT = 2**53
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def is_missing(value: Any) -> bool:
    """Say whether a cell is None, NaN, NA or NaT; lists and the text "NA" are values."""
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def is_blank(value: Any) -> bool:
    """Say whether a cell is missing or only white space."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


def as_text(value: Any) -> str:
    """Spell a cell so that 7, 7.0 and "7" agree."""
    if type(value) is str:
        return value
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def parse_list(text: str) -> Any:
    """Read JSON, or the Python notation in which pandas writes a list to CSV; else the text."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return text


def truth_value(value: Any) -> int | None:
    """Read 1, 0 or -1 from a cell in any usual spelling; None if it is something else."""
    return _TRUTH.get(_ZERO_DECIMALS.sub("", as_text(value).strip().casefold()))


def stray_letter(values: Iterable[Any]) -> Any:
    """Return a letter that is a third value and not a truth value, such as N beside T and F."""
    words = {as_text(value).strip().casefold(): value for value in values}
    for word, value in words.items():
        if word in _LETTER_FAMILIES and words.keys() & _LETTER_FAMILIES[word] == {word}:
            meanings = [truth_value(other) for other in words]
            if meanings.count(_TRUTH[word]) > 1:
                return value
    return None


def binary(values: pd.Series) -> tuple[np.ndarray, str]:
    """Return 1, 0 or -1 for missing, and the value that counts as 1.

    Truth values keep their meaning, and -1 is missing in ``label`` alone.
    Of any two other values, the later in sorted order is 1.
    """
    codes, distinct = pd.factorize(values.where(~values.map(is_blank).astype(bool)))
    truths = [truth_value(value) for value in distinct]
    are_truths = None not in truths and stray_letter(distinct) is None
    if are_truths and (values.name == "label" or UNLABELLED not in truths):
        meanings, positive = truths, "1"
    elif len(distinct) <= 2:
        last = max(distinct, key=as_text if any(isinstance(v, str) for v in distinct) else float)
        meanings, positive = [int(value == last) for value in distinct], as_text(last)
    else:
        raise ProbestatsError(
            f"The column {excerpt(values.name)} is not binary: it has {len(distinct)} values "
            f"({listing(distinct, 5)}). Add a two-valued column, for example with "
            "store.assign_coords(big=store['n1'] > 75)."
        )
    return np.array([*meanings, UNLABELLED], dtype=np.int8)[codes], positive


def plain_column(values: Iterable[Any]) -> np.ndarray:
    """Convert any column to bool, int64, float64, datetime64, or text with None for missing.

    Integers and booleans with gaps become floats, as in pandas. Columns that mix types, and
    integers that a float would round, become text.
    """
    cells = np.fromiter(values, dtype=object)
    missing = pd.isna(cells)
    cells[missing] = None
    present = cells[~missing]
    kinds = set(map(type, present))

    def all_are(*types: type) -> bool:
        return all(issubclass(kind, types) for kind in kinds)

    if kinds and all_are(bool, np.bool_) and not missing.any():
        return cells.astype(bool)
    if all_are(float, np.floating):
        return np.where(missing, np.nan, cells).astype(float)
    if all_are(int, float, np.integer, np.floating, np.bool_):
        integers = [int(value) for value in present if not isinstance(value, float | np.floating)]
        largest = max(map(abs, integers))
        if len(integers) == len(cells) and largest < 2**63:
            return np.array(integers, dtype=np.int64)
        if largest <= _LARGEST_EXACT_FLOAT:
            return np.where(missing, np.nan, cells).astype(float)
    elif kinds == {str}:
        return cells
    elif all_are(datetime, np.datetime64) and not any(getattr(v, "tzinfo", None) for v in present):
        return np.asarray(pd.to_datetime(pd.Series(cells, dtype=object)))
    return np.array([None if value is None else as_text(value) for value in cells], dtype=object)


def defuse_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip("'").startswith(_FORMULA_STARTS)
    return "'" + value if risky else value


def restore_formula(value: Any) -> Any:
    """Undo `defuse_formula`."""
    defused = isinstance(value, str) and defuse_formula(value[1:]) == value
    return value[1:] if defused else value
