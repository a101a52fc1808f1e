"""Local files: nothing is replaced unasked, and a file is written whole or not at all."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .errors import ProbestatsError
from .urls import as_url, public

ASK_TO_OVERWRITE = "Choose another path, or pass overwrite=True (--overwrite)."

#: How each kind of file begins. The last is any other that is not text, such as Parquet.
_KINDS = {
    ".zip": rb"PK\x03\x04",
    ".safetensors": rb"(?s).{4}\0{4}\{",
    ".html": rb"(?i)<!doctype html",
    "binary": rb"(?s).*\0|PAR1|\x1f\x8b|\x93NUMPY|%PDF",
}

PathLike = str | os.PathLike[str]


def resolve(path: PathLike) -> Path:
    """Return a path that stays right when the working directory changes."""
    if url := as_url(path):
        raise ProbestatsError(
            f"{public(url)} is a URL, and this needs a path on this machine. "
            "Stores are read from URLs, but written here and then uploaded."
        )
    return Path(path).expanduser().resolve()


def read_file(path: Path, limit: int) -> bytes | None:
    """Return at most ``limit`` + 1 bytes; None if no plain file is there, as a pipe would block."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, limit + 1))
    except FileNotFoundError:
        return None


def check_free(path: Path, overwrite: bool, kind: str | None = None) -> None:
    """Refuse to write a file over a folder, over another file unasked, or over another kind.

    ``kind`` is one of `_KINDS`, or "text". A file that is named as that kind counts as one.
    """
    if path.is_dir():
        raise ProbestatsError(f"{path} is a folder. Name a file to write.")
    start = read_file(path, 16) if kind and path.suffix.lower() != kind else None
    if start and next((k for k, mark in _KINDS.items() if re.match(mark, start)), "text") != kind:
        raise ProbestatsError(
            f"{path} is a file of another kind, so it is never overwritten. Choose another path."
        )
    if path.exists() and not overwrite:
        raise ProbestatsError(f"{path} already exists. {ASK_TO_OVERWRITE}")


def check_apart(outputs: Iterable[object], inputs: Iterable[object]) -> None:
    """Refuse an output that is also an input, or another output. Only local paths count."""

    def paths(values: Iterable[object]) -> list[Path]:
        named = (os.fspath(value) for value in values if isinstance(value, str | os.PathLike))
        return [resolve(name) for name in named if not re.match(r"\w\w+:/", name)]

    # An opened store knows where it lies.
    inputs = [getattr(value, "encoding", {}).get("source", value) for value in inputs]
    taken = [path for path in paths(inputs) if os.path.exists(path)]
    for path in paths(outputs):
        if path in taken or any(map(partial(_same_file, path), taken)):
            raise ProbestatsError(
                f"{path} is also read or written as something else here, and would be lost. "
                "Choose another path to write to."
            )
        taken.append(path)


def _same_file(first: Path, second: Path) -> bool:
    """Compare the files, since names that differ in case may be one file."""
    return first.exists() and second.exists() and first.samefile(second)


def write_file(path: Path, content: bytes, *, overwrite: bool, kind: str | None = None) -> None:
    """Write a file that the user has named, whole or not at all."""
    check_free(path, overwrite, kind)
    replace_file(path, content)


def replace_file(path: Path, content: bytes) -> None:
    """Write a file in one atomic step. Of writers that race, the last one wins.

    Only a killed process leaves its draft behind, as a hidden file that ends in ``.partial``.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = beside(path, f"{secrets.token_hex(4)}.partial")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def beside(path: Path, suffix: str) -> Path:
    """Return the name of a hidden file next to ``path``."""
    return path.with_name(f".{path.name}.{suffix}")
