"""The section on `analysis.pca`: the statements on their components, layer by layer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...display_names import label_names, target_of
from ...figures.geometry.aligned_signs import with_aligned_signs
from ...figures.geometry.plot_pca import plot_pca
from ...figures.pictures import Picture, picture
from ...figures.style import middle_layer
from ...number import Number
from ...selection import grouped, with_dims
from ..answer import MEASURED, Answer, Curve, Curves, Row
from ..context import Context
from ..probes.best_layer import best_layer
from ..record import Record
from ..wording import evidence

_LAYERS = 6
#: The points of more bases than this would fill the page, where the explorer has them all.
_MOST_ON_PAGE = 4


def basis_of(result: xr.Dataset) -> list[str]:
    """Return the data sets on which the components were fitted."""
    return list(result.attrs["parameters"]["basis"])


def colour_column(result: xr.Dataset, context: Context) -> str:
    """Return the column to colour by: what the probes beside this result were to read."""
    targets = map(target_of, context.results_of("probe"))
    return next((name for name in targets if name in result.coords), "label")


def shown_layer(result: xr.Dataset, context: Context) -> int:
    """Return the layer that the answer is about, and with which the explorer opens."""
    layer = best_layer(result, context)
    return middle_layer(result) if layer is None else layer


def _focus(result: xr.Dataset, context: Context) -> dict[str, Any]:
    layer = shown_layer(result, context)
    return {"test": basis_of(result)[0], "metric": "cumulative_variance", "layer": layer}


def _answers(results: list[xr.Dataset], context: Context) -> Iterator[Answer]:
    for own in grouped(results, context.origin):
        rows, curves = [], []
        for result in own:
            focus = _focus(result, context)
            cells = with_dims(result, "layer", "component", "test").isel(component=-1)
            cells = cells.sel(test=focus["test"], metric=focus["metric"])
            cell = cells.sel(layer=focus["layer"])
            labels = {"components of": "+".join(basis_of(result)), "data": focus["test"]}
            labels |= {"layer": focus["layer"], "components": cell["component"].item()}
            rows.append(Row(labels, Number.of(cell, percent=True), more=evidence(cell)))
            curves.append(Curve.of(cells))
        first = rows[0].labels
        which = f"{first['components']} principal components hold"
        which = "principal component holds" if first["components"] == 1 else which
        if rows[0].number.is_known:
            yield Answer(
                verdict=MEASURED,
                sentence=f"At layer {first['layer']}, the first {which} {rows[0].number} of the "
                f"variance in {first['data']}.",
                measure="share of variance",
                rows=rows,
                notes=["The share is measured on groups that the components were not fitted to."],
                about=context.origin(own[0]),
                curves=Curves(curves[0], float(str(first["layer"])), curves[1:])
                if len(curves[0].x) > 1
                else None,
            )


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    for number, result in enumerate(results):
        basis, colour = basis_of(result), colour_column(result, context)
        own = with_aligned_signs(result, colour).isel(statement=np.isin(result["dataset"], basis))
        if not own.sizes["statement"]:
            continue
        layers = np.atleast_1d(result["layer"])
        shown = layers[np.unique(np.linspace(0, len(layers) - 1, _LAYERS).round().astype(int))]
        best = shown_layer(result, context)
        shown[np.abs(shown - best).argmin()] = best
        draw = partial(plot_pca, own, color=colour)
        panels = [partial(draw, layer=int(layer), legend=layer == shown[0]) for layer in shown]
        caption = (
            f"{context.prefix(result)}The statements of {'+'.join(basis)} on its first two "
            "principal components, in several layers, coloured by "
            f"{label_names(result).concept if colour == 'label' else repr(colour)}."
        )
        caption += " The explorer has the other data sets." * (
            number + 1 == _MOST_ON_PAGE < len(results)
        )
        yield replace(
            picture(panels, caption, _LAYERS, (1.78, 2.05)), is_on_page=number < _MOST_ON_PAGE
        )


RECORD = Record(
    order=200,
    title="What does PCA show?",
    method="Principal components were fitted without labels, and their share of the variance was "
    "measured on held-out groups.",
    inference="It has a t interval on the logit scale, which is robust to the grouping.",
    answers=_answers,
    pictures=_pictures,
    focus=_focus,
    label=lambda result, context: f"{context.prefix(result)}pca on {'+'.join(basis_of(result))}",
)
