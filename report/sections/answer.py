"""An answer to one question: a verdict, a sentence, and the numbers on which they rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..export.grid import Grid
from ..number import POINTWISE, Number

#: The questions that several analyses answer, or that are named if none does.
READABLE = "Is it readable, and where?"
COMPARISON = "Does one score higher?"
TRANSFER = "Does it transfer?"
NEGATION = "Does it survive negation?"
CONFOUND = "Is it just a confound?"
CAUSAL = "Is it causal?"


class Tone(IntEnum):
    """How a verdict bears on the claim that a researcher would like to make."""

    GOOD, MIXED, OPEN, BAD, PLAIN = range(5)


class Verdict(NamedTuple):
    """A word or two, and their colour."""

    word: str
    tone: Tone


YES, PARTLY = Verdict("Yes", Tone.GOOD), Verdict("Partly", Tone.MIXED)
NO, NOT_SHOWN = Verdict("No", Tone.BAD), Verdict("Not shown", Tone.OPEN)
NOT_TESTED, MEASURED = Verdict("Not tested", Tone.OPEN), Verdict("Measured", Tone.PLAIN)
#: Of a row: the evidence falls short, or nothing is claimed.
UNDECIDED, NO_CLAIM = Verdict("undecided", Tone.OPEN), Verdict("", Tone.PLAIN)

#: The verdicts on a confound, the most alarming first. That one is the answer that is shown.
POSSIBLY, SEEMS_NOT = Verdict("Possibly", Tone.BAD), Verdict("Seems not", Tone.MIXED)
NO_SIGN, UNCLEAR = Verdict("No sign", Tone.GOOD), Verdict("Unclear", Tone.OPEN)
ALARMS = {Tone.BAD: POSSIBLY, Tone.MIXED: SEEMS_NOT, Tone.OPEN: UNCLEAR, Tone.GOOD: NO_SIGN}


@dataclass(frozen=True)
class Row:
    """One estimate: what it is of, what it shows, and further columns of its table."""

    labels: Mapping[str, object]
    number: Number
    verdict: Verdict = NO_CLAIM
    more: Mapping[str, object] = field(default_factory=dict)


class Curve(NamedTuple):
    """An estimate over layers or strengths, for the small figure."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def of(cells: xr.Dataset, names: Sequence[str] = POINTWISE, dim: str = "layer") -> Curve:
        """Read the cells of a result that vary along one dimension."""
        return Curve(*(np.ravel(cells[name]).astype(float) for name in (dim, *names)))


class Curves(NamedTuple):
    """The curve that a sentence quotes, the place on it, and others to draw behind it."""

    quoted: Curve
    at: float
    others: Sequence[Curve] = ()
    axis: str = "layer"


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Every number in the sentence must be in the table, and a count in its tally."""

    verdict: Verdict
    sentence: str
    #: What the rows' numbers are, and their value if there is no effect.
    measure: str
    null: float = math.nan
    rows: Sequence[Row]
    #: What limits the answer.
    notes: Iterable[str] = ()
    #: The model, store or target, where a report has several. Each gets its own line.
    about: str = ""
    #: By default the title of the analysis's record.
    question: str = ""
    #: Where another analysis answers this question, this answer is folded beneath that one.
    supports: str = ""
    #: Of the answers to one question, that of the lowest rank is shown.
    rank: float = 0
    #: What the line says after another answer, if that one is shown and this one qualifies it.
    aside: str = ""
    #: The small figure. By default it shows the intervals of the rows that the tally counts.
    curves: Curves | None = None

    @property
    def counted(self) -> Sequence[Row]:
        """The rows that have a verdict of their own; or all, if none has."""
        return [row for row in self.rows if row.verdict.word] or self.rows

    def table(self) -> Grid:
        """Lay out the rows, without columns that are empty."""
        labels = list(dict.fromkeys(name for row in self.rows for name in row.labels))
        cells = [
            {**row.labels, self.measure: row.number, "verdict": row.verdict.word, **row.more}
            for row in self.rows
        ]
        names = dict.fromkeys([*labels, *(name for row in cells for name in row)])
        columns = {name: [str(row.get(name, "")) for row in cells] for name in names}
        columns = {name: column for name, column in columns.items() if any(column)}
        counts = Counter(row.verdict.word for row in self.rows if row.verdict.word)
        tally = "; ".join(f"{word}: {n} of {counts.total()}" for word, n in counts.items())
        return Grid.of(
            [list(columns), *zip(*columns.values(), strict=True)],
            len(columns.keys() & labels),
            f"{tally[0].upper()}{tally[1:]}." if counts.total() > 1 else "",
        )


def overall(rows: Iterable[Row]) -> Verdict:
    """Say yes if every row does, and no only if none does and some row shows the opposite."""
    tones = {row.verdict.tone for row in rows} - {Tone.PLAIN}
    if tones == {Tone.GOOD}:
        return YES
    if tones & {Tone.GOOD, Tone.MIXED}:
        return PARTLY
    return NO if Tone.BAD in tones else NOT_SHOWN


def most_alarming(rows: Iterable[Row]) -> tuple[Row, Verdict, int]:
    """Return the row that speaks most for a confound, the verdict that follows, and its rank."""
    order = list(ALARMS)
    row = min(rows, key=lambda row: order.index(row.verdict.tone))
    return row, ALARMS[row.verdict.tone], order.index(row.verdict.tone)


def having(rows: Iterable[Row], verdict: Verdict) -> list[Row]:
    """Return the rows with a verdict."""
    return [row for row in rows if row.verdict == verdict]
