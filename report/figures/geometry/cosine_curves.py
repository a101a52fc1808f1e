"""Cosines by layer, as `plot_cosine` and `plot_alignment` draw them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ...display_names import name_of
from ..style import GREY, axes, curve, pick, reference, small_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_KEYS_INSIDE = 3


def cosine_curves(curves: list[tuple[str, xr.Dataset]], metric: str, ax: Axes | None) -> Axes:
    """Draw named cosines by layer; beside a corrected one, the raw cosine is dotted."""
    ax = axes(ax)
    for label, cells in curves:
        colour = curve(ax, pick(cells, metric=metric), label)
        if metric == "cosine":
            raw = pick(cells, metric="raw_cosine")
            layers, estimate = np.atleast_1d(raw["layer"], raw["estimate"])
            ax.plot(layers, estimate, ":", color=colour, linewidth=1.1)
    reference(ax, 0)
    if metric == "cosine":
        ax.plot([], [], ":", color=GREY, label="raw cosine")
    ax.set(ylim=(-1.03, 1.03), ylabel=name_of(metric))
    if len(ax.get_legend_handles_labels()[1]) > _MOST_KEYS_INSIDE:
        small_legend(ax, loc="upper left", bbox_to_anchor=(0, -0.18))
    else:
        small_legend(ax)
    return ax
