"""The section on `analysis.decompose`: whether negations share one direction."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ....core.text.messages import spell_layers
from ...display_names import level
from ...figures.geometry.plot_decomposition import plot_decomposition
from ...figures.pictures import Picture, small_multiples
from ..context import Context
from ..record import Finding, Record, each
from ..selection import typical, with_dims
from ..wording import limits, short_subject, spans
from .relations import spell_cosine


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    """Put the verdicts into words, each with the topic that is least like the others."""
    verdicts, n_topics = np.atleast_1d(result["verdict"]), np.size(result["topic"])
    if n_topics == 1:
        return
    cosines = with_dims(result.sel(metric="held_out_cosine"), "layer")

    def weakest(marked: np.ndarray, bound: str) -> str:
        layer = typical(cosines, marked)
        cell = layer.isel(topic=layer[bound].fillna(1).to_numpy().argmin())
        where = f"at layer {cell['layer'].item()}, {cell['topic'].item()}"
        return f"{where} against the other topics: {spell_cosine(cell)}"

    if (shared := verdicts == "shared").any():
        sentence = (
            f"One direction is shared by the {n_topics} topics and their negations in "
            f"{spans(cosines['layer'][shared].values)} (the weakest {weakest(shared, 'ci_low')})."
        )
    else:
        sentence = (
            f"No layer is shown to have one direction for all {n_topics} topics and their "
            f"negations (the weakest {weakest(np.ones_like(shared), 'ci_low')})."
        )
    if (specific := verdicts == "topic-specific").any():
        margin = result.attrs["parameters"]["shared_above"]
        sentence += (
            f" In {spans(cosines['layer'][specific].values)}, some topic's general direction has a "
            f"cosine below {margin:g} with the others' ({weakest(specific, 'ci_high')})."
        )
    scope = "Verdicts are adjusted over layers, and about these topics only"
    caveat = limits([result], f"{scope}; intervals are for one layer.")
    yield Finding(context.prefix(result) + sentence, caveat)


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    if result.sizes["topic"] > 1:
        panels = [partial(plot_decomposition, result, topic=one) for one in result["topic"].values]
        caption = f"{context.prefix(result)}Bands are pointwise {level(result)} intervals."
        yield small_multiples(panels, caption)


def _overview(result: xr.Dataset, context: Context) -> Iterator[dict[str, str]]:
    data = context.prefix(result) + short_subject(result)
    layers, verdicts = np.atleast_1d(result["layer"], result["verdict"])
    for verdict in np.unique(verdicts):
        yield {
            "data": data,
            "verdict": verdict,
            "layers": spell_layers(layers[verdicts == verdict]),
        }


RECORD = Record(
    order=50,
    title="Is one direction shared by statements and their negations?",
    text="The general direction is fitted on the other topics, in both polarities, and applied to "
    'a held-out topic. The verdict is "shared" only if, for every topic, it both aligns with '
    "that topic's own and carries over to both polarities, allowing for another training sample.",
    method="Each topic's direction was split into a general and a polarity-dependent part, and "
    "compared with the general direction of the other topics",
    findings=each(_findings),
    pictures=each(_pictures),
    overview=each(_overview),
    columns=("verdict",),
)
