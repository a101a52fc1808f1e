"""The section on `analysis.alignment`: how the directions of data sets lie to each other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import xarray as xr

from ...display_names import names_of
from ...figures.geometry.plot_alignment import plot_alignment
from ...figures.pictures import Picture, picture
from ...figures.style import mark_layer
from ...selection import with_dims
from ..answer import NEGATION, TRANSFER, UNDECIDED, Answer, Tone, having, overall
from ..context import Context
from ..probes.transfer_pairs import NEGATED
from ..record import Record, each
from ..wording import some
from . import relations
from .relations import ALIGNED, OPPOSED, ORTHOGONAL, SAME, Case

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 6
_TONES = {SAME: Tone.GOOD, ALIGNED: Tone.MIXED, ORTHOGONAL: Tone.BAD, OPPOSED: Tone.BAD}
_TITLES = {
    TRANSFER: "Do the data sets share a direction?",
    NEGATION: "Does a negation keep the direction?",
    "": "Is P(IK) the truth direction?",
}


def _cases(result: xr.Dataset) -> dict[str, list[Case]]:
    """Return the pairs by the question that they bear on. For negation, twins come first."""
    cosines = with_dims(result, "layer").sel(metric="cosine")
    # Beside P(IK), pairs of sets of statements would only repeat their own alignment.
    truth = set(result.attrs.get("parameters", {}).get("truth_datasets", ()))
    pairs = list(itertools.combinations(result["dataset_a"].to_numpy().tolist(), 2))
    pairs.sort(key=lambda pair: len({name.removeprefix(NEGATED) for name in pair}))
    cases: dict[str, list[Case]] = {question: [] for question in _TITLES}
    for a, b in (pair for pair in pairs if not set(pair) <= truth):
        is_across = a.startswith(NEGATED) != b.startswith(NEGATED)
        case = Case({"data": a, "and": b}, cosines.sel(dataset_a=a, dataset_b=b))
        cases["" if truth else NEGATION if is_across else TRANSFER].append(case)
    return {question: own for question, own in cases.items() if own}


def _layer(result: xr.Dataset, context: Context) -> tuple[int, str]:
    return relations.shown_layer([*itertools.chain(*_cases(result).values())], context)


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    for question, cases in _cases(result).items():
        layer, why = _layer(result, context)
        rows = [relations.row_of(case, layer, _TONES) for case in cases]
        at = next((k for k, row in enumerate(rows) if row.verdict != UNDECIDED), 0)
        verdict, pair = rows[at].verdict, "{data} and {and}".format_map(rows[at].labels)
        claim = "not shown to be aligned or orthogonal" if verdict == UNDECIDED else verdict.word
        what = (
            f"the directions of {names_of(result).concept} in" if question else "the directions of"
        )
        sentence = f"{what} {pair} are {claim}"
        if len(rows) > 1:
            count = some(len(having(rows, verdict)), len(rows), "pairs")
            sentence = f"the directions are {claim} in {count}, such as {pair}"
        yield Answer(
            question=_TITLES[question],
            supports=question,
            verdict=overall(rows),
            sentence=f"At layer {layer}, {sentence}: cosine {rows[at].number}.",
            measure="cosine",
            null=0,
            rows=rows,
            notes=[why, relations.definitions(result, "layers and pairs")],
            about=context.about(result) if question else context.model(result),
            curves=relations.curves_of(cases, cases[at], layer),
        )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    for question, cases in _cases(result).items():
        layer, _ = _layer(result, context)
        pairs = [(str(case.labels["data"]), str(case.labels["and"])) for case in cases]
        caption = (
            f"{context.prefix(result)}The cosine between the mass-mean directions of two data "
            f"sets, by layer. {relations.cosine_caption(result, layer)}"
        )
        caption += " These are the first pairs of the table." * (len(pairs) > _MOST_CURVES)
        size = (5.6, 3.5 + 0.2 * len(pairs[:_MOST_CURVES]))
        drawn = picture([partial(_draw, result, pairs[:_MOST_CURVES], layer)], caption, size=size)
        yield Picture(drawn.figure, caption, _TITLES[question])


def _draw(result: xr.Dataset, pairs: list[tuple[str, str]], layer: int, ax: Axes) -> None:
    mark_layer(plot_alignment(result, pairs=pairs, ax=ax), layer)


RECORD = Record(
    order=40,
    title=_TITLES[TRANSFER],
    text="Each data set has its own direction: the difference between its classes' means.",
    method="We took the cosines between the data sets' differences of class means, with each "
    "inner product corrected for estimation noise.",
    inference="Intervals are Fieller's (1954), from a jackknife over groups. Orthogonality and "
    "sameness were tested by equivalence tests, with Holm's adjustment.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"layer": _layer(result, context)[0], "metric": "cosine"},
    columns=relations.COLUMNS,
)
