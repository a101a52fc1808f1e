"""Lay out panels as the captioned figures of a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..number import Number
from .style import COLOURS, GREY, axes, interval_row, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Draws on the axes that it is given as ``ax=``, as a partial of any ``plot_`` function does.
Panel = Callable[..., object]
#: Single estimates, each with its name.
Cells = list[tuple[str, Number]]

_MOST_WIDE_PANELS = 4


@dataclass(frozen=True)
class Picture:
    """A figure with its caption. Each panel is a subfigure, so that a page can stack them."""

    figure: Figure
    caption: str
    #: The question under which it stands, if its section answers several.
    question: str = ""
    #: Of many that are alike, some are only exported.
    is_on_page: bool = True


def picture(
    panels: Sequence[Panel], caption: str, columns: int = 2, size: tuple[float, float] = (5.2, 3.5)
) -> Picture:
    """Draw panels in rows of ``columns``, each with a width and height of ``size`` inches."""
    from matplotlib.figure import Figure

    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for number, panel in enumerate(panels):
        panel(ax=figure.add_subfigure(grid[number]).add_subplot())
    return Picture(figure, caption)


def small_multiples(panels: Sequence[Panel], caption: str) -> Picture:
    """Draw two panels to a row; or three smaller ones, with one legend if theirs are alike."""
    if len(panels) <= _MOST_WIDE_PANELS:
        return picture(panels, caption)
    drawn = picture(panels, caption, 3, (4.2, 3))
    first, *others = drawn.figure.axes
    for ax in others:
        if ax.get_legend_handles_labels()[1] == first.get_legend_handles_labels()[1]:
            ax.legend().remove()
    return drawn


def forests(views: Sequence[tuple[Cells, str, float]], caption: str) -> Picture:
    """Draw a forest plot for each view: its cells, the label of its axis, and its null value."""
    height = 0.9 + 0.3 * len(views[0][0])
    return picture([partial(forest, *view) for view in views], caption, 2, (5.6, height))


def forest(cells: Cells, label: str, null: ArrayLike, ax: Axes, hollow: ArrayLike = False) -> None:
    """Draw a row for each cell. ``null`` and ``hollow`` are for all rows, or for each."""
    rows = np.arange(len(cells))
    nulls, hollow = np.broadcast_to(null, len(cells)), np.broadcast_to(hollow, len(cells))
    axes(ax).vlines(nulls, rows - 0.5, rows + 0.5, color=GREY, linewidth=0.8, zorder=0)
    for row, (_, cell) in enumerate(cells):
        interval_row(ax, row, cell, COLOURS[0], hollow=bool(hollow[row]))
    ax.set_yticks(rows, [plain(name, 56, dict(cells)) for name, _ in cells])
    ax.set(ylim=(len(cells) - 0.5, -0.5), xlabel=plain(label, 60))
    _draw_unbounded(ax, cells)


def _draw_unbounded(ax: Axes, cells: Cells) -> None:
    """Run each interval that has an infinite bound to the edge of the axes, with an arrow."""
    bounds = np.array([[number.low, number.high] for _, number in cells])
    if not np.isinf(bounds).any():
        return
    ax.update_datalim([(bound, 0) for bound in bounds[np.isfinite(bounds)]])
    ax.autoscale_view(scaley=False)
    edges = ax.set_xlim(ax.get_xlim())
    for row, side in np.argwhere(np.isinf(bounds)):
        ax.hlines(row, *np.clip(bounds[row], *edges), color=COLOURS[0], linewidth=2)
        ax.plot(edges[side], row, "<>"[side], color=COLOURS[0], clip_on=False)
