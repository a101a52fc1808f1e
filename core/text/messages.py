"""Spell values and users' text for a message, so that the text stays text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable


def listing(values: Iterable[object], limit: int = 12) -> str:
    """Join values for a message, quoting text so that control characters stay inert."""
    shown = [excerpt(value) if isinstance(value, str) else str(value) for value in values]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def spell_layers(layers: Iterable[int]) -> str:
    """Write layer numbers as the command line takes them: 3,12-20."""
    runs: list[list[int]] = []
    for layer in sorted(layers):
        if runs and layer == runs[-1][1] + 1:
            runs[-1][1] = layer
        else:
            runs.append([layer, layer])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def spell_heads(heads: Iterable[tuple[int, int]], limit: int = 8) -> str:
    """Write (layer, head) pairs as the command line takes them: "heads 11.7, 12.4"."""
    names = [f"{layer}.{head}" for layer, head in heads]
    more = f" and {len(names) - limit} more" * (len(names) > limit)
    return f"head{'s' * (len(names) > 1)} {', '.join(names[:limit])}{more}"


def inert(text: object) -> str:
    """Spell out control characters, so that text cannot drive a terminal or reorder a line."""
    return "".join(
        repr(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs")
        or character in "\u202d\u202e\u2066\u2067"
        else character
        for character in str(text)
    )


def shorten(text: str, limit: int) -> str:
    """Cut text to ``limit`` characters, the last of which is then an ellipsis."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def excerpt(text: object, limit: int = 60) -> str:
    """Quote the start of a user's text for a message."""
    return repr(shorten(str(text), limit))
