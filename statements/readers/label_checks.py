"""Check what the user has said about labels against all their sources together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...core.cells import as_text, is_blank
from ...core.errors import ProbestatsError, warn
from ...core.table import header_key, label_key
from ...core.text.messages import excerpt, listing


class Labels(NamedTuple):
    """A source's cells of labels, and whether they were read as numbers or many classes."""

    cells: Sequence[Any]
    are_many: bool


def check_labels(
    sources: Mapping[str, Labels], positive: str | None, unlabelled: Sequence[str]
) -> None:
    """Find mistakes that no one source shows, such as a third class in a file of its own."""
    given = {
        name: list(dict.fromkeys(as_text(cell) for cell in own.cells if not is_blank(cell)))
        for name, own in sources.items()
    }
    many = [name for name in sources if sources[name].are_many]
    if many and (two := [name for name in sources if given[name] and name not in many]):
        raise ProbestatsError(
            f"The labels of {many[0]} are numbers or many classes, and those of {two[0]} only true "
            "and false. Put the rows into one file, with a column 'dataset' to tell them apart."
        )
    if positive is None and not unlabelled:
        return
    words = list(dict.fromkeys(word for own in given.values() for word in own))
    seen, left_out = set(map(label_key, words)), set(map(label_key, unlabelled))
    for value in (value for value in unlabelled if label_key(value) not in seen):
        warn(
            f"No label is {excerpt(value)}, so unlabelled= (--unlabelled) leaves nothing out for "
            f"it. The labels are {listing(words, 6) or 'empty'}."
        )
    kept = {header_key(word): word for word in words if label_key(word) not in left_out}
    if positive is None or not kept:
        return
    if kept.pop(header_key(as_text(positive)), None) is None:
        warn(
            f"No label is {excerpt(positive)}, so every statement is negative. The labels are "
            f"{listing(kept.values(), 6)}; check the spelling of positive= (--positive)."
        )
    elif len(kept) > 1:
        warn(
            f"With {excerpt(positive)} as the positive label, {listing(kept.values(), 6)} are all "
            "negative. To leave one out, pass it as unlabelled= (--unlabelled)."
        )
