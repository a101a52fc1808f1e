"""Know whether the files that a step read, such as a model's weights, have changed since."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

#: What transformers may read from a model's folder. A README or a trainer's log is not.
_MODEL_FILES = (
    "*.safetensors",
    "*model*.bin",
    "*.jinja",
    "*.model",
    "*.py",
    "merges.txt",
    "*config.json",
    "*.index.json",
    "*token*.json",
    "vocab.*",
)

#: By file name: its size, the time of its last change, and the hash of its content.
Listing = dict[str, list[Any]]


def listing_of(path: Path, known: Any = None) -> Listing:
    """Describe a file, or a model's folder. Files that are as in ``known`` are not read again."""
    files = {file for pattern in _MODEL_FILES for file in path.glob(pattern)}
    listing = {}
    for file in sorted(files if path.is_dir() else [path]):
        status = file.stat()
        state = [status.st_size, status.st_mtime_ns]
        entry = known.get(file.name) if isinstance(known, Mapping) else None
        if not (isinstance(entry, list) and entry[:-1] == state):
            entry = [*state, _content_hash(file, *state)]
        listing[file.name] = entry
    return listing


def contents(listing: Any) -> dict[str, Any] | None:
    """Return the hashes alone, which a copy keeps; None if this is no listing."""
    try:
        return {name: entry[-1] for name, entry in listing.items()}
    except (AttributeError, LookupError, TypeError):
        return None


@cache
def _content_hash(file: Path, size: int, changed: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
