"""Explain each term of a report where it first appears."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

_TERMS = Path(__file__).parent / "templates" / "glossary.toml"


class Glossary:
    """Remembers which terms a page has yet to explain. ``level`` is that of its intervals."""

    def __init__(self, level: str) -> None:
        self._left, self._level = tomllib.loads(_TERMS.read_text(encoding="utf-8"))["term"], level

    def new_in(self, texts: Iterable[str]) -> list[tuple[str, str]]:
        """Return the terms that appear here for the first time, with what they mean."""
        text = "\n".join(texts)
        new = [term for term in self._left if re.search(term["pattern"], text)]
        self._left = [term for term in self._left if term not in new]
        return [(term["name"], term["meaning"].format(level=self._level)) for term in new]
