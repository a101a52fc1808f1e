"""A result as a terminal and a notebook show it: its answer in a line, and then a short table."""

from __future__ import annotations

from html import escape

import xarray as xr

from ..core.text.messages import inert
from .export.grid import Grid
from .export.short_table import ON_A_SCREEN, short_table
from .export.tables import aligned
from .sections.build import answers_of
from .sections.context import Context


def answer_lines(result: xr.Dataset) -> list[str]:
    """Return a sentence for each question that a result answers."""
    return [inert(answer.sentence) for answer in answers_of([result], Context([result]))]


def as_text(result: xr.Dataset, *, caveats: bool = True) -> str:
    """Write the answers, the short table, and the caveats."""
    grid = _table(result)
    parts = [answer_lines(result)]
    parts += [[aligned(grid.rows, grid.numeric) + grid.note]] if grid else [[_NO_ESTIMATES]]
    parts += [_caveats(result) * caveats]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_html(result: xr.Dataset, variables: str) -> str:
    """Write the same for a notebook, with xarray's own view of the ``variables`` folded beneath."""
    grid = _table(result)
    answers = (f"<p><strong>{escape(line)}</strong></p>" for line in answer_lines(result))
    table = grid.frame().to_html(index=False, border=0) if grid else ""
    notes = [grid.note if grid else _NO_ESTIMATES, *_caveats(result)]
    small = (f"<p><small>{escape(note)}</small></p>" for note in notes)
    folded = f"<details><summary>All variables</summary>{variables}</details>"
    # The classes keep Jupyter from reading a user's dollar signs as mathematics.
    start = '<div class="tex2jax_ignore mathjax_ignore">'
    return "".join([start, *answers, table, *small, folded, "</div>"])


_NO_ESTIMATES = "There are no estimates here."


def _table(result: xr.Dataset) -> Grid | None:
    return short_table(result, Context([result]), ON_A_SCREEN)


def _caveats(result: xr.Dataset) -> list[str]:
    return [inert(f"Caveat: {caveat}") for caveat in result.attrs.get("caveats", ())]
