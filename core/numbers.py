"""Read columns of numbers as people write them: 1,200.5 or 1.200,5, with gaps."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

#: What stands for a missing value among numbers, in lower case.
GAPS = frozenset(("na", "n/a", "#n/a", "nan", "null", "none", "-"))

_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+")
# Leading zeros mark an identifier, such as a postcode, and keep it text.
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})")
_FORM = (
    r"[+-]?((0|[1-9][0-9]{0,14}|[1-9][0-9]{0,2}(T[0-9]{3}){1,4})(D[0-9]*)?|D[0-9]+)"
    r"([eE][+-]?[0-9]{1,2})?"
)
#: By decimal mark and thousands mark.
_FORMS = {
    (decimal, thousands): re.compile(
        _FORM.replace("D", re.escape(decimal)).replace("T", re.escape(thousands))
    )
    for decimal, thousands in (".,", ",.")
}


def read_numbers(texts: Collection[str], *, points_are_decimal: bool) -> dict[str, float] | None:
    """Return each text's value, if all are numbers and `doubtful_number` finds no doubt."""
    if all(map(_INTEGER.fullmatch, texts)):
        return {text: int(text) for text in texts}
    readings = _readings(texts)
    if not readings or doubtful_number(texts, points_are_decimal=points_are_decimal):
        return None
    return readings[0]


def doubtful_number(texts: Collection[str], *, points_are_decimal: bool) -> str | None:
    """Return a text such as "1.200" if no other in its column says what the mark means.

    ``points_are_decimal`` says that a point is a decimal mark, as far as the column agrees. It does
    not if it has "1.200" beside "950": a program that pads with zeros pads every number.
    """
    marked = sorted(text for text in texts if "." in text or "," in text)
    if not marked or not all(could_be_thousands(text.replace(".", ",")) for text in marked):
        return None
    if len(_readings(texts)) < 2:
        return None
    padded = len(marked) < len(texts) and any(text.endswith("0") for text in marked)
    return None if "." in marked[0] and points_are_decimal and not padded else marked[0]


def _readings(texts: Collection[str]) -> list[dict[str, float]]:
    return [
        {text: float(text.replace(thousands, "").replace(decimal, ".")) for text in texts}
        for (decimal, thousands), form in _FORMS.items()
        if all(map(form.fullmatch, texts))
    ]


def as_numbers(values: pd.Series) -> np.ndarray:
    """Return a column as floats, with NaN where a cell has no certain value.

    Numbers are kept as text where a column spells one in two ways, as 0.5 and 0.50.
    """
    if values.dtype.kind in "fiub":
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
    texts = {value for value in values if isinstance(value, str) and value.lower() not in GAPS}
    known = read_numbers(texts, points_are_decimal=False) or {}
    cells = values.astype(object).map(lambda value: known.get(str(value), value))
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    doubt = doubtful_number(texts, points_are_decimal=False)
    return np.where(values == doubt, np.nan, numbers) if doubt else np.asarray(numbers)


def parse_numbers(texts: Iterable[str]) -> np.ndarray:
    """Return floats, with NaN for what is no number. "0,85" and "85%" are both 0.85."""
    spelled = pd.Series(list(texts), dtype=object)
    digits = spelled.str.removesuffix("%").str.strip().str.replace(",", ".")
    # Before pandas 3, to_numeric loses a float's last digits, so astype gives the values.
    numbers = digits.where(pd.to_numeric(digits, errors="coerce").notna()).astype(float)
    return np.asarray(numbers / np.where(spelled.str.endswith("%"), 100, 1))


def could_be_thousands(text: str) -> bool:
    """Say whether a number's commas could separate thousands, as in "1,234" but not "0,234"."""
    return bool(_THOUSANDS.fullmatch(text))


def has_decimal_commas(texts: Iterable[str]) -> bool:
    """Say whether a column of numbers has a comma that can only be a decimal mark."""
    return any("," in text and not could_be_thousands(text) for text in texts)
