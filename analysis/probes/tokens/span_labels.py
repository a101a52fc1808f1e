"""Labels that mark parts of a reply, turned into a label for each token."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....core.cells import as_text, is_blank, parse_list
from ....core.errors import ProbestatsError
from ....core.text.conversations import conversations_of, last_reply, text_of
from ....core.text.messages import excerpt
from ....stores.format.ragged import Ragged
from ...engine.sample import StoreSample

_PLACES = ("token_message", "token_start", "token_stop")


def token_labels(sample: StoreSample, tokens: Ragged, spans: str) -> np.ndarray:
    """Give marked tokens their row's class, and all others the other class.

    A row of the marked class that marks nothing counts as marked throughout.
    """
    store, owners = sample.activations.store, tokens.owners
    if spans in store.variables and store[spans].dims == ("token",):
        marked = store[spans].to_numpy()[tokens.index] == 1
    else:
        marked = _marked_tokens(sample, tokens, spans)
    has_marks = np.logical_or.reduceat(marked, tokens.starts[:-1])
    classes = np.unique(sample.y[has_marks])
    if len(classes) != 1:
        rows = "rows of both classes" if len(classes) else "no row"
        raise ProbestatsError(
            f"{excerpt(spans)} marks spans in {rows}. It must mark what puts a row into one class "
            f"of {excerpt(sample.target.name)}."
        )
    if (whole := (sample.y == classes[0]) & ~has_marks).any():
        sample.note(f"{whole.sum()} rows mark no span, so their label applies to all their tokens.")
    return np.asarray(np.where(marked | whole[owners], classes[0], 1 - classes[0]), dtype=np.int8)


def _marked_tokens(sample: StoreSample, tokens: Ragged, spans: str) -> np.ndarray:
    store, cells = sample.activations.store, sample.column(spans)
    if not set(_PLACES) <= set(store.variables):
        raise ProbestatsError(
            "The store does not say where in the text its tokens are. Give spans= the name of a "
            "coordinate on 'token' that is 1 inside a span and 0 outside."
        )
    message, start, stop = (store[name].to_numpy()[tokens.index] for name in _PLACES)
    marked = np.zeros(len(message), dtype=bool)
    rows = zip(sample.table["text"], conversations_of(sample.table), cells, strict=True)
    for row, (text, chat, cell) in enumerate(rows):
        number = (last_reply(chat) or 0) if chat else 0
        own, where = slice(*tokens.starts[row : row + 2]), f"In {excerpt(text)}, the span"
        for first, last in _characters(cell, text_of(chat[number]) if chat else text, where):
            inside = (message[own] == number) & (start[own] < last) & (stop[own] > first)
            marked[own] |= inside
    return marked


def _characters(cell: Any, reply: str, where: str) -> Iterator[tuple[int, int]]:
    """Yield where each of a cell's spans starts and stops. A text marks its every occurrence."""
    for span in _listed(cell):
        if isinstance(span, dict):
            ends = [span.get("start"), span.get("end", span.get("stop"))]
            span = span.get("text") if None in ends else ends
        if isinstance(span, str) and (words := unicodedata.normalize("NFC", span).strip()):
            if (first := reply.find(words)) < 0:
                raise ProbestatsError(
                    f"{where} {excerpt(span)} is not in the last reply. Spell it as the reply "
                    "does, or give it as [start, stop] characters."
                )
            while first >= 0:
                yield first, first + len(words)
                first = reply.find(words, first + len(words))
        elif _is_range(span) and 0 <= span[0] < span[1] <= len(reply):
            yield span[0], span[1]
        else:
            raise ProbestatsError(
                f"{where} {excerpt(as_text(span))} is neither a text nor [start, stop] within the "
                f"{len(reply)} characters of the last reply."
            )


def _listed(cell: Any) -> list[Any]:
    """Read a cell as a list of spans; one that holds no list is itself a span."""
    if is_blank(cell):
        return []
    parsed = parse_list(as_text(cell))
    if isinstance(parsed, dict) or _is_range(parsed):
        return [parsed]
    return parsed if isinstance(parsed, list) else [as_text(cell)]


def _is_range(span: Any) -> bool:
    return isinstance(span, list | tuple) and [type(end) for end in span] == [int, int]
