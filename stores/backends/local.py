"""A store in a local folder: one writer at a time, and replacement in one step."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ...core.errors import ProbestatsError, StoreError
from ...core.files import ASK_TO_OVERWRITE, beside, read_file
from ..format.metadata import ROOT
from .source import Source


@dataclass(frozen=True)
class Folder(Source):
    """A store in a folder on this machine."""

    path: Path

    @property
    def name(self) -> str:
        """What to call the store in a message."""
        return str(self.path)

    def read(self, key: str, limit: int) -> bytes | None:
        """Return a file, cut after ``limit`` + 1 bytes; None if it is absent."""
        return read_file(self.path / key, limit)

    def size(self) -> int:
        """Return the bytes of all files."""
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())

    def _explain_absence(self) -> str:
        if self.path.exists():
            return f"{self.path} is not a store: a store is a folder with a {ROOT}."
        replaced = beside(self.path, "replaced")
        hint = (
            f" A save was interrupted; run it again, or rename {replaced} to get the old one back."
        )
        return f"There is no store at {self.path}." + (hint if replaced.exists() else "")


def is_occupied(path: Path) -> bool:
    """Say whether anything but an empty folder is at ``path``."""
    return path.exists() and not (path.is_dir() and not any(path.iterdir()))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of ``path``. The system frees the lock if the process dies."""
    if (path.parent / ROOT).exists():
        raise StoreError(f"{path} lies inside a Zarr store. Choose a path beside that store.")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(beside(path, "lock"), timeout=0)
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
            beside(path, "lock").unlink()
        lock.release()


def check_replaceable(path: Path, kind: str, overwrite: bool) -> None:
    """Refuse to replace anything unasked, and even when asked anything but a store of this kind."""
    if Path.cwd().resolve().is_relative_to(path):
        raise StoreError(
            f"A store takes the place of its folder, and {path} is or holds the working folder. "
            "Name a new one, such as run.zarr."
        )
    if not is_occupied(path):
        return
    try:
        existing_kind = Folder(path).read_root()["attributes"].get("kind")
    except StoreError:
        raise StoreError(
            f"{path} exists and is not a probestats store, so it is never overwritten. "
            "Choose another path, or remove it yourself."
        ) from None
    if existing_kind != kind:
        raise StoreError(
            f"{path} already exists and is of the kind {existing_kind!r}, so it is never "
            f"overwritten with {str(kind)!r}. Choose another path."
        )
    if not overwrite:
        raise StoreError(f"{path} already exists. {ASK_TO_OVERWRITE}")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a folder beside ``path`` that takes its place on success. Needs the lock."""
    if path.suffix.lower() == ".zip":
        raise ProbestatsError(
            f"A store is written as a folder, and {path} is named like a zip. "
            "Choose another name; 'probestats pack' (stores.pack) makes a zip."
        )
    with workspace(path) as draft:
        yield draft
        if path.exists():
            # A plain file that the user has put into the old store's folder is no part of it.
            for file in filter(Path.is_file, path.iterdir()):
                if file.name not in (ROOT, "README.md"):
                    shutil.copy2(file, draft)
            path.rename(beside(path, "replaced"))
        draft.rename(path)


@contextmanager
def workspace(path: Path) -> Iterator[Path]:
    """Yield a name beside ``path`` that is cleared afterwards, or by the next writer."""
    try:
        yield beside(path, "draft")
    finally:
        _tidy(path)


def _tidy(path: Path) -> None:
    replaced = beside(path, "replaced")
    if replaced.exists() and not path.exists():
        replaced.rename(path)
    shutil.rmtree(replaced, ignore_errors=True)
    shutil.rmtree(beside(path, "draft"), ignore_errors=True)
