"""Split delimited text into cells, with its quotation marks as CSV has them or as plain text."""

from __future__ import annotations

import csv
import io
import re
from typing import Any

from ...core.cells import truth_value
from ...core.errors import ProbestatsError

#: Rows of cells, each with the number of the line on which it starts.
Grid = list[tuple[int, list[Any]]]


def split_line(line: str, separator: str) -> list[str]:
    """Split one line by itself; nothing if it cannot be split."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def split_rows(lines: list[str], separator: str, first_line: int, source: str) -> tuple[Grid, str]:
    """Return the rows, and a warning if they could be read in another way.

    CSV quotes a cell that holds a separator or a line break. Many files, and most with tabs, are
    written with no such rule, and there a cell that begins with a quotation mark would swallow the
    rows up to the next one. So marks are plain text if every line is a whole row without them.
    """
    try:
        grid = _quoted(lines, separator, first_line, source)
    except ProbestatsError:
        if separator == "\t" and (plain := _plain(lines, separator, first_line)):
            return plain, ""
        raise
    start = next((line for line, cells in grid if any("\n" in cell for cell in cells)), None)
    # Swallowed rows leave separators inside a cell, or a row of another width.
    swallowed = len({len(cells) for _, cells in grid if cells}) > 1 or any(
        "\n" in cell and separator in cell for _, cells in grid for cell in cells
    )
    if start is None or not swallowed or not (plain := _plain(lines, separator, first_line)):
        return grid, ""
    # Prose has commas, so lines can have the right number by chance. A column of labels settles it.
    columns = zip(*(cells for _, cells in plain[1:]), strict=True)
    if separator != "\t" and all(None in map(truth_value, column) for column in columns):
        return grid, ""
    return plain, (
        f"{source}, row {start}: a quotation mark opens here and closes on a later line. Every "
        "line is a whole row, so the file's quotation marks were read as text. If a cell does "
        "span lines, save the file as JSON Lines."
    )


def _plain(lines: list[str], separator: str, first_line: int) -> Grid:
    """Split each line at every separator; nothing unless that gives rows of one width."""
    rows = [line.split(separator) for line in lines]
    grid = [row for row in enumerate(rows, start=first_line) if "".join(row[1]).strip()]
    widths = {len(cells) for _, cells in grid}
    # A line that begins with the separator is more likely an indented part of a quoted cell.
    indented = len({not cells[0] for _, cells in grid[1:]}) > 1
    return grid if len(widths) == 1 and widths != {1} and not indented else []


def _quoted(lines: list[str], separator: str, first_line: int, source: str) -> Grid:
    # The csv module takes spaces after a closing quote for a broken field.
    escaped = re.escape(separator)
    field = re.compile(
        rf'(?P<lead>^|{escaped}) *(?P<cell>"(?:[^"]|"")*+") *(?={escaped}|$)', re.MULTILINE
    )
    text = field.sub(r"\g<lead>\g<cell>", "\n".join(lines))
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    grid: Grid = []
    line = first_line
    limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        for cells in reader:
            grid.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error:
        raise ProbestatsError(
            f"{source}, row {line}: a quotation mark opens a cell and does not close at its end. "
            'Put the whole cell in quotes and double those inside it: """Hi"" is a word."'
        ) from None
    finally:
        csv.field_size_limit(limit)
    return grid
