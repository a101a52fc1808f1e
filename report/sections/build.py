"""Make each analysis's section of a report from its results."""

from __future__ import annotations

from dataclasses import dataclass, replace

import xarray as xr

from ..export.grid import Grid
from ..figures.pictures import Picture
from ..selection import grouped
from .answer import Answer
from .context import Context
from .probes.scored import Scored
from .probes.transcripts import Listing
from .record import Part, Record, T
from .registry import record_of


@dataclass(frozen=True)
class Section:
    """What the record of an analysis makes of its results."""

    record: Record
    results: list[xr.Dataset]
    answers: list[Answer]
    pictures: list[Picture]
    transcripts: list[Listing]
    scores: list[Scored]
    cases: list[Grid]

    @property
    def is_unsupported(self) -> bool:
        """Whether whole results allow nothing of what the section is there to show."""
        is_empty = not (self.answers or self.pictures or self.transcripts or self.scores)
        return is_empty and bool(self.record.title) and all(map(_is_whole, self.results))


def build(context: Context) -> list[Section]:
    """Return one section for each analysis that has results."""
    ordered = sorted(context.results, key=lambda result: record_of(result).order)
    return [_section(results, context) for results in grouped(ordered, record_of)]


def answers_of(results: list[xr.Dataset], context: Context) -> list[Answer]:
    """Return the answers of one analysis's results, each with its question and its notes."""
    record = record_of(results[0])
    return [
        replace(one, question=one.question or record.question, notes=[*filter(None, one.notes)])
        for one in _made(record.answers, results, context)
    ]


def _section(results: list[xr.Dataset], context: Context) -> Section:
    record = record_of(results[0])
    return Section(
        record,
        results,
        answers_of(results, context),
        _made(record.pictures, results, context),
        _made(record.transcripts, results, context),
        _made(record.scores, results, context),
        _made(record.cases, results, context),
    )


def _made(part: Part[T], results: list[xr.Dataset], context: Context) -> list[T]:
    shown = [r for r in results if _is_whole(r) or _can_show(part, r, context)]
    return list(part(shown, context))


def _can_show(part: Part[T], selection: xr.Dataset, context: Context) -> bool:
    """Say whether a selection kept what a part reads. At the least, it gets its table."""
    if record_of(selection).needs_whole:
        return False
    try:
        list(part([selection], context))
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _is_whole(result: xr.Dataset) -> bool:
    labels = result.attrs.get("labels", {})
    return set(labels) == set(result["estimate"].dims) and all(
        result[dim].values.tolist() == names for dim, names in labels.items()
    )
