"""A curve for each split of a calibration."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ....core.result import check_result
from ..style import nth_colour, pick, plain, small_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def splits(result: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Return each split of a calibration with its name, which is "" if there is only the whole."""
    if "split" not in result.coords:
        return [("", result)]
    return [(name, pick(result, split=name)) for name in np.atleast_1d(result["split"]).tolist()]


def split_curves(ax: Axes, result: xr.Dataset, split: str | None, names: tuple[str, ...]) -> None:
    """Draw one split or all, from the variables ``names``: x, y and the two bounds of y."""
    check_result(result, "calibration")
    shown = result if split is None else pick(result, split=split)
    parts = splits(shown)
    for number, (name, part) in enumerate(parts):
        points = np.array([part[variable] for variable in names])
        x, y, low, high = points[:, np.isfinite(points).all(axis=0)]
        colour = nth_colour(number)
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=3 * (len(x) == 1))
        ax.plot(x, y, "o-", color=colour, markersize=3.5, label=plain(name, among=dict(parts)))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if "split" in shown.dims:
        small_legend(ax)
