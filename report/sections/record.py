"""The record that holds all that the report knows of one analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import xarray as xr

if TYPE_CHECKING:
    from ..figures.pictures import Picture
    from .context import Context
    from .probes.transcripts import Listing

T = TypeVar("T")
#: Makes one part of a section from all of an analysis's results.
Part: TypeAlias = Callable[[list[xr.Dataset], "Context"], Iterable[T]]


@dataclass(frozen=True)
class Finding:
    """A plain sentence that a test or an interval supports, and what limits it."""

    sentence: str
    caveat: str = ""


def each(make: Callable[[xr.Dataset, Context], Iterable[T]]) -> Part[T]:
    """Turn a function of one result into a part, which it makes for one result after another."""
    return lambda results, context: [made for result in results for made in make(result, context)]


def _nothing(results: list[xr.Dataset], context: Context) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Record:
    """What the report shows and says about one analysis. Each result also gets its table.

    A file under ``report/sections`` defines it as ``RECORD``. The file has the name that the
    analysis's results hold in their attribute ``analysis``.
    """

    #: Sections stand in the order of this number.
    order: float
    #: The section's heading. By default, the name in words.
    title: str = ""
    #: How to read the section.
    text: str = ""
    #: What was done: a sentence for the methods paragraph, without its full stop.
    method: str = ""
    #: The sentences for the top of the report.
    findings: Part[Finding] = _nothing
    #: The section's figures.
    pictures: Part[Picture] = _nothing
    #: Lists of conversations, with each token shaded by its score.
    transcripts: Part[Listing] = _nothing
    #: The rows of a short table above the figures.
    overview: Part[dict[str, str]] = _nothing
    #: The variables that its tables show, beside the estimate, the interval and the test.
    columns: tuple[str, ...] = ()
    #: The part of a result that its tables show, with notes on the rest. By default, all of it.
    printed: Callable[[xr.Dataset], tuple[xr.Dataset, list[str]]] = lambda result: (result, [])
    #: Names one result in tables and caveats. By default, by its method and its data.
    label: Callable[[xr.Dataset, Context], str] | None = None
    #: Its parts need every cell of a result, so a selection from one gets its table alone.
    needs_whole: bool = False
    #: Its results name a store of outcomes or patches, not one of activations.
    of_interventions: bool = False
    #: The analysis, which the registry fills in from the name of the file.
    name: str = ""
