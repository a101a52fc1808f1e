"""The section on `analysis.effects` of patches: which states carry the answer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ...display_names import subject
from ...figures.causal.plot_patching import plot_patching
from ...figures.pictures import Picture, picture
from ...number import Number
from ...selection import passes
from ..answer import NOT_SHOWN, Answer, Curve, Curves, Row, Tone, Verdict
from ..context import Context
from ..record import Record, each
from ..wording import evidence, spans

_FOUND = Verdict("Found", Tone.GOOD)


def _largest(changes: xr.Dataset) -> xr.Dataset:
    """Select the largest change; among those that are shown, if any is."""
    shown = (changes["estimate"] > 0) & passes(changes)
    return changes.isel(changes["estimate"].where(shown | ~shown.any()).fillna(-np.inf).argmax(...))


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    changes = result.sel(metric="change")
    shown, top = (changes["estimate"] > 0) & passes(changes), _largest(changes)
    count, total = shown.sum().item(), changes["estimate"].count().item()
    away = ((changes["estimate"] < 0) & passes(changes)).sum().item()
    rows: list[Row] = []
    for token in changes["token"].values[changes["estimate"].notnull().any("layer").values]:
        cell = _largest(changes.sel(token=token))
        moving = spans(changes["layer"].values[shown.sel(token=token).values])
        more = {"moves it in layers": moving, **evidence(cell)}
        more["all states that move it"] = f"{count} of {total}" * (not rows)
        more["states that move it towards false"] = f"{away} of {total}" * (not rows)
        rows.append(
            Row({"token": token, "layer": cell["layer"].item()}, Number.of(cell), more=more)
        )
    claim = (
        f"moves the answer towards true for {count} of {total} states"
        if count
        else "is not shown to move the answer towards true"
    )
    layer, token = top["layer"].item(), top["token"].item()
    yield Answer(
        verdict=_FOUND if count else NOT_SHOWN,
        sentence=f"On {subject(result)}, copying one state from the true run {claim}. The logit "
        f"difference rises most at layer {layer}, token '{token}': {Number.of(top)}."
        + f" For {away} of {total} states it moves towards false."
        * bool(away),
        measure="largest rise",
        null=0,
        rows=rows,
        notes=[
            "Tests are adjusted over the whole map; intervals are not, so the largest change is "
            "somewhat exaggerated. A state without an effect may still be used with others."
        ],
        about=context.model(result),
        curves=Curves(Curve.of(changes.sel(token=token)), layer),
    )


def _pictures(result: xr.Dataset, context: Context) -> list[Picture]:
    caption = (
        f"{context.prefix(result)}The change in the logit difference on {subject(result)} from "
        "patching one state, by layer and token. Dots mark the states that the answer counts."
    )
    size = (8, 1.5 + 0.3 * result.sizes["token"])
    return [picture([partial(plot_patching, result)], caption, size=size)]


RECORD = Record(
    order=110,
    title="Which states carry the answer?",
    text="One state is copied from a true statement's run into that of its false partner. "
    '"changed" is the last token in which they differ, "end -1" the statement\'s last token, '
    'and "+1" the next one in the prompt.',
    method="Single states were patched from true into false statements' runs.",
    inference="Changes were paired, with Holm's adjustment over layers and tokens.",
    answers=each(_answers),
    focus=lambda result, context: {"metric": "change"},
    pictures=each(_pictures),
    of_interventions=True,
)
