"""Decide whether a written answer is right."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import takewhile
from string import ascii_uppercase

from .latex import last_boxed, without_latex

GRADINGS = ("match", "contains", "numeric")
#: From a model's answer and the accepted ones to whether it is right.
Grader = Callable[[str, Sequence[str]], bool]

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,60})(?:\.\d{1,60})?|\.\d{1,60}"
_NUMBER = re.compile(rf"(?:(?<![\w)])-)?[$€£]?(?:{_DIGITS})(?:/[1-9]\d{{0,60}})?")
# A date or a version, such as 2/4/2020 or 3.10.1, is no number. Nor does one hold € or £.
_TOKEN = re.compile(
    rf"(?P<word>\d+(?:[./]\d+){{2,}}(?![./]?\d))|(?<!\w)(?P<number>(?!-?[€£]){_NUMBER.pattern})(?!\w)"
    r"|(?P<letters>[^\W_]+)|\S"
)
#: Punctuation that is part of what is said.
_SIGNS = "-%‰#*/\N{PRIME}()[]:!"
#: Where those marks are only punctuation.
_PUNCTUATION = re.compile(
    r"""(?<=[^\W\d_]{2})\s*-+\s*(?=\w) | (?<=\w)\s*-+\s*(?=[^\W\d_]{2}) | ^-\s(?=[^\W\d_]{2})
      | (?<!\d)! | (?<!\d): | :(?!\s?\d)""",
    re.VERBOSE,
)
_EMPHASIS = re.compile(r"(?<![\w*)])(\*{1,3})(?=\S)([^*]+)\1(?![\w(])")
_ASIDE = re.compile(r"[(\[]((?:[\w\s.]|(?<=[^\W\d_]{2}),)*)[)\]]")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹⁺⁻]+")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_ARTICLE = re.compile(r"^(?:the|an|a(?= [^\W\d_]{2})) (?=\w)")
_BEFORE_RESULT = re.compile(r"=|####|\b(?:is|equals)\b")
_AFTER_RESULT = re.compile(r"\b(?:which is|is (?:the|my|our|your|correct|right))\b\D{0,200}$")
_SIGN_IN_WORDS = re.compile(r"\b(?:negative|minus) +(?=\.?\d)", re.IGNORECASE)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
#: What makes a number other than the result. The square of a unit of length does not.
_QUALIFIED = re.compile(
    r"sqrt|[√π]|\bpi\b|(?<!m)(?<!ft)(?<!in)\^|\bnot\b|n't\b"
    r"|\b(?:less|more|fewer|greater) than\b|\d[kK]\b"
)
# Typographic dashes and slashes, and the full-width forms of ASCII.
_WIDE = {
    **dict.fromkeys((0x2212, *range(0x2010, 0x2015)), ord("-")),
    0x2044: ord("/"),
    **{code + 0xFEE0: code for code in range(0x21, 0x7F)},
}
#: Symbols from here on are pictures, such as a tick.
_DINGBATS = "\u2700"


def normalise(answer: str) -> str:
    """Drop letter case, accents, punctuation and a leading article; keep signs and symbols."""
    plain = unicodedata.normalize("NFKD", _plain(answer)).casefold().strip()
    plain = re.sub(r"(?<![\w'])([a-z])('+)(?!\w)", lambda m: m[1] + "\N{PRIME}" * len(m[2]), plain)
    # Only Latin and Greek accents go: in other scripts, marks tell words apart.
    plain = re.sub("(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+|['\u2019]", "", plain)
    plain = re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", unicodedata.normalize("NFC", plain))
    plain = "".join(f"m{ord(c):x}" if unicodedata.category(c)[0] == "M" else c for c in plain)
    bare = _PUNCTUATION.sub(" ", _ASIDE.sub(r" \1 ", _EMPHASIS.sub(r"\2", plain)))
    spelled = ""
    for token in _TOKEN.finditer(bare):
        if token.lastgroup:
            spelled += f" {_value(token[0]) if token['number'] else token[0]}"
        elif _is_sign(token[0]):
            # A sign joins the word before it, so that "C++" does not contain "C".
            spelled += token[0]
    return _ARTICLE.sub("", spelled.strip()) or plain


def as_number(text: str) -> Fraction | None:
    """Read text that is a number and nothing else."""
    match = _NUMBER.fullmatch(_plain(text).strip())
    return _value(match[0]) if match else None


def stated_number(answer: str) -> Fraction | None:
    """Return the one number in a box, or after the last "=" or "is". A sum left undone has none."""
    result = _BEFORE_RESULT.split(_AFTER_RESULT.sub("", _plain(last_boxed(answer) or answer)))[-1]
    result = _SIGN_IN_WORDS.sub("-", result)
    numbers = list(_NUMBER.finditer(re.sub(r"\^[23]\b", "", result)))
    if len(numbers) != 1 or _QUALIFIED.search(result):
        return None
    words = re.findall(r"[a-z]+", numbers[0].string[numbers[0].end() :].lower())
    scales = takewhile(_SCALES.__contains__, words)
    return _value(numbers[0][0]) * math.prod(map(_SCALES.__getitem__, scales))


def is_right(answer: str, accepted: Sequence[str], grading: str) -> bool:
    """Grade by one of `GRADINGS`."""
    if grading == "numeric":
        number = stated_number(answer)
        return number is not None and number in map(as_number, accepted)
    given = normalise(answer)
    if grading == "contains":
        return any(f" {normalise(alias)} " in f" {given} " for alias in accepted)
    return given in map(normalise, accepted)


def meaning(answer: str, grading: str) -> str:
    """Return what two answers share if they count as the same."""
    number = stated_number(answer) if grading == "numeric" else None
    return normalise(answer) if number is None else str(number)


def named_option(answer: str, options: Sequence[str]) -> str | None:
    """Return the option that an answer names by its letter or, failing that, by its text."""
    lettered = re.fullmatch(r"\(?([A-Z])(?:[.):](?:\s.*)?)?", answer.strip())
    if lettered and lettered[1] in ascii_uppercase[: len(options)]:
        return options[ascii_uppercase.index(lettered[1])]
    same = [option for option in options if normalise(option) == normalise(answer)]
    return answer if answer in same else same[0] if len(same) == 1 else None


def with_other_number(text: str, number: Fraction, other: str) -> str:
    """Put ``other`` wherever ``text`` has ``number``."""

    def changed(match: re.Match[str]) -> str:
        currency = re.sub("[^$€£]", "", match[0])
        return currency + other if _value(match[0]) == number else match[0]

    return _NUMBER.sub(changed, text.translate(_WIDE))


def _plain(text: str) -> str:
    """Spell out LaTeX, and the small digits that would otherwise run into a number."""
    text = _SUPERSCRIPTS.sub(lambda m: "^" + unicodedata.normalize("NFKC", m[0]), text)
    text = re.sub(rf"(?<=\d)(?={_VULGAR.pattern})", " ", text)
    text = _VULGAR.sub(lambda m: unicodedata.normalize("NFKC", m[0]), text)
    return without_latex(text).translate(_WIDE)


def _is_sign(mark: str) -> bool:
    is_symbol = unicodedata.category(mark)[0] == "S" and mark not in "$`©®"
    return mark in _SIGNS or (is_symbol and mark < _DINGBATS)


def _value(spelled: str) -> Fraction:
    above, _, below = re.sub("[,$€£]", "", spelled).partition("/")
    return Fraction(above) / int(below or 1)
