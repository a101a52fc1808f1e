"""A LaTeX table that is no wider than the text of an article."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from . import latex
from .grid import Grid

#: In points: the text of the class ``article``, and the space between two columns.
_PAGE, _GAP = 345.0, 10.0
#: The most that all the rows' labels may take, or another column of words; and the least that a
#: heading may.
_LABELS, _WORDS, _HEADING = 180.0, 80.0, 50.0
#: Upper bounds on the widths of Computer Modern's letters at 9 points.
_WIDTHS = {
    2.6: ".,[]il'!:;",
    3.1: " jf-",
    4.7: "0123456789*_acegorstz",
    5.2: "bdhknpquvxy",
    9.6: "mwMW%&@#",
}
_CAPITAL, _CODE_POINT = 7.3, 52.0


class _Column(NamedTuple):
    #: For the header and each row, the lines of a cell.
    cells: list[list[str]]
    is_number: bool


def table(grid: Grid) -> str:
    """Lay out a table. Long texts are wrapped, and columns that do not fit follow in blocks."""
    rows, n_labels, note = grid
    label_room = _label_room([max(_width(row[k]) for row in rows) for k in range(n_labels)])
    columns = []
    for place, (heading, *cells) in enumerate(zip(*rows, strict=True)):
        if grid.numeric[place]:
            room = max([_HEADING, *map(_number_width, cells)])
            columns.append(_Column([_wrapped(heading, room), *([cell] for cell in cells)], True))
        else:
            room = label_room if place < n_labels else _WORDS
            columns.append(_Column([_wrapped(cell, room) for cell in (heading, *cells)], False))
    labels, blocks = columns[:n_labels], _blocks(columns[:n_labels], columns[n_labels:])
    n_lines = sum(max(map(len, row)) for b in blocks for row in _lines([*labels, *b]))
    long = n_lines > latex.LINES_ON_A_PAGE
    tables = (_block(labels, block, long) for block in blocks)
    between = "" if long else "\\par\\medskip\n"
    return (
        f"{{\\small\\centering\\setlength{{\\tabcolsep}}{{{_GAP / 2:g}pt}}\n{between.join(tables)}"
        f"\\par\\nobreak\\smallskip\\footnotesize {latex.text(note)}\\par}}\n"
    )


def _blocks(labels: list[_Column], numbers: list[_Column]) -> list[list[_Column]]:
    """Split the columns of numbers into the fewest blocks, as even as can be, that fit."""
    room = _PAGE - sum(map(_column_width, labels))
    for count in range(1, len(numbers) + 1):
        size = -(-len(numbers) // count)
        blocks = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        if all(sum(map(_column_width, block)) <= room for block in blocks):
            break
    return blocks


def _block(labels: list[_Column], values: list[_Column], long: bool) -> str:
    columns = [*labels, *values]
    sides = ["r" if column.is_number else "l" for column in columns]
    header, *body = _lines(columns)
    rows = [[_stacked(lines, "b", side) for lines, side in zip(header, sides, strict=True)]]
    for row in body:
        if any(lines[0] for lines in row[len(labels) :]):
            cells = zip(row, sides, strict=True)
            rows.append(
                [_number(*c) if side == "r" else _stacked(c, "t", side) for c, side in cells]
            )
    return latex.ruled(rows, "".join(sides), long=long)


def _lines(columns: list[_Column]) -> list[tuple[list[str], ...]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def _stacked(lines: list[str], level: str, side: str) -> str:
    escaped = [re.sub(r"^-(?=\d)", "$-$", latex.text(line)) for line in lines]
    if len(lines) == 1:
        return escaped[0]
    joined = r"\\".join(escaped)
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}"


def _number(cell: str) -> str:
    """Set a cell that holds only digits, brackets, "inf" and a star, which takes no room."""
    marks = {"[": "{[}", "-": "$-$", "inf": r"$\infty$", "*": r"\rlap{$^*$}", "%": r"\%"}
    return re.sub(r"inf|[-\[*%]", lambda match: marks[match[0]], cell)


def _wrapped(words: str, room: float) -> list[str]:
    """Break text into lines: after a space or a mark if it can, and else anywhere."""
    lines = [""]
    for word in re.findall(r"[^\W_]*[\W_]?", words):
        for piece in [word] if _width(word) <= room else word:
            if lines[-1] and _width((lines[-1] + piece).rstrip()) > room:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _label_room(needs: list[float]) -> float:
    """Return the width at which labels wrap. What short ones do not need goes to the others."""
    left = _LABELS
    for done, need in enumerate(sorted(needs)):
        if need > (share := left / (len(needs) - done)):
            return share
        left -= need
    return _LABELS


def _width(words: str) -> float:
    return sum(map(_letter_width, words))


def _number_width(words: str) -> float:
    """Measure text in which a hyphen may be set as a minus sign."""
    return _width(words.replace("-", "+"))


@cache
def _letter_width(mark: str) -> float:
    if mark.isascii():
        return next((width for width, marks in _WIDTHS.items() if mark in marks), _CAPITAL)
    # A letter that pdfLaTeX lacks is printed as its code point.
    return _CODE_POINT if "U+" in latex.text(mark) else max(_WIDTHS)


def _column_width(column: _Column) -> float:
    return _GAP + max(_number_width(line) for lines in column.cells for line in lines)
