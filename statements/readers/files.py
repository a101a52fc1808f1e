"""Read the cells of a user's file, whatever its format."""

from __future__ import annotations

import gzip
import io
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.cells import is_blank
from ...core.errors import ProbestatsError
from ...core.table import header_key
from ...core.text.conversations import is_messages
from ...core.text.messages import excerpt, listing
from .columnar import ARROW_STARTS, read_arrow, read_parquet
from .decoding import decode
from .grids import Cells, Header, read_delimited, read_sheets
from .limits import MOST_BYTES, check_size

_ZIP_START = b"PK\x03\x04"
_WORKBOOK_STARTS = (_ZIP_START, b"\xd0\xcf\x11\xe0")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def dataset_name(path: Path) -> str:
    """Return a file's name without its format's endings."""
    stem = Path(path.name.removesuffix(".gz")).stem
    # Python keeps a name's bytes that are not UTF-8 as surrogates, which nothing can store.
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), stem)


def read_cells(
    path: Path, header: Header, *, encoding: str | None = None, sheet: str | None = None
) -> Cells:
    """Read the table that has the header. Content outranks the file's ending."""
    source = str(path)
    # A folder from save_to_disk of the datasets library.
    if shards := sorted(path.glob("data-*-of-*.arrow")):
        check_size(sum(shard.stat().st_size for shard in shards), source)
        return read_arrow([_unpacked(shard) for shard in shards], source)
    raw = _unpacked(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if raw.startswith(b"PAR1"):
        return read_parquet(raw, source)
    if raw.startswith(ARROW_STARTS):
        return read_arrow([raw], source)
    if raw.startswith(_WORKBOOK_STARTS):
        return read_sheets(_sheets(raw, source, sheet), source, header)
    if suffix in (".pkl", ".pickle"):
        raise ProbestatsError(
            f"{source} is a pickle, which can run code. Save it as CSV or Parquet."
        )
    text = decode(raw, source, encoding)
    if suffix in _JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _read_json(text, source, header)
    return read_delimited(text, source, header, "\t" if suffix in (".tsv", ".tab") else ",")


def _unpacked(path: Path) -> bytes:
    """Return a file's bytes. At most one byte past the limit is ever read."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            raw = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ProbestatsError(f"{path} cannot be read: {error}") from None
    check_size(len(raw), str(path))
    return raw


def _sheets(raw: bytes, source: str, sheet: str | None) -> dict[str, pd.DataFrame]:
    try:
        if raw.startswith(_ZIP_START):
            members = zipfile.ZipFile(io.BytesIO(raw)).infolist()
            check_size(sum(member.file_size for member in members), source)
        sheets: dict[str, pd.DataFrame] = pd.read_excel(
            io.BytesIO(raw), sheet_name=None, header=None, dtype=object, na_filter=False
        )
    except ProbestatsError:
        raise
    except Exception as error:  # Each of pandas's engines has exception types of its own.
        raise ProbestatsError(
            f"{source} cannot be read as an Excel workbook ({error}). Save it as .xlsx or CSV."
        ) from None
    if sheet is not None and sheet not in sheets:
        raise ProbestatsError(f"{source} has no sheet {excerpt(sheet)}, only {listing(sheets)}.")
    return sheets if sheet is None else {sheet: sheets[sheet]}


def _read_json(text: str, source: str, header: Header) -> Cells:
    values, lines = _json_values(text, source)
    records = _records(values[0], source, header) if len(values) == 1 else values
    if all(isinstance(record, str) for record in records):
        records = [{header.names[0]: record} for record in records]
    numbers = lines if len(values) > 1 else list(range(1, len(records) + 1))
    rows: list[dict[str, Any]] = []
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, dict):
            raise ProbestatsError(
                f"{source}, row {number}: {excerpt(record)} is not an object such as "
                '{"statement": "...", "label": 1}.'
            )
        row = {header_key(key): value for key, value in record.items()}
        rows.append(row if len(row) == len(record) else record)
    return Cells(pd.DataFrame(rows, dtype=object), numbers, source)


def _json_values(text: str, source: str) -> tuple[list[Any], list[int]]:
    """Parse one JSON document or several in a row, with the line on which each starts."""
    values: list[Any] = []
    lines: list[int] = []
    position, line = 0, 1

    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise ProbestatsError(
                f"{source}, from row {line}: an object has the key {excerpt(twice)} twice. "
                "Remove one."
            )
        return dict(pairs)

    decoder, content = json.JSONDecoder(object_pairs_hook=unique_keys), re.compile(r"[^\s\ufeff]")
    counted = 0
    while start := content.search(text, position):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ProbestatsError(
                f"{source}, row {error.lineno}, character {error.colno}: this is not valid JSON "
                f"({error.msg})."
            ) from None
        except RecursionError:
            raise ProbestatsError(f"{source}, row {line}: the JSON is nested too deeply.") from None
        values.append(value)
        lines.append(line)
    return values, lines


def _records(document: Any, source: str, header: Header) -> list[Any]:
    """Find the rows in the layouts that pandas and data hubs write."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    named = [part for key, part in document.items() if header.is_in([key])]
    if any(map(is_messages, named)):
        return [document]
    try:
        # A list of objects under such a name as "conversations" holds the rows, and is no column.
        if not all(_is_rows(part) for part in named):
            if all(isinstance(part, list | dict) for part in parts):
                return list(pd.DataFrame(document, dtype=object).to_dict("records"))
            return [document]
        if {"columns", "data"} <= set(document):
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    except (TypeError, ValueError):
        raise ProbestatsError(f"{source}: its columns do not all have the same length.") from None
    lists = {key: part for key, part in document.items() if _is_rows(part)}
    if len(lists) > 1:
        raise ProbestatsError(
            f"{source} holds several lists of rows ({listing(lists)}). Save each as its own file."
        )
    if lists:
        return list(lists.popitem()[1])
    indexed = all(isinstance(part, dict) or is_blank(part) for part in parts)
    return parts if indexed else [document]


def _is_rows(part: Any) -> bool:
    return isinstance(part, list) and any(isinstance(row, dict) for row in part)
