"""Read single members of a zip that may be remote. Nothing is ever unpacked to disk."""

from __future__ import annotations

import os
import re
import threading
import uuid
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, cast

from ...core.errors import StoreError
from ...core.text.messages import excerpt, listing
from ..format.metadata import REMEDY, ROOT
from .remote import RemoteFile
from .source import Source

_MAX_DIRECTORY_BYTES = 2**27
#: A member's header has 30 bytes, and then a name and extra fields of under 64 KiB each.
_LONGEST_HEADER = 30 + 2 * 2**16
_ESCAPING = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)
_reading_directory = threading.Lock()


@dataclass(frozen=True)
class LocalFile:
    """A file on this machine, read in pieces as a `RemoteFile` is."""

    path: Path

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return str(self.path)

    def size(self) -> int:
        """Return its length."""
        with self._open() as file:
            return file.seek(0, os.SEEK_END)

    def read_range(self, start: int, stop: int) -> bytes:
        """Return some of its bytes."""
        with self._open() as file:
            file.seek(start)
            return file.read(stop - start)

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            raise StoreError(f"There is no store at {self.path} any more.") from None


File = LocalFile | RemoteFile


@dataclass(frozen=True)
class Zip(Source):
    """A store in a zip, at its top or in a folder within it."""

    file: File
    #: Lets each process read the directory once, without carrying it along in a pickle.
    cache_key: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def name(self) -> str:
        """What to call the store in a message."""
        return self.file.name

    @property
    def is_remote(self) -> bool:
        """Whether the zip is behind a URL."""
        return isinstance(self.file, RemoteFile)

    def read(self, key: str, limit: int) -> bytes | None:
        """Return a member, cut after ``limit`` + 1 bytes; None if it is absent."""
        with _reading_directory:
            archive = _cached_archive(self)
        return archive.read(key, limit)

    def size(self) -> int:
        """Return the zip's length."""
        return self.file.size()

    def afresh(self) -> Source:
        """Return the same zip, with its directory still to be read."""
        return Zip(self.file)


@lru_cache(maxsize=64)
def _cached_archive(source: Zip) -> _Archive:
    return _Archive(source.file)


class _Archive:
    """A `zipfile.ZipFile` whose directory has been checked, and which threads can share."""

    def __init__(self, file: File) -> None:
        self._name = file.name
        self._reader = _RangeReader(file, file.size())
        try:
            self._zip = zipfile.ZipFile(cast(BinaryIO, self._reader))
            starts = sorted(member.header_offset for member in self._zip.infolist())
            spans = list(pairwise([*starts, self._zip.start_dir]))
            if not all(0 <= start < stop for start, stop in spans):
                raise ValueError("members overlap")
        except StoreError:
            raise
        except _DAMAGE:
            raise StoreError(
                f"{file.name} is not a store: it is no folder, and no zip or not a whole one. "
                "If it was downloaded, download it again."
            ) from None
        for member in self._zip.infolist():  # Some Windows tools write backslashes.
            member.filename = member.filename.replace("\\", "/")
        _check_members(self._zip.infolist(), file.name)
        self._members = {member.filename: member for member in self._zip.infolist()}
        self._stops = dict(spans)
        self._prefix = _store_folder(self._zip.namelist(), file.name)

    def read(self, key: str, limit: int) -> bytes | None:
        if (member := self._members.get(self._prefix + key)) is None:
            return None
        start = member.header_offset
        # Deflate lengthens what it cannot compress, by an eighth at most.
        longest = _LONGEST_HEADER + min(member.compress_size, limit + limit // 8 + 64)
        self._reader.prefetch(start, min(self._stops[start], start + longest))
        try:
            with self._zip.open(member) as opened:
                return opened.read(limit + 1)
        except _DAMAGE:
            raise StoreError(
                f"{self._name}: {excerpt(member.filename)} is damaged in the zip. {REMEDY}"
            ) from None
        finally:
            self._reader.prefetched = None


class _RangeReader(threading.local):
    """The file object that `zipfile` reads, with a position and a buffer for each thread.

    `zipfile` reads a member in three steps and under a lock, so on a plain remote file it would
    make three requests for each chunk, one at a time. A member is therefore fetched beforehand.
    """

    def __init__(self, file: File, size: int) -> None:
        self._file = file
        self._size = size
        self._position = 0
        self.prefetched: tuple[int, bytes] | None = None

    def prefetch(self, start: int, stop: int) -> None:
        self.prefetched = start, self._file.read_range(start, stop)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Before the start of the file.")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(self._size, start + size)
        if self.prefetched:
            offset, buffer = self.prefetched
            content = buffer[start - offset : stop - offset]
        elif stop - start > _MAX_DIRECTORY_BYTES:
            raise StoreError(
                f"{self._file.name} declares a directory of {stop - start:,} bytes, and "
                f"the limit is {_MAX_DIRECTORY_BYTES:,}. If that is meant, unpack it."
            )
        else:
            content = self._file.read_range(start, stop) if start < stop else b""
        self._position += len(content)
        return content


def _check_members(members: list[zipfile.ZipInfo], zip_name: str) -> None:
    plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    counts = Counter(member.filename for member in members)
    faults = {
        "lead out of the zip": [name for name in counts if _ESCAPING.search(name)],
        "stand twice": [name for name, count in counts.items() if count > 1],
        "are encrypted, or compressed by another method than deflate": [
            m.filename for m in members if m.flag_bits & 1 or m.compress_type not in plain
        ],
    }
    for fault, names in faults.items():
        if names:
            raise StoreError(
                f"{zip_name} has members that {fault} ({listing(names, 3)}), so it was not "
                "opened. Ask for a zip made by 'probestats pack'."
            )


def _store_folder(names: list[str], zip_name: str) -> str:
    """Return the prefix of the store's members: "" or a folder with its closing slash."""
    roots = [name for name in names if name.rpartition("/")[2] == ROOT]
    prefix = min(roots, key=lambda name: name.count("/"), default="").removesuffix(ROOT)
    if strays := [name for name in roots if not name.startswith(prefix)]:
        raise StoreError(
            f"{zip_name} holds more than one store ({listing([prefix, strays[0]])}). "
            "Unpack it, and open one of them."
        )
    return prefix
