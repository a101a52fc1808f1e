"""Read the LaTeX in which models and benchmarks write results."""

from __future__ import annotations

import re

#: An argument in braces, which may hold two more levels of them.
_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}"
_BOXED = re.compile(rf"\\(?:boxed|fbox) ?(?:{_GROUP}|(?<= )(\w+))")
_WRAPPED = re.compile(rf"\\(?:boxed|fbox|mbox|text(?:bf|it|rm)?|math(?:bf|it|rm)) ?{_GROUP}")
_FRACTION = re.compile(rf"\\[dt]?frac ?(?:{_GROUP}|(\d))\s?(?:{_GROUP}|(\d))")
_ATOM = re.compile(r"-?[\w.]+")
_LEVELS = 3
_SPELLINGS = {
    r"\{,\}|,\\!": ",",
    r"\^\{?\\circ\}?": "°",
    r"\\(?:left|right)(?![a-z])|\\[!()\[\]]": "",
    r"(?<=\d)\\,(?=\d{3}(?!\d))": ",",
    r"\\[,;: ]": " ",
    r"\\(?=[$%])": "",
    r"\\pi(?![a-z])": "π",
    r"\\(?:cdot|times)(?![a-z])": "*",
}


def last_boxed(text: str) -> str:
    """Return what the last box holds, which is how a result is marked; "" if there is none."""
    boxes = _BOXED.findall(text)
    return "".join(boxes[-1]).strip() if boxes else ""


def without_latex(text: str) -> str:
    """Write the commonest commands as plain text: a fraction as 1/2, and thousands as 64,000."""
    for command, plain in _SPELLINGS.items():
        text = re.sub(command, plain, text)
    for _ in range(_LEVELS):
        text = _FRACTION.sub(_fraction, _WRAPPED.sub(r"\1", text))
    return text


def _fraction(match: re.Match[str]) -> str:
    parts = (part.strip() for part in match.groups() if part is not None)
    spelled = "/".join(part if _ATOM.fullmatch(part) else f"({part})" for part in parts)
    # The spaces keep two and a half from becoming 21/2, and half of x from becoming 1/2x.
    before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() :]
    return " " * before.isalnum() + spelled + " " * after[:1].isalnum()
