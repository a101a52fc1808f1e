"""Find the table in a grid of cells: delimited text and spreadsheets, as people save them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

import pandas as pd

from ...core.cells import is_blank
from ...core.errors import ProbestatsError, warn
from ...core.table import header_key
from ...core.text.messages import excerpt, listing
from .limits import check_lines
from .quoting import Grid, split_line, split_rows

_SEPARATORS = ",\t;|"
_HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Header:
    """How a table's header is known: it holds one of ``names``, which are in lower case."""

    names: Sequence[str]
    #: The option by which users name that column, if there is one.
    option: str | None = None
    #: For layouts that are published with no header: the one that a row's cells imply, if any.
    implied: Callable[[Sequence[Any]], list[str] | None] | None = None

    def is_in(self, cells: Sequence[Any]) -> bool:
        """Say whether these cells are the header."""
        return any(header_key(cell) in self.names for cell in cells)


@dataclass(frozen=True)
class Cells:
    """A table's cells as they were read, and the row of its file that each row came from."""

    frame: pd.DataFrame
    row_numbers: Sequence[int]
    source: str
    untyped: bool = False
    #: Semicolons are the separator where numbers have decimal commas, and 1.200 is thousands.
    points_are_decimal: bool = True

    def locate(self, position: int) -> str:
        """Name a row for a message."""
        return f"{self.source}, row {self.row_numbers[position]}"


def read_delimited(text: str, source: str, header: Header, default: str) -> Cells:
    """Read text with whichever separator makes the header."""
    lines = text.split("\n")
    check_lines(lines, source)
    separators = default + _SEPARATORS
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0].rstrip(" "), re.IGNORECASE):
        separators, lines[0] = hint[1], ""
    # The header is found line by line, so that a stray quote in a title cannot swallow it.
    tops = {
        separator: [split_line(line, separator) for line in lines[:_HEADER_SEARCH_ROWS]]
        for separator in separators
    }
    header_rows = [
        (separator, number, cells)
        for separator, top in tops.items()
        for number, cells in enumerate(top, start=1)
        if header.is_in(cells)
    ]
    for separator, top in tops.items() if header.implied else ():
        try:
            grid, doubt = split_rows(lines, separator, 1, source)
        except ProbestatsError:
            if not header_rows and header.implied and any(map(header.implied, top)):
                raise
        else:
            if headed := _with_header(grid, header):
                return _under_header(headed, source, separator, doubt)
    if not header_rows:
        raise _no_header(source, header, list(tops.values()))
    separator, start, _ = max(header_rows, key=lambda row: (_n_filled(row[2]) > 1, -row[1]))
    grid, doubt = split_rows(lines[start - 1 :], separator, start, source)
    return _under_header(grid, source, separator, doubt)


def read_sheets(sheets: dict[str, pd.DataFrame], source: str, header: Header) -> Cells:
    """Read the one sheet of a workbook that has the header."""
    tables: dict[str, Grid] = {}
    tops = []
    for name, sheet in sheets.items():
        grid = list(enumerate(sheet.to_numpy().tolist(), start=1))
        top = [cells for _, cells in grid[:_HEADER_SEARCH_ROWS]]
        tops.append(top)
        if headed := _with_header(grid, header):
            tables[name] = headed
        elif starts := [i for i, cells in enumerate(top) if header.is_in(cells)]:
            tables[name] = grid[max(starts, key=lambda i: (_n_filled(top[i]) > 1, -i)) :]
    if not tables:
        raise _no_header(source, header, tops)
    if len(tables) > 1:
        raise ProbestatsError(
            f"{source} has tables on several sheets: {listing(tables)}. "
            "Choose one with sheet= (--sheet)."
        )
    return _under_header(tables.popitem()[1], source, None)


def _with_header(grid: Grid, header: Header) -> Grid:
    """Put its implied header on a grid whose first row, and most others, imply one; else []."""
    if header.implied is None:
        return []
    rows = list(dropwhile(lambda row: _n_filled(row[1]) < 2, grid))
    headers = [header.implied(cells) for _, cells in rows if _n_filled(cells)]
    if not headers or headers[0] is None or 2 * headers.count(None) > len(headers):
        return []
    return [(0, headers[0]), *rows]


def _under_header(grid: Grid, source: str, separator: str | None, doubt: str = "") -> Cells:
    if doubt:
        warn(doubt)
    header = ["" if is_blank(cell) else str(cell) for cell in grid[0][1]]
    keys = [header_key(cell) for cell in header]
    rows, numbers = [], []
    for number, cells in grid[1:]:
        # Files that were joined end to end repeat their header.
        if not _n_filled(cells) or [header_key(cell).lstrip("\ufeff") for cell in cells] == keys:
            continue
        if _n_filled(cells[len(header) :]):
            raise ProbestatsError(
                f"{source}, row {number}: there are {len(cells)} cells under {len(header)} "
                f"headers. If a text holds {separator!r}, put it in double quotes."
            )
        if len(cells) == 1 and _n_filled(header) > 1:
            raise ProbestatsError(
                f"{source}, row {number}: {excerpt(cells[0])} is one cell under {len(header)} "
                f"headers. Separate the cells with {separator!r}, or remove it if it is a note."
            )
        rows.append((cells + [None] * len(header))[: len(header)])
        numbers.append(number)
    kept = [i for i, key in enumerate(keys) if key or _n_filled([row[i] for row in rows])]
    frame = pd.DataFrame(rows, columns=header, dtype=object).iloc[:, kept]
    return Cells(frame, numbers, source, untyped=True, points_are_decimal=separator != ";")


def _n_filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _no_header(source: str, header: Header, readings: list[list[list[Any]]]) -> ProbestatsError:
    """Show the likeliest header: the first of the most rows that are alike in width."""
    rows = [(which, cells) for which, top in enumerate(readings) for cells in top]
    rows = [(which, cells) for which, cells in rows if _n_filled(cells)]
    if not rows:
        return ProbestatsError(f"{source} is empty.")
    alike = Counter((which, len(cells)) for which, cells in rows)
    _, likeliest = max(rows, key=lambda row: (_n_filled(row[1]) > 1, alike[row[0], len(row[1])]))
    option = f", or name the column with {header.option}= (--{header.option})" * bool(header.option)
    return ProbestatsError(
        f"{source} has no header with a column {' or '.join(map(excerpt, header.names[:2]))}. It "
        f"has {listing(str(cell) for cell in likeliest if not is_blank(cell))}. Add that "
        f"header{option}."
    )
