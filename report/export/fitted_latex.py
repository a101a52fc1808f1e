"""A LaTeX table that is no wider than the text of an article."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from . import latex

#: In points: the text of the class ``article``, and the space between two columns.
_PAGE, _GAP = 345.0, 8.0
#: The most that all the rows' labels may take, and the least that a heading may.
_LABELS, _HEADING = 150.0, 50.0
#: Upper bounds on the widths of Computer Modern's letters at 9 points.
_WIDTHS = {
    **dict.fromkeys(" .,[]'!:;ijlft", 3.6),
    **dict.fromkeys(" .,[]il", 3.1),
    **dict.fromkeys(".,[]", 2.6),
    **dict.fromkeys("0123456789*_acegorsz", 4.7),
    **dict.fromkeys("bdhknpquvxy", 5.2),
    **dict.fromkeys("mwMW%&@#", 9.6),
}
_OTHER_WIDTH = 7.3


def table(rows: Sequence[Sequence[str]], n_labels: int, note: str) -> str:
    """Lay out a header and rows, whose first ``n_labels`` cells are text and the rest numbers.

    Long labels are wrapped, and columns that do not fit follow in further blocks.
    """
    header, *body = rows
    columns = []
    for place, heading in enumerate(header):
        cells = [row[place] for row in body]
        if place < n_labels:
            columns.append([_wrapped(cell, _LABELS / n_labels) for cell in (heading, *cells)])
        else:
            room = max(_HEADING, *map(_width, cells))
            columns.append([_wrapped(heading, room), *([cell] for cell in cells)])
    labels, blocks = columns[:n_labels], list(_blocks(columns[:n_labels], columns[n_labels:]))
    n_lines = sum(max(map(len, row)) for b in blocks for row in zip(*labels, *b, strict=True))
    long = n_lines > latex.LINES_ON_A_PAGE
    tables = (_block(labels, block, long) for block in blocks)
    between = "" if long else "\\par\\medskip\n"
    return (
        f"{{\\small\\centering\\setlength{{\\tabcolsep}}{{{_GAP / 2:g}pt}}\n{between.join(tables)}"
        f"\\par\\smallskip\\footnotesize {latex.text(note)}\\par}}\n"
    )


#: For the header and each row, the lines of a cell.
_Column = list[list[str]]


def _blocks(labels: list[_Column], numbers: list[_Column]) -> Iterator[list[_Column]]:
    """Split the columns of numbers into the fewest blocks, as even as can be, that fit."""
    room = _PAGE - sum(map(_column_width, labels))
    for count in range(1, len(numbers) + 1):
        size = -(-len(numbers) // count)
        blocks = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        if size == 1 or all(sum(map(_column_width, block)) <= room for block in blocks):
            return iter(blocks)
    return iter(())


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


def _width(words: str) -> float:
    # A letter that pdfLaTeX lacks is printed as its code point, in eight or nine letters.
    return sum(
        _WIDTHS.get(
            mark, _OTHER_WIDTH * (7 if "U+" in latex.text(mark) else 1.3 - 0.3 * mark.isascii())
        )
        for mark in words
    )


def _column_width(column: _Column) -> float:
    return _GAP + max(_width(line) for lines in column for line in lines)
