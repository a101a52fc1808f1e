"""What all figures share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.text.docstrings import shared_parameters
from ...core.text.messages import inert, listing
from ..display_names import label_names
from ..number import Number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
_DASHES = ("-", "--", ":", "-.")

_Plot = TypeVar("_Plot", bound=Callable[..., "Axes"])
_RETURNS = "Returns\n-------\nmatplotlib.axes.Axes\n    The axes that were drawn on.\n\n"
_with_parameters = shared_parameters(
    ax="The matplotlib axes to draw on. By default, those of a new pyplot figure.",
    layer="The number of the layer to show. By default, the middle one of the result's layers.",
    metric="The cosine to draw. Beside the default, which is corrected for estimation noise, the "
    "raw cosine is dotted.",
    split="The one split to draw, by its label on the dimension ``split``. By default, each "
    "split gets a curve.",
)


def documented(plot: _Plot) -> _Plot:
    """Complete a figure's docstring with the shared parameters, and with what all return."""
    plot.__doc__ = (inspect.getdoc(plot) or "").replace("Examples\n--", f"{_RETURNS}Examples\n--")
    return _with_parameters(plot)


def axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or new pyplot axes, without the top and right lines."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label_key(result: xr.Dataset) -> dict[int, tuple[str, str]]:
    """Return the word and the colour of each value of the column ``label``."""
    zero, one = label_names(result).classes
    return {1: (one, COLOURS[0]), 0: (zero, COLOURS[1]), -1: ("unlabelled", GREY)}


def nth_colour(number: int) -> str:
    """Return the palette's colour for a curve, starting again when all are used."""
    return COLOURS[number % len(COLOURS)]


def plain(text: object, limit: int = 40, among: Iterable[object] = ()) -> str:
    """Keep a user's text from being read as mathematics, or hidden from a legend.

    Long text loses its middle, but not what tells it from the texts that it stands ``among``.
    """
    shown = abridged(inert(text), limit, map(inert, among))
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def abridged(text: str, limit: int, among: Iterable[str] = ()) -> str:
    """Shorten text to about ``limit`` characters, and keep where it first differs from others."""
    if len(text) <= limit:
        return text
    others, end = set(among) - {text}, (limit - 1) // 2
    alike = [other for other in others if (other[:end], other[-end:]) == (text[:end], text[-end:])]
    end = end // 2 if alike else end
    kept = {*range(end), *range(len(text) - end, len(text))}
    for other in alike:
        fork = next(k for k, (a, b) in enumerate(zip_longest(text, other)) if a != b)
        kept.update(range(fork - end // 2, fork + end))
    runs = groupby(enumerate(text), lambda pair: pair[0] in kept)
    return "".join("".join(c for _, c in run) if is_kept else "…" for is_kept, run in runs)


def pick(result: xr.Dataset, **labels: Any) -> xr.Dataset:
    """Select by label, naming the choices if one is absent."""
    for dim, label in labels.items():
        known = np.atleast_1d(result[dim]).tolist()
        if label not in known:
            raise ProbestatsError(f"The result has no {dim} {label!r}, only {listing(known, 100)}.")
        if dim in result.dims:
            result = result.isel({dim: known.index(label)})
    return result


def middle_layer(result: xr.Dataset) -> int:
    """Return the layer that a figure shows by default."""
    layers = np.atleast_1d(result["layer"])
    return int(layers[len(layers) // 2])


def curve(
    ax: Axes,
    cells: xr.Dataset,
    label: str,
    bounds: Sequence[str] = ("ci_low", "ci_high"),
    *,
    bars: bool = False,
) -> str:
    """Draw an estimate over layers with its band, or with error bars; return the colour used."""
    number = sum(drawn.get_gid() == "estimate" for drawn in ax.lines)
    colour = nth_colour(number)
    layers, estimate, low, high = (
        np.atleast_1d(cells[name]) for name in ("layer", "estimate", *bounds)
    )
    # An estimate whose interval is everything would only draw the eye to noise.
    known = np.atleast_1d(cells.get("identified", 1)) != 0
    estimate = np.where(known, estimate, np.nan)
    line: dict[str, Any] = {"color": colour, "label": label, "gid": "estimate"}
    if bars or len(layers) == 1:
        ax.vlines(layers, low, high, color=colour, linewidth=1.5)
        ax.plot(layers, estimate, "D", markersize=4, **line)
    else:
        where = np.broadcast_to(known, len(layers)).tolist()
        ax.fill_between(layers, low, high, where=where, color=colour, alpha=0.22, linewidth=0)
        ax.vlines(layers, np.where(known, np.nan, low), high, color=colour, alpha=0.15, linewidth=3)
        dashes = _DASHES[number // len(COLOURS) % len(_DASHES)]
        ax.plot(layers, estimate, f"o{dashes}", markersize=2.5, **line)
    ax.set_xlabel("layer")
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return colour


def interval_row(ax: Axes, row: int, number: Number, colour: str, *, hollow: bool = False) -> None:
    """Draw an estimate with its interval as one row of a forest plot."""
    ax.hlines(row, number.low, number.high, color=colour, linewidth=2)
    fill = "white" if hollow else colour
    ax.plot(number.value, row, "o", color=colour, markersize=5, markerfacecolor=fill)


def small_legend(ax: Axes, **options: Any) -> None:
    """Add a legend without a frame."""
    ax.legend(fontsize="small", frameon=False, **{"loc": "best", **options})


def mark_layer(ax: Axes, layer: int) -> None:
    """Mark the layer that an answer is about."""
    ax.axvline(layer, color=GREY, linewidth=0.8, linestyle=(0, (4, 2)), zorder=0)


def reference(ax: Axes, value: float) -> None:
    """Mark the value that means "nothing"."""
    ax.axhline(value, color=GREY, linewidth=0.8, zorder=0)
