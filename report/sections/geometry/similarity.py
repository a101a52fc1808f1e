"""The section on `analysis.similarity`: how alike layers are, in one model or in two."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ...display_names import about_target, level, name_of
from ...figures.geometry.plot_similarity import plot_similarity, sides_of
from ...figures.pictures import Picture, picture
from ...figures.style import axes, curve, small_legend
from ..context import Context
from ..record import Finding, Record, each
from ..selection import passes, typical, with_dims
from ..wording import bounded, limits, series, with_pvalue

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRECTED = ("cka", "cosine")
_MOST_ROWS = 8


def _pairs(result: xr.Dataset) -> tuple[xr.Dataset, str]:
    """Return the pairs that sentences are about, along ``layer``, and the words for them.

    They are chosen by the layers' numbers alone, and never by how alike they are.
    """
    result = with_dims(result, "metric", "layer_a", "layer_b")
    own, other = (result[dim].to_numpy() for dim in ("layer_a", "layer_b"))
    depths = [o.get("n_blocks") for o in (result.attrs, result.attrs.get("second", result.attrs))]
    is_one = "second" not in result.attrs
    if is_one and np.array_equal(own, other):
        a, b, words = own[:-1], own[1:], "each layer and the next"
    elif not is_one and depths[0] == depths[1] and len(shared := np.intersect1d(own, other)):
        a, b, words = shared, shared, "layers of the same number"
    else:
        # Relative depth: in the models if both record their blocks, and else in the stores.
        sizes = depths if all(depths) else [own.max() + 1, other.max() + 1]
        gaps = np.abs(np.subtract.outer((own + 1) / sizes[0], (other + 1) / sizes[1]))
        gaps[np.equal.outer(own, other) & is_one] = np.inf
        a, b, words = own, other[gaps.argmin(axis=1)], "layers at the nearest depth"
    places = {"layer_a": xr.DataArray(a, dims="layer"), "layer_b": xr.DataArray(b, dims="layer")}
    return result.sel(places).assign_coords(layer=a), words


def _where(cell: xr.Dataset) -> str:
    a, b = cell["layer_a"].item(), cell["layer_b"].item()
    return f"layer {a}" if a == b else f"layers {a} and {b}"


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    (pairs, words), sides = _pairs(result), sides_of(result)
    start = f"Between {series(sides)}, for" if all(sides) else f"{context.prefix(result)}For"
    if not pairs.sizes["layer"]:
        return
    if "cka" in pairs["metric"] and (ckas := _known(pairs.sel(metric="cka"))).sizes["layer"]:
        extremes = [
            ckas.isel(layer=int(at(ckas["estimate"].values))) for at in (np.argmin, np.argmax)
        ]
        low, high = (f"{bounded(cell)} ({_where(cell)})" for cell in extremes)
        claim = f"is {low}" if ckas.sizes["layer"] == 1 else f"runs from {low} to {high}"
        caveat = (
            "Each interval is for one pair of layers, so the extremes may be a little less far out."
        )
        yield Finding(f"{start} {words}, CKA {claim}.", limits([result], caveat))
    if "cosine" in pairs["metric"]:
        target = about_target(result, "'{}'", "the label")
        caveat = "Tests are adjusted over all pairs of layers. All else is undecided."
        claim = _alignment(pairs.sel(metric="cosine"))
        yield Finding(
            f"{start} {words}, the directions of {target} {claim}.", limits([result], caveat)
        )


def _known(cells: xr.Dataset) -> xr.Dataset:
    return cells.isel(layer=cells["estimate"].notnull().values)


def _alignment(cosines: xr.Dataset) -> str:
    count, sign = cosines.sizes["layer"], np.sign(cosines["estimate"].to_numpy())
    clauses = [
        f"{words} aligned"
        + f" in {marked.sum()} of {count} pairs" * (count > 1)
        + f" ({_where(cell)}: cosine {with_pvalue(cell)})"
        for words, side in (("positively", 1), ("negatively", -1))
        if (marked := passes(cosines) & (sign == side)).any()
        for cell in [typical(cosines, marked)]
    ]
    return f"are {series(clauses)}" if clauses else "are not shown to be aligned"


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    metrics = [name for name in _CORRECTED if name in np.atleast_1d(result["metric"])]
    if not metrics:
        return
    sides = sides_of(result)
    start = f"{series(sides)}: " if all(sides) else context.prefix(result)
    caption = f"{start}All pairs of layers."
    if "cosine" in metrics:
        caption += " Grey marks a direction that cannot be told from zero."
    maps = [partial(plot_similarity, result, metric=name) for name in metrics]
    yield picture(maps, caption, size=(5.2, 4.2))
    pairs, words = _pairs(result)
    if pairs.sizes["layer"] > 1:
        caption = f"{start}{words.capitalize()}, with pointwise {level(result)} intervals."
        yield picture([partial(_along, pairs, name) for name in metrics], caption)


def _along(pairs: xr.Dataset, metric: str, ax: Axes) -> None:
    colour = curve(axes(ax), pairs.sel(metric=metric), "corrected")
    if (raw := f"raw_{metric}") in pairs["metric"]:
        ax.plot(pairs["layer"], pairs["estimate"].sel(metric=raw), ":", color=colour, label="raw")
    ax.set_ylabel(name_of(metric))
    small_legend(ax)


def _overview(result: xr.Dataset, context: Context) -> Iterator[dict[str, str]]:
    (pairs, _), sides = _pairs(result), sides_of(result)
    count = pairs.sizes["layer"]
    for place in np.unique(np.linspace(0, count - 1, min(count, _MOST_ROWS)).round().astype(int)):
        pair = pairs.isel(layer=place)
        name = f"{series(sides)}, " if all(sides) else context.prefix(result)
        several = len(context.results_of("similarity")) > 1
        yield {"pair": name * several + _where(pair)} | {
            name_of(metric): _spelled(pair.sel(metric=metric)) for metric in pair["metric"].values
        }


def _spelled(cell: xr.Dataset) -> str:
    if cell.get("identified", 1) == 0:
        return "no direction shown"
    if np.isnan(value := cell["estimate"].item()):
        return ""
    return f"{value:z.3f}" if np.isnan(cell["ci_low"].item()) else bounded(cell, digits=3)


RECORD = Record(
    order=67,
    title="How alike are the layers?",
    text="CKA is 1 for layers that differ only by a rotation and a scale, and 0 for uncorrelated "
    "ones. The directions of most variance decide it. The cosine is between the directions of one "
    "target. Both are corrected for the noise of the sample; the raw values are those that papers "
    "usually report.",
    method="Layers were compared by linear CKA, estimated from statements of distinct groups",
    findings=each(_findings),
    pictures=each(_pictures),
    overview=each(_overview),
)
