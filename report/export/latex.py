"""LaTeX in which any text compiles, under any engine, and stays text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

LINES_ON_A_PAGE = 40
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_MARKS = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    # After a row's end, a bracket or a star would be read as an option.
    **{"[": "{[}", "*": "{*}", '"': r"\texttt{\char34}", "`": r"\`{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
}
#: What LaTeX reads as UTF-8 with its default fonts and no package.
_NATIVE = "ßæÆœŒøØłŁ¡¿£°±\u00d7·…“”\u2018\u2019\u2013\u2014\u00a0²³µ"


def text(words: str) -> str:
    """Escape text. A letter that pdfLaTeX lacks shows there as its code point."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", words)))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)


def table(rows: Sequence[Sequence[str]], numeric: Sequence[bool], *, long: bool = False) -> str:
    """Lay out a header and rows with booktabs; a ``long`` table runs over pages (longtable)."""
    escaped = [
        [
            "$-$" + text(cell[1:]) if is_number and cell.startswith("-") else text(cell)
            for cell, is_number in zip(row, numeric, strict=True)
        ]
        for row in rows
    ]
    return ruled(escaped, "".join("r" if is_number else "l" for is_number in numeric), long=long)


def ruled(rows: Sequence[Sequence[str]], columns: str, *, long: bool) -> str:
    """Put rules around a header and rows that are LaTeX already, aligned as ``columns`` says."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    kind = "longtable" if long else "tabular"
    lines = [
        rf"\begin{{{kind}}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule"),
        *([r"\endhead"] if long else []),
        *body,
        r"\bottomrule",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _character(mark: str) -> str:
    if " " <= mark <= "~" or mark in _NATIVE:
        return _MARKS.get(mark, mark)
    letter, *accents = list(unicodedata.normalize("NFD", mark))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    code = f"{{[}}U+{ord(mark):04X}]"
    if not mark.isprintable():
        return code
    # Only XeTeX and LuaTeX, which read any letter, define this.
    return rf"\ifdefined\Umathchar {mark}\else{code}\fi{{}}"
