"""Part a worked answer into its steps and its result."""

from __future__ import annotations

import re

from .grading import as_number, with_other_number
from .latex import last_boxed

_WORKED = re.compile(r"(?P<steps>.*)^\s*####(?P<result>[^\n]+)", re.DOTALL | re.MULTILINE)


def split_worked(answer: str) -> tuple[str, str] | None:
    """Return the steps and the result, which follows #### as in GSM8K or is boxed as in MATH."""
    if worked := _WORKED.fullmatch(answer):
        return re.sub("<<[^<>]*>>", "", worked["steps"]).strip(), worked["result"].strip()
    if result := last_boxed(answer):
        return "" if answer.strip("$").startswith("\\boxed") else answer, result
    return None


def miscalculated(steps: str, result: str, row: int) -> str:
    """Return worked steps that end in another result; nothing if they do not state it."""
    number = as_number(result)
    if number is None or number.denominator != 1:
        return ""
    *earlier, last = steps.split("\n")
    before, equals, after = last.rpartition("=")
    changed = with_other_number(after, number, str(number + 1 + row % 3))
    return "" if changed == after else "\n".join([*earlier, before + equals + changed])
