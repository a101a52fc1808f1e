"""The record that holds all that the report knows of one analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import xarray as xr

from ..number import POINTWISE

if TYPE_CHECKING:
    from ..export.grid import Grid
    from ..figures.pictures import Picture
    from .answer import Answer
    from .context import Context
    from .probes.scored import Scored
    from .probes.transcripts import Listing

T = TypeVar("T")
#: Makes one part of a section from all of an analysis's results.
Part: TypeAlias = Callable[[list[xr.Dataset], "Context"], Iterable[T]]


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
    #: The question that the analysis answers. By default, its name in words.
    title: str = ""
    #: How to read the section.
    text: str = ""
    #: For the methods: what was done, and how today's intervals and tests are made. Citations
    #: are spelled as in `page.references`.
    method: str = ""
    inference: str | Callable[[list[xr.Dataset]], str] = ""
    #: The lines at the top of the report, which are also what a result prints.
    answers: Part[Answer] = _nothing
    #: The section's figures.
    pictures: Part[Picture] = _nothing
    #: Lists of conversations, with each token shaded by its score.
    transcripts: Part[Listing] = _nothing
    #: Scores of single statements, for the table that can be searched.
    scores: Part[Scored] = _nothing
    #: Tables of single cases.
    cases: Part[Grid] = _nothing
    #: The labels that the answer is about. A short table keeps them, and selects them in this
    #: order until two dimensions are left.
    focus: Callable[[xr.Dataset, Context], Mapping[str, Any]] = lambda result, context: {}
    #: The variables of the estimates and intervals that answers and short tables show.
    bounds: tuple[str, str, str] = POINTWISE
    #: The variables that its long tables show, beside the estimate, the interval and the test.
    columns: tuple[str, ...] = ()
    #: The part of a result that its long tables show, with notes on the rest. By default, all.
    printed: Callable[[xr.Dataset], tuple[xr.Dataset, list[str]]] = lambda result: (result, [])
    #: Names one result in tables and caveats. By default, by its method and its data.
    label: Callable[[xr.Dataset, Context], str] | None = None
    #: Its parts need every cell of a result, so a selection from one gets its table alone.
    needs_whole: bool = False
    #: Its results name a store of outcomes or patches, not one of activations.
    of_interventions: bool = False
    #: The analysis, which the registry fills in from the name of the file.
    name: str = ""

    @property
    def question(self) -> str:
        """The heading of its section."""
        return self.title or self.name.replace("_", " ").capitalize()
