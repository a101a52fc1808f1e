"""The section on `analysis.cosine`: how the target's direction lies to other features'."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ...display_names import datasets_of, name_of, names_of
from ...figures.geometry.plot_cosine import plot_cosine
from ...figures.pictures import Picture, small_multiples
from ...figures.style import mark_layer, plain
from ...selection import grouped, with_dims
from ..answer import CONFOUND, NO_SIGN, UNDECIDED, Answer, Row, Tone, Verdict, most_alarming
from ..context import Context
from ..record import Record
from ..wording import series
from . import relations
from .relations import ALIGNED, OPPOSED, ORTHOGONAL, SAME, Case

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TONES = {SAME: Tone.BAD, ALIGNED: Tone.MIXED, OPPOSED: Tone.MIXED, ORTHOGONAL: Tone.GOOD}
_CLAIMS = {
    Tone.BAD: "may be the same as",
    Tone.MIXED: "overlaps with, but differs from,",
    Tone.OPEN: "is not shown to overlap with, or be orthogonal to,",
    Tone.GOOD: "is orthogonal to",
}


def _cases(results: list[xr.Dataset]) -> list[Case]:
    return [
        Case(
            {"data": datasets_of(result), "feature": name_of(name)},
            with_dims(result, "layer", "against").sel(metric="cosine", against=name),
        )
        for result in results
        for name in np.atleast_1d(result["against"])
    ]


def _row(case: Case, layer: int) -> Row:
    """Give an overlap that may be complete, with either sign, the tone of a complete one."""
    row = relations.row_of(case, layer, _TONES)
    reach = max(row.number.high, -row.number.low)
    if row.verdict.tone == Tone.MIXED and reach > case.cosines["same_above"].item():
        return replace(row, verdict=Verdict(row.verdict.word, Tone.BAD))
    return row


def _answers(results: list[xr.Dataset], context: Context) -> Iterator[Answer]:
    for own in grouped(results, lambda result: (context.about(result), names_of(result).concept)):
        cases = _cases(own)
        layer, why = relations.shown_layer(cases, context)
        rows = [_row(case, layer) for case in cases]
        row, verdict, rank = most_alarming(rows)
        claim = _CLAIMS[row.verdict.tone]
        if row.verdict.tone == Tone.BAD and row.number.value < 0:
            claim = "may be just the opposite of"
        concept = names_of(own[0]).concept
        features = series(dict.fromkeys(str(one.labels["feature"]) for one in rows), "and of")
        adjusted = "layers and features" + ", but not over data sets" * (len(own) > 1)
        yield Answer(
            question=CONFOUND,
            verdict=verdict,
            sentence=f"In {row.labels['data']} at layer {row.labels['layer']}, the direction of "
            f"{concept} {claim} that of {row.labels['feature']}: cosine "
            f"{row.number}.",
            measure="cosine",
            null=0,
            rows=rows,
            notes=[why, relations.definitions(own[0], adjusted)],
            about=context.about(own[0]),
            aside=f"The direction of {concept} is orthogonal to that of {features}, which speaks "
            "against a confound but does not rule one out." * (verdict == NO_SIGN),
            # That a cosine is undecided says less than any baseline does.
            rank=(rank if row.verdict != UNDECIDED else len(_CLAIMS)) + 0.2,
            curves=relations.curves_of(cases, cases[rows.index(row)], layer),
        )


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    def draw(result: xr.Dataset, layer: int, ax: Axes) -> None:
        mark_layer(plot_cosine(result, ax=ax), layer)
        ax.set_title(plain(datasets_of(result), among=map(datasets_of, results)))

    for own in grouped(results, lambda result: (context.about(result), names_of(result).concept)):
        layer, _ = relations.shown_layer(_cases(own), context)
        caption = (
            f"{context.prefix(own[0])}The cosine between the direction of "
            f"{names_of(own[0]).concept} and that of each other feature, by layer. "
            f"{relations.cosine_caption(own[0], layer)}"
        )
        yield small_multiples([partial(draw, result, layer) for result in own], caption)


RECORD = Record(
    order=60,
    title="Is its direction that of another feature?",
    text="A feature can predict the target well and still lie along another direction. All "
    "directions are fitted together here, so that each is free of the others.",
    method="The directions of the target and of other features were fitted in one regression, and "
    "their cosines were corrected for estimation noise.",
    inference="These have Fieller's (1954) intervals, and Holm-adjusted equivalence tests of "
    "orthogonality.",
    answers=_answers,
    pictures=_pictures,
    focus=lambda result, context: {
        "metric": "cosine",
        "layer": relations.shown_layer(_cases([result]), context)[0],
    },
    columns=relations.COLUMNS,
)
