"""Find questions, answers and options in the columns and cells of the usual layouts."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from string import ascii_uppercase
from typing import Any

import numpy as np

from ...core.cells import as_text, is_blank
from ...core.errors import ProbestatsError
from ...core.numbers import has_decimal_commas
from ...core.table import Columns, Locate, header_key
from ...core.text.messages import excerpt, listing

QUESTION_HEADERS = ("question", "prompt", "questions", "question_stem", "problem", "query", "input")
#: For each part of a question, the names that its column may have. The first found is used.
HEADERS = {
    "answers": (
        *("answers", "answer", "correct_answers", "correct_answer", "answer_key", "answerkey"),
        *("golden_answers", "gold", "target", "correct", "label", "solution", "possible_answers"),
        "answer_number",
    ),
    "aliases": ("aliases", "answer_aliases"),
    "options": ("options", "choices"),
    "distractors": ("distractors", "incorrect_answers", "wrong_answers"),
    "context": ("context", "hint", "passage", "support", "source_text"),
    "wrong_context": ("wrong_context", "wrong_hint"),
}
KEYS = ("text", "letter", "index", "number")

_SERIES = {
    "options": re.compile(r"(?:(?:option|choice|answer)_?)?([a-z])|(?:option|choice)_?(\d\d?)"),
    "distractors": re.compile(r"(?:distractor|(?:incorrect|wrong)_answer)_?(\d\d?)()"),
}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_TRUTHS = {"true": ["yes", "true"], "false": ["no", "false"]}
_SPACED = re.compile(r"-?[0-9]{1,3}(\s[0-9]{3})+([.,][0-9]+)?")
_CONTINENTAL = re.compile(r"-?([0-9]{1,3}(\.[0-9]{3})+|[0-9]+)(,[0-9]+)?")
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][+-][0-9]{1,2}")
_SHEET_ERROR = re.compile(r"#(N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


def column_key(name: object) -> str:
    """Return a header in the form that `HEADERS` has."""
    return re.sub(r"[\s-]+", "_", header_key(name))


def lettered_header(cells: Sequence[Any]) -> list[str] | None:
    """Name the cells of a row that is a question, its options, and the right one's letter."""
    filled = [position for position, cell in enumerate(cells) if not is_blank(cell)]
    keys = {column_key(cell) for cell in cells}
    if len(filled) < 4 or (keys & {*QUESTION_HEADERS} and keys & {*HEADERS["answers"]}):
        return None
    letters = list(ascii_uppercase[: filled[-1] - filled[0] - 1])
    if str(cells[filled[-1]]).strip().upper() not in letters:
        return None
    return [*[""] * filled[0], "question", *letters, "answer", *[""] * len(cells[filled[-1] + 1 :])]


def series(names: Sequence[str], part: str) -> list[str]:
    """Return the columns that hold one option, or one distractor, each; in their order."""
    places = {}
    for name in names:
        if match := _SERIES[part].fullmatch(column_key(name)):
            suffix = match[1] or match[2]
            places[name] = int(suffix) if suffix.isdigit() else ord(suffix) - ord("a")
    ordered = sorted(places, key=places.__getitem__)
    run = [n for i, n in enumerate(ordered) if places[n] - i == places[ordered[0]] <= 1]
    return run if len(run) > (part == "options") else []


def text_of(cell: Any, where: str) -> str:
    """Spell one answer or option."""
    if isinstance(cell, date | time):
        raise ProbestatsError(
            f"{where}: a spreadsheet has turned a cell into the date or time {cell}. Format the "
            "column as text, and type the value again."
        )
    if isinstance(cell, str) and _SHEET_ERROR.fullmatch(cell):
        raise ProbestatsError(f"{where}: {cell} is a spreadsheet's error. Put the value there.")
    if isinstance(cell, list | tuple | dict | np.ndarray):
        raise ProbestatsError(
            f"{where}: {excerpt(as_text(cell))} is not text. Give answers and options as text, "
            "or as lists of text."
        )
    return "" if is_blank(cell) else as_text(cell).strip()


def entries(cell: Any, where: str, *, plural: bool) -> list[str]:
    """Read one value or several: a list, a list spelled out, or in a plural column ``a|b``."""
    if isinstance(cell, str):
        cell = spelled_list(cell, "|" * plural)
    if isinstance(cell, dict):
        parts = {header_key(key): value for key, value in cell.items()}
        named = [parts[key] for key in ("text", "value", "aliases") if key in parts]
        if list(parts) == list(ascii_uppercase[: len(parts)].lower()):
            named = list(parts.values())
        if named:
            return [text for part in named for text in _flat(part, where)]
    return _flat(cell, where)


