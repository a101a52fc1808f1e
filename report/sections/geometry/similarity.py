"""The section on `analysis.similarity`: how alike layers are, in one model or in two."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...display_names import level, name_of, names_of
from ...figures.geometry.plot_similarity import plot_similarity, sides_of
from ...figures.pictures import Panel, Picture, picture
from ...figures.style import axes, curve, small_legend
from ...number import Number
from ...selection import passes, with_dims
from ..answer import (
    MEASURED,
    NO_CLAIM,
    UNDECIDED,
    Answer,
    Curve,
    Curves,
    Row,
    Tone,
    Verdict,
    having,
    overall,
)
from ..context import Context
from ..record import Record, each
from ..wording import capital, evidence, series, some
from .relations import Case, cosine_of, curves_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRECTED = ("cka", "cosine")
_DIRECTIONS = "Do the layers share the target's direction?"
_ALIGNED, _OPPOSED = Verdict("aligned", Tone.GOOD), Verdict("opposed", Tone.BAD)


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


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    (pairs, words), sides = _pairs(result), sides_of(result)
    between = f"between {series(sides)}" if all(sides) else f"between {words}"
    about = series(sides) if all(sides) else context.origin(result)
    shared: dict[str, Any] = {
        "null": 0,
        "about": about * (len(context.results_of("similarity")) > 1),
    }
    compared = f"The pairs are {words}."
    if "cka" in pairs["metric"] and (ckas := _known(pairs.sel(metric="cka"))).sizes["layer"]:
        at, rows = int(ckas["estimate"].values.argmin()), _rows(ckas, pairs, "cka")
        lowest = " is lowest" * (len(rows) > 1)
        yield Answer(
            verdict=MEASURED,
            sentence=f"The similarity {between}{lowest} at {_where(ckas.isel(layer=at))}: CKA "
            f"{rows[at].number}.",
            measure="CKA",
            rows=rows,
            notes=[
                compared,
                "Each interval is for one pair, so the lowest may be a little higher.",
            ],
            curves=Curves(Curve.of(ckas), ckas["layer"].values[at]) if len(rows) > 1 else None,
            **shared,
        )
    if "cosine" in pairs["metric"] and pairs.sizes["layer"]:
        cosines = pairs.sel(metric="cosine")
        rows = _rows(cosines, pairs, "cosine")
        alike = having(rows, _ALIGNED) or having(rows, _OPPOSED) or rows
        row = alike[len(alike) // 2]
        claim = "not shown to be aligned" if row.verdict == UNDECIDED else row.verdict.word
        count = f" in {some(len(alike), len(rows), 'pairs of layers')}, such as" * (len(rows) > 1)
        case = Case({}, cosines)
        yield Answer(
            question=_DIRECTIONS,
            verdict=overall(rows),
            sentence=f"{capital(between)}, the directions of {names_of(result).concept} are {claim}"
            f"{count} at {row.labels['pair']}: cosine {row.number}.",
            measure="cosine",
            rows=rows,
            notes=[compared, "Aligned is a cosine above 0, by a test adjusted over all pairs."],
            curves=curves_of([case], case, cosines["layer"].values[rows.index(row)]),
            **shared,
        )


def _rows(cells: xr.Dataset, pairs: xr.Dataset, metric: str) -> list[Row]:
    rows, raw = [], f"raw_{metric}"
    for cell in (cells.isel(layer=k) for k in range(cells.sizes["layer"])):
        number, verdict, more = Number.of(cell), NO_CLAIM, evidence(cell)
        if metric == "cosine":
            number, side = cosine_of(cell), _ALIGNED if cell["estimate"] > 0 else _OPPOSED
            verdict = side if passes(cell) else UNDECIDED
        if raw in pairs["metric"]:
            more = {"uncorrected": Number.of(pairs.sel(metric=raw, layer=cell["layer"])), **more}
        rows.append(Row({"pair": _where(cell)}, number, verdict, more))
    return rows


def _known(cells: xr.Dataset) -> xr.Dataset:
    return cells.isel(layer=cells["estimate"].notnull().values)


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    (pairs, words), sides = _pairs(result), sides_of(result)
    start = f"{series(sides)}: " if all(sides) else context.prefix(result)
    for metric in (name for name in _CORRECTED if name in np.atleast_1d(result["metric"])):
        what = (
            "CKA"
            if metric == "cka"
            else f"The cosine of the directions of {names_of(result).concept}"
        )
        caption = f"{start}{what}, for all pairs of layers."
        caption += " Grey marks a direction that cannot be told from zero." * (metric == "cosine")
        panels: list[Panel] = [partial(plot_similarity, result, metric=metric)]
        if pairs.sizes["layer"] > 1:
            panels.append(partial(_along, pairs, metric))
            caption += f" The curve is for {words}, with {level(result)} intervals for each pair."
        drawn = picture(panels, caption, size=(5.2, 4.2))
        yield Picture(drawn.figure, caption, _DIRECTIONS * (metric == "cosine"))


def _along(pairs: xr.Dataset, metric: str, ax: Axes) -> None:
    colour = curve(axes(ax), pairs.sel(metric=metric), "corrected")
    if (raw := f"raw_{metric}") in pairs["metric"]:
        ax.plot(pairs["layer"], pairs["estimate"].sel(metric=raw), ":", color=colour, label="raw")
    ax.set_ylabel(name_of(metric))
    small_legend(ax)


RECORD = Record(
    order=67,
    title="How alike are the layers?",
    text="The directions of most variance decide CKA, so it does not show that a concept is "
    "shared. Both it and the cosine are corrected for the noise of the sample; papers usually "
    "report the uncorrected values.",
    method="Layers were compared by linear CKA (Kornblith et al., 2019), estimated from pairs of "
    "statements that share no group.",
    inference="Intervals come from a jackknife over groups.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"metric": "cka"},
)
