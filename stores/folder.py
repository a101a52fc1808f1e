"""A store's place on disk: one writer at a time, and replacement in one step."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .encoding import CODECS
from .errors import ProbestatsError, StoreError, listing
from .schema import FORMAT, FORMAT_VERSION

_ASK_TO_OVERWRITE = "Choose another path, or pass overwrite=True (--overwrite)."

PathLike = str | os.PathLike[str]


def resolve(path: PathLike) -> Path:
    """Return a path that stays right when the working directory changes."""
    return Path(path).expanduser().resolve()


def is_occupied(path: Path) -> bool:
    """Say whether anything but an empty folder is at ``path``."""
    return path.exists() and not (path.is_dir() and not any(path.iterdir()))


def read_root(path: Path) -> dict[str, Any]:
    """Read the committed metadata, and refuse what this version cannot safely open."""
    root = _own_root(path)
    version = root["attributes"].get("format_version")
    if version != FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version!r}, and this probestats reads version "
            f"{FORMAT_VERSION}. Upgrade probestats."
        )
    try:
        arrays = committed_arrays(root)
        codecs = {codec["name"] for array in arrays.values() for codec in array["codecs"]}
        unsafe = [
            name for name in arrays if not (name.isascii() and name.replace("_", "").isalnum())
        ]
    except (KeyError, TypeError, AttributeError):
        raise StoreError(
            f"{path} has no valid list of its arrays in zarr.json: it is damaged, or another "
            "program has written to it. Restore it from a copy."
        ) from None
    if unsafe or codecs - CODECS:
        raise StoreError(
            f"{path} uses array names or codecs that probestats never writes "
            f"({listing([*unsafe, *sorted(codecs - CODECS)])}), so it was not opened."
        )
    return root


def committed_arrays(root: dict[str, Any]) -> dict[str, Any]:
    """Return each array's metadata as of the last commit."""
    arrays: dict[str, Any] = root["consolidated_metadata"]["metadata"]
    return arrays


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of ``path``. The system frees the lock if the process dies."""
    if (path.parent / "zarr.json").exists():
        raise StoreError(f"{path} lies inside a Zarr store. Choose a path beside that store.")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(_beside(path, "lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise StoreError(
            f"Another process is writing to {path}. Wait for it, or write to a store of your own."
        ) from None
    try:
        _tidy(path)
        yield
    finally:
        # Removed while held; filelock retries if it gets hold of a file that is gone.
        with suppress(OSError):
            _beside(path, "lock").unlink()
        lock.release()


def check_replaceable(path: Path, kind: str, overwrite: bool) -> None:
    """Refuse to replace anything unasked, and even when asked anything but a store of this kind."""
    if not is_occupied(path):
        return
    try:
        found = _own_root(path)["attributes"].get("kind")
    except StoreError:
        raise StoreError(
            f"{path} exists and is not a probestats store, so it is never overwritten. "
            "Choose another path, or remove it yourself."
        ) from None
    if found != kind:
        raise StoreError(
            f"{path} already exists and is of the kind {found!r}, so it is never overwritten with "
            f"{kind!r}. Choose another path."
        )
    if not overwrite:
        raise StoreError(f"{path} already exists. {_ASK_TO_OVERWRITE}")


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse to write a file over a folder, or over another file unasked."""
    if path.is_dir():
        raise ProbestatsError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise ProbestatsError(f"{path} already exists. {_ASK_TO_OVERWRITE}")


def write_file(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Write a file whole or not at all."""
    check_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path, f"{os.getpid()}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a folder beside ``path`` that takes its place on success. Needs the lock."""
    draft = _beside(path, "draft")
    try:
        yield draft
        if path.exists():
            path.rename(_beside(path, "replaced"))
        draft.rename(path)
    finally:
        _tidy(path)


def _tidy(path: Path) -> None:
    replaced = _beside(path, "replaced")
    if replaced.exists() and not path.exists():
        replaced.rename(path)
    shutil.rmtree(replaced, ignore_errors=True)
    shutil.rmtree(_beside(path, "draft"), ignore_errors=True)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _own_root(path: Path) -> dict[str, Any]:
    if not path.exists():
        replaced = _beside(path, "replaced")
        hint = f" A save was interrupted; rename {replaced} to get it back."
        raise StoreError(f"There is no store at {path}." + (hint if replaced.exists() else ""))
    try:
        root: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())
        ours = root["attributes"]["format"] == FORMAT
    except (FileNotFoundError, NotADirectoryError):
        raise StoreError(f"{path} is not a store: a store is a folder with a zarr.json.") from None
    except ValueError:
        raise StoreError(f"{path}: zarr.json is damaged. Restore the store from a copy.") from None
    except (KeyError, TypeError):
        ours = False
    if not ours:
        raise StoreError(
            f"{path} is Zarr data that probestats did not write. "
            "Bring arrays from elsewhere in with stores.from_arrays()."
        )
    return root
