"""A LaTeX table that is no wider than the text of an article."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from . import latex

#: In points: the text of the class ``article``, and the space between two columns.
_PAGE, _GAP = 345.0, 10.0
#: The most that all the rows' labels may take, and the least that a heading may.
_LABELS, _HEADING = 180.0, 50.0
#: Upper bounds on the widths of Computer Modern's letters at 9 points.
_WIDTHS = {
    2.6: ".,[]il'!:;",
    3.1: " jf-",
    4.7: "0123456789*_acegorstz",
    5.2: "bdhknpquvxy",
    9.6: "mwMW%&@#",
}
_CAPITAL, _CODE_POINT = 7.3, 52.0
#: For the header and each row, the lines of a cell.
_Column = list[list[str]]


def table(rows: Sequence[Sequence[str]], n_labels: int, note: str) -> str:
    """Lay out a header and rows, whose first ``n_labels`` cells are text and the rest numbers.

    Long labels are wrapped, and columns that do not fit follow in further blocks.
    """
    header, *body = rows
    label_room = _label_room([max(_width(row[k]) for row in rows) for k in range(n_labels)])
    columns = []
    for place, heading in enumerate(header):
        cells = [row[place] for row in body]
        if place < n_labels:
            columns.append([_wrapped(cell, label_room) for cell in (heading, *cells)])
        else:
            room = max(_HEADING, *map(_number_width, cells))
            columns.append([_wrapped(heading, room), *([cell] for cell in cells)])
    labels, blocks = columns[:n_labels], _blocks(columns[:n_labels], columns[n_labels:])
    n_lines = sum(max(map(len, row)) for b in blocks for row in zip(*labels, *b, strict=True))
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


def _block(labels: list[_Column], numbers: list[_Column], long: bool) -> str:
    rows = []
    for number, row in enumerate(zip(*labels, *numbers, strict=True)):
        names, values = row[: len(labels)], row[len(labels) :]
        if not number:
            rows.append(
                [*(_stacked(n, "b", "l") for n in names), *(_stacked(v, "b") for v in values)]
            )
        elif any(lines[0] for lines in values):
            rows.append([*(_stacked(n, "t", "l") for n in names), *(_number(*v) for v in values)])
    return latex.ruled(rows, "l" * len(labels) + "r" * len(numbers), long=long)


def _stacked(lines: list[str], level: str, side: str = "r") -> str:
    escaped = [re.sub(r"^-(?=\d)", "$-$", latex.text(line)) for line in lines]
    if len(lines) == 1:
        return escaped[0]
    joined = r"\\".join(escaped)
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}"


def _number(cell: str) -> str:
    """Set a cell that holds only digits, brackets, "inf" and a star, which takes no room."""
    marks = {"[": "{[}", "-": "$-$", "inf": r"$\infty$", "*": r"\rlap{$^*$}"}
    return re.sub(r"\[|-|inf|\*", lambda match: marks[match[0]], cell)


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
    return _GAP + max(_number_width(line) for lines in column for line in lines)