def respelled(answers: list[list[str]]) -> list[list[str]]:
    """Write a column of truth values, or of a spreadsheet's numbers, as a model would."""
    if any(len(own) > 1 for own in answers):
        return answers
    texts = [own[0] for own in answers]
    if all(text.lower() in _TRUTHS for text in texts):
        return [_TRUTHS[text.lower()] for text in texts]
    texts = [re.sub(r"\s", "", text) if _SPACED.fullmatch(text) else text for text in texts]
    # One "2,5" or "1.200.000" settles that "1.200" in the same column is not a decimal.
    settled = has_decimal_commas(texts) or any(text.count(".") > 1 for text in texts)
    if settled and all(map(_CONTINENTAL.fullmatch, texts)):
        texts = [text.replace(".", "").replace(",", ".") for text in texts]
    return [[f"{Decimal(t):f}" if _SCIENTIFIC.fullmatch(t) else t] for t in texts]


def without_trailing_blanks(options: list[str], where: str) -> list[str]:
    """Let a question have fewer options than others. A gap would shift the letters."""
    while options and not options[-1]:
        options = options[:-1]
    if "" in options or len(options) == 1 or len(options) > len(ascii_uppercase):
        raise ProbestatsError(
            f"{where}: the options are {listing(options)}. Give from 2 to 26, none of them empty."
        )
    return options


def option_labels(cell: Any) -> list[str]:
    """Return the labels that options carry themselves, as in ARC."""
    if isinstance(cell, dict):
        return [as_text(label) for label in cell.get("label", ())]
    if isinstance(cell, list | np.ndarray):
        return [as_text(o["label"]) for o in cell if isinstance(o, dict) and "label" in o]
    return []


def right_options(
    keys: dict[int, str], options: Sequence[list[str]], answer_is: str | None, locate: Locate
) -> dict[int, str]:
    """Read answer keys in the one way that fits every row: text, letter, index or number."""
    readings = {
        way: {row: _place(key, options[row], way) for row, key in keys.items()}
        for way in ([answer_is] if answer_is else KEYS)
    }
    fitting = {
        way: {row: options[row][place] for row, place in places.items() if place is not None}
        for way, places in readings.items()
    }
    best = max(fitting, key=lambda way: len(fitting[way]))
    for row, key in keys.items():
        if row not in fitting[best]:
            raise ProbestatsError(
                f"{locate(row)}: the answer {excerpt(key)} is not the {best} of one of the options "
                f"({listing(options[row])}). Name the right option in the same way in every row."
            )
    for way, answers in fitting.items():
        if len(answers) == len(keys) and answers != fitting[best]:
            row = next(row for row in keys if answers[row] != fitting[best][row])
            raise ProbestatsError(
                f"{locate(row)}: the answer {excerpt(keys[row])} could be the {best} or the {way} "
                "of an option. Say which with answer_is= (--answer-is): an 'index' counts from 0 "
                "and a 'number' from 1."
            )
    return fitting[best]


def unnest(columns: Columns, name: str) -> None:
    """Split questions of the form {"stem": ..., "choices": ...} into two columns."""
    if all(isinstance(cell, dict) and "stem" in cell for cell in columns[name]):
        columns.setdefault("choices", [cell.get("choices") for cell in columns[name]])
        columns[name] = [cell["stem"] for cell in columns[name]]


def _place(key: str, options: list[str], way: str) -> int | None:
    if way == "text":
        spellings = options if key in options else [option.casefold() for option in options]
        key = key if key in options else key.casefold()
        return spellings.index(key) if key in spellings else None
    place = -1
    if way == "letter" and (letter := _LETTER.fullmatch(key)):
        place = ascii_uppercase.index(letter[1].upper())
    elif way != "letter" and (number := re.fullmatch(r"([0-9]{1,2})([.,]0+)?", key)):
        place = int(number[1]) - (way == "number")
    return place if 0 <= place < len(options) else None


def _flat(cell: Any, where: str) -> list[str]:
    if not isinstance(cell, list | tuple | np.ndarray):
        return [] if is_blank(cell) else [text_of(cell, where)]
    return [text_of(e.get("text", e) if isinstance(e, dict) else e, where) for e in cell]


def spelled_list(text: str, separator: str) -> Any:
    """Read a list or an object that is spelled out; split other text, if there is a separator."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        quoted = _QUOTED.findall(text)
        try:
            # NumPy prints no commas, and Python would read ['a' 'b'] as the one answer "ab".
            if quoted and re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", text)):
                return [json.loads(q) if q[0] == '"' else ast.literal_eval(q) for q in quoted]
            # In a column of single answers, [0, 1] is an interval.
            if separator or quoted:
                return json.loads(text)
        except (ValueError, SyntaxError, RecursionError):
            pass
    return text.split(separator) if separator else text
