"""The user's own words for the column ``label``, which holds only 1, 0 and -1."""

from __future__ import annotations

from typing import TypedDict

import pandas as pd

from ..cells import as_text, is_blank
from ..schema import CORE_COLUMNS, UNLABELLED

#: Keeps the words of a column that was itself named ``label``.
LABEL_AS_GIVEN = "label_as_given"
#: Longer values are texts, such as two system prompts, and not the names of classes.
_LONGEST_NAME = 40


class LabelNames(TypedDict):
    """The column that spells the label, and its words for 0 and for 1."""

    column: str
    classes: list[str]


def label_names(table: pd.DataFrame) -> LabelNames | None:
    """Find a column that agrees with the label row for row, as the one it was read from does.

    Whatever is said of the label is then true of that column. Words are preferred to numbers.
    """
    if "label" not in table or "text" not in table:
        return None
    rows = table[table["label"] != UNLABELLED]
    if set(rows["label"]) != {0, 1}:
        return None
    others = [name for name in rows if name not in CORE_COLUMNS]
    others.sort(key=lambda name: (name != LABEL_AS_GIVEN, rows[name].dtype.kind in "fiub"))
    for name in others:
        words = [_only_word(rows[name][rows["label"] == value]) for value in (0, 1)]
        if all(words) and words[0].lower() != words[1].lower():
            return {"column": "label" if name == LABEL_AS_GIVEN else str(name), "classes": words}
    return None


def _only_word(cells: pd.Series) -> str:
    """Return the one short word that all cells hold, in any letter case; or nothing."""
    distinct = cells.unique()
    if len(distinct) > _LONGEST_NAME or any(map(is_blank, distinct)):
        return ""
    first, *others = (as_text(cell).strip() for cell in distinct)
    is_one = all(word.lower() == first.lower() for word in others)
    return first if is_one and len(first) <= _LONGEST_NAME else ""
