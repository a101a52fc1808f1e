"""A report's figures and tables under the names that its page and its export both give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import xarray as xr

from ...stores.format.encoding import array_names
from ..display_names import level
from ..figures.pictures import Picture
from ..sections.build import Section
from ..sections.context import Context
from ..sections.wording import series
from . import fitted_latex
from .grid import Grid
from .short_table import ON_A_PAGE, short_table


@dataclass(frozen=True)
class Table:
    """A table for reading. ``source`` is the answer, list of cases or result that it is of."""

    stem: str
    caption: str
    source: object
    grid: Grid

    def latex(self) -> str:
        """Typeset it for an article's page."""
        return fitted_latex.table(self.grid)


@dataclass(frozen=True)
class Exhibits:
    """Names are distinct, and safe on every file system."""

    figures: dict[str, Picture]
    tables: list[Table]

    @staticmethod
    def of(
        sections: Sequence[Section], results: Mapping[str, xr.Dataset], context: Context
    ) -> Exhibits:
        """Name the sections' figures and tables by their analysis, and results by their keys."""
        pictures, overviews = {}, {}
        for section in sections:
            levels = series(dict.fromkeys(map(level, section.results)), "or")
            name, brackets = section.record.name, f"In brackets: {levels} intervals."
            for number, picture in enumerate(section.pictures, start=1):
                pictures[f"{name} {number}"] = picture
            own: list[tuple[str, object, Grid]] = [
                (section.record.question, g, g) for g in section.cases
            ]
            for answer in section.answers:
                grid = answer.table()
                grid = grid._replace(note=f"{grid.note} {brackets}".strip())
                own.append((" ".join(filter(None, [answer.question, answer.about])), answer, grid))
            for number, parts in enumerate(own, start=1):
                overviews[f"overview {name}" + f" {number}" * (number > 1)] = parts
        stems, empty = array_names(results), Grid([["estimate"]], 0, "There are no estimates.")
        tables = [
            Table(stems[name], name, result, short_table(result, context, ON_A_PAGE) or empty)
            for name, result in results.items()
        ]
        for name, stem in array_names(overviews, taken=stems.values()).items():
            tables.append(Table(stem, *overviews[name]))
        return Exhibits({stem: pictures[n] for n, stem in array_names(pictures).items()}, tables)

    def table_of(self, source: object) -> Table:
        """Find the table of an answer, a list of cases or a result."""
        return next(table for table in self.tables if table.source is source)

    def stem_of(self, picture: Picture) -> str:
        """Find a figure's name."""
        return next(stem for stem, own in self.figures.items() if own is picture)
