"""Every layer against every other."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from ...display_names import name_of
from ...number import Number
from ...selection import with_dims
from .. import mpl
from ..style import axes, documented, pick, plain

#: Up to this many layers a side, each cell has room for its numbers.
_MOST_WRITTEN = 6


@documented
def plot_similarity(
    result: xr.Dataset, *, metric: str = "cka", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw how alike each pair of layers is, as a heat map with the first store's layers as rows.

    A cell is grey if a layer does not vary, or its direction cannot be told from zero. A map of few
    layers also gives each estimate with its interval.

    Parameters
    ----------
    result
        A result of `analysis.similarity`.
    metric
        What to draw: ``"cka"``, ``"cosine"``, ``"raw_cka"`` or ``"raw_cosine"``.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> similarity = analysis.similarity(statements.example_store(), datasets="cities")
    >>> report.plot_similarity(similarity).images[0].get_array().shape
    (3, 3)
    """
    from matplotlib import colormaps
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    dims = ("layer_a", "layer_b")
    cells = with_dims(pick(check_result(result, "similarity"), metric=metric), *dims)
    cells, is_cosine = cells.transpose(*dims), metric.endswith("cosine")
    values = cells["estimate"].where(cells.get("identified", 1) != 0).to_numpy()
    colours = colormaps["RdBu" if is_cosine else "viridis"].with_extremes(bad="0.75")
    ax = axes(ax)
    image = ax.imshow(
        values, vmin=-1 * is_cosine, vmax=1, cmap=colours, origin="lower", aspect="auto"
    )
    ax.figure.colorbar(image, ax=ax, label=name_of(metric))
    if max(values.shape) <= _MOST_WRITTEN:
        _write(ax, cells, values, np.abs(values) > 0.6 if is_cosine else values < 0.6)
    for axis, dim, name in zip((ax.yaxis, ax.xaxis), dims, sides_of(result), strict=True):
        names = dict(enumerate(map(str, cells[dim].to_numpy())))
        axis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
        axis.set_major_formatter(FuncFormatter(lambda at, _, names=names: names.get(round(at), "")))
        axis.set_label_text(f"layer of {plain(name)}" if name else "layer")
    return ax


def sides_of(result: xr.Dataset) -> tuple[str, str]:
    """Name the two stores by their models, if that tells them apart; one store gets no names."""
    if "second" not in result.attrs:
        return "", ""
    models = [origin.get("model") or "" for origin in (result.attrs, result.attrs["second"])]
    for first, second in ([model.rpartition("/")[2] for model in models], models):
        if first and second and first != second:
            return first, second
    return "the first store", "the second store"


def _write(ax: mpl.Axes, cells: xr.Dataset, values: np.ndarray, is_dark: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(values):
        if np.isnan(value):
            continue
        low, high = (float(cells[name].values[row, column]) for name in ("ci_low", "ci_high"))
        style = {"ha": "center", "color": "white" if is_dark[row, column] else "black"}
        estimate, interval = Number(value, low, high).parts()
        ax.text(column, row, estimate, style, va="bottom", fontsize=9)
        if low < high:
            ax.text(column, row, interval, style, va="top", fontsize=6)
