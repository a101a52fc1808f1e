"""The section on `analysis.decompose`: whether negations share one direction."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ...display_names import level
from ...figures.geometry.plot_decomposition import plot_decomposition
from ...figures.pictures import Picture, small_multiples
from ...figures.style import mark_layer, middle_layer
from ...number import Number
from ...selection import with_dims
from ..answer import NEGATION, NO, NOT_SHOWN, PARTLY, YES, Answer, Row
from ..context import Context
from ..probes.best_layer import best_layer
from ..record import Record, each
from ..wording import spans
from .relations import Case, cosine_of, curves_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _layer(result: xr.Dataset, context: Context) -> int:
    """Prefer the probes' best layer; but show a shared direction if any layer has one."""
    layers, verdicts = np.atleast_1d(result["layer"], result["verdict"])
    best, shared = best_layer(result, context), layers[verdicts == "shared"]
    if len(shared) and best not in shared:
        return int(shared[len(shared) // 2])
    return middle_layer(result) if best is None else best


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    if np.size(result["topic"]) == 1:
        return
    layer, result = _layer(result, context), with_dims(result, "layer")
    layers, verdicts = result["layer"].to_numpy(), result["verdict"].to_numpy()
    by_verdict = "; ".join(
        f"{one} in {spans(layers[verdicts == one])}" for one in np.unique(verdicts)
    )
    cosines = result.sel(metric="held_out_cosine")
    cases = [Case({"topic": name}, cosines.sel(topic=name)) for name in result["topic"].values]
    rows: list[Row] = []
    for case in cases:
        cells = result.sel(layer=layer, topic=case.labels["topic"])
        more: dict[str, object] = {
            f"AUROC, {side}": Number.of(cells.sel(metric=f"auroc_{side}"))
            for side in ("affirmative", "negated")
        }
        more["all topics, by layer"] = by_verdict * (not rows)
        number = cosine_of(cells.sel(metric="held_out_cosine"))
        rows.append(
            Row({"held-out topic": case.labels["topic"], "layer": layer}, number, more=more)
        )
    at = int(np.nan_to_num([row.number.high + row.number.low for row in rows], nan=2).argmin())
    verdict, claim = {
        "shared": (YES, "one direction serves all topics, both plain and negated"),
        "topic-specific": (NO, "some topic has a direction of its own"),
    }.get(
        verdicts[layers == layer][0],
        (NOT_SHOWN, "no direction is shown to serve all topics, both plain and negated"),
    )
    is_elsewhere = best_layer(result, context) not in (None, layer)
    yield Answer(
        supports=NEGATION,
        verdict=PARTLY if is_elsewhere else verdict,
        sentence=f"At layer {layer}, {'though not at the best layer, ' * is_elsewhere}"
        f"{claim}. The topic least like the others is {cases[at].labels['topic']}: "
        f"cosine {rows[at].number}.",
        measure="cosine",
        null=0,
        rows=rows,
        notes=["Verdicts are adjusted over layers, and are about these topics only."],
        about=context.about(result),
        curves=curves_of(cases, cases[at], layer),
    )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    def draw(topic: str, ax: Axes) -> None:
        mark_layer(plot_decomposition(result, topic=topic, ax=ax), _layer(result, context))

    if result.sizes["topic"] > 1:
        caption = (
            f"{context.prefix(result)}The AUROC, on each topic's plain and negated statements, of "
            f"the general direction of the other topics. Bands are {level(result)} intervals for "
            "one layer at a time."
        )
        yield small_multiples([partial(draw, one) for one in result["topic"].values], caption)


RECORD = Record(
    order=50,
    title="Is there one direction for statements and their negations?",
    text="A topic's general direction is what its plain and its negated statements have in common. "
    'The verdict is "shared" only if, for every topic, the general direction of the others both '
    "aligns with its own and carries over to its plain and its negated statements.",
    method="Following Bürger et al. (2024), each topic's direction was split into a general and a "
    "polarity-dependent part, and compared with the general direction of the other topics.",
    inference="Cosines were corrected for estimation noise, and verdicts adjusted over layers.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"layer": _layer(result, context)},
    columns=("verdict",),
)
