"""The user's own words for the column ``label``, which holds only 1, 0 and -1."""

from __future__ import annotations

from typing import TypedDict

import pandas as pd

from ..cells import as_text, is_blank
from ..schema import UNLABELLED

#: Names the column that the label was read from, unless that needs no saying.
LABEL_COLUMN = "label_column"
#: Keeps the words of a column that was itself named ``label``.
LABEL_AS_GIVEN = "label_as_given"
#: Longer values are texts, such as two system prompts, and not the names of classes.
_LONGEST_NAME = 40


class LabelNames(TypedDict):
    """The column that the label was read from, and its words for 0 and for 1."""

    column: str
    classes: list[str]


def label_names(table: pd.DataFrame) -> LabelNames | None:
    """Return the words of the column that the label was read from, if the two still agree.

    No other column will do, though it agree with the label: that may be a perfect confound.
    """
    if not {"label", LABEL_COLUMN} <= set(table):
        return None
    rows = table[table["label"] != UNLABELLED]
    sources = rows[LABEL_COLUMN].unique()
    if len(sources) != 1 or (name := sources[0]) not in rows or set(rows["label"]) != {0, 1}:
        return None
    words = [_only_word(rows[name][rows["label"] == value]) for value in (0, 1)]
    if not all(words) or words[0].lower() == words[1].lower():
        return None
    return {"column": "label" if name == LABEL_AS_GIVEN else name, "classes": words}


def _only_word(cells: pd.Series) -> str:
    """Return the one short word that all cells hold, in any letter case; or nothing."""
    distinct = cells.unique()
    if len(distinct) > _LONGEST_NAME or any(map(is_blank, distinct)):
        return ""
    first, *others = (as_text(cell).strip() for cell in distinct)
    is_one = all(word.lower() == first.lower() for word in others)
    return first if is_one and len(first) <= _LONGEST_NAME else ""
