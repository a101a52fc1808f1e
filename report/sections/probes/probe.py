"""The section on `analysis.probe`: where a probe beats chance, and by how much."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ....core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ....core.text.messages import spell_heads
from ...display_names import (
    chance,
    datasets_of,
    lead_metric,
    level,
    method_of,
    name_of,
    names_of,
    subject,
)
from ...figures.pictures import Picture, picture, small_multiples
from ...figures.probes.plot_heads import plot_heads
from ...figures.probes.plot_predictions import plot_predictions
from ...figures.probes.plot_probe import plot_probe
from ...figures.style import mark_layer, plain
from ...number import BAND, Number
from ...selection import grouped
from ..answer import READABLE, UNDECIDED, Answer, Curve, Curves, Row, Tone, Verdict, having, overall
from ..context import Context
from ..record import Record
from ..wording import capital, evidence, some, spans
from .baselines import against_baselines
from .best_layer import Place, Probes, Reading, probes_in
from .scored import Scored, rows_of
from .transcripts import of_probes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = Verdict("readable", Tone.GOOD)
#: A confusion matrix grows up to this many classes.
_MOST_CLASSES = 24
_READING = {
    MULTICLASS: "Cells count statements, and those off the diagonal are errors.",
    CONTINUOUS: "Each point is a statement, and a perfect probe would lie on the line.",
}


def _answers(results: list[xr.Dataset], context: Context) -> Iterator[Answer]:
    for probes in probes_in(results):
        yield _readable(probes, context)
        yield from against_baselines(probes, context)


def _readable(probes: Probes, context: Context) -> Answer:
    reading, place = probes.quoted
    result, metric = reading.result, name_of(lead_metric(reading.result))
    rows = [_row(own, probes) for own in probes.readings]
    count, total = len(having(rows, _SHOWN)), len(probes.leading)
    score, where = f"{metric} {reading.numbers[place]}", _spelled(place)
    data = datasets_of(result)
    if total > 1:
        data, score = some(count, total, _noun(probes.leading)), f"{score} in {data}"
    if probes.leading is not probes.by_method[0]:
        data += f" by the {method_of(result.attrs)} probe"
    if by_guessing := _by_guessing(reading):
        score += f", where chance is {by_guessing}"
    is_searched, opening = len(reading.numbers) > 1, names_of(result).opening
    if count:
        best = f", best{' on average' * (count > 1)}" * is_searched
        sentence = f"{opening} is readable in {data}{best} at {where}: {score}"
        lowest = min((row for row in rows if row.verdict.word), key=lambda row: row.number.value)
        if round(lowest.number.value, 2) < round(reading.numbers[place].value, 2):
            sentence += f", down to {lowest.number.parts()[0]} in {lowest.labels['data']}"
        if elsewhere := [own for own in probes.leading if probes.place_of(own) != place]:
            own = elsewhere[0]
            sentence += f" (for {datasets_of(own.result)}, at {_spelled(probes.place_of(own))})"
        if tied := _tied(reading, place):
            tied = f"in {datasets_of(result)}, " * (total > 1) + tied
        sentence += "." + f" {capital(tied)} are tied for best." * bool(tied)
    else:
        highest = ", where it is highest" * is_searched
        data = "any data set" if total > 1 else data
        sentence = f"{opening} is not shown to be readable in {data}: {score} at {where}{highest}."
    split, unit = result.attrs["parameters"].get("split"), reading.dims[-1]
    curves = None
    if unit == "layer" and is_searched:
        others = [r for r in probes.leading if r is not reading and r.dims == reading.dims]
        quoted, *behind = (Curve.of(own.scores, BAND) for own in (reading, *others))
        curves = Curves(quoted, place[0], behind)
    return Answer(
        verdict=overall(rows),
        sentence=sentence,
        measure=metric,
        null=float(np.max(chance(reading.scores))),
        rows=rows,
        notes=[
            "That a probe can read it does not show that the model uses it."
            if count
            else "That does not show that there is nothing to read.",
            f"Only the test rows of '{split}' are scored." * bool(split),
            f"Picking the highest {unit} flatters its score a little, and the intervals allow for "
            f"that. The nested score has no such bias: its {unit} is chosen without the rows that "
            f"are scored. No other {unit} is shown to beat those that are tied for best."
            * is_searched,
            "Nothing is adjusted for the number of data sets or methods." * (len(rows) > 1),
        ],
        about=context.about(result),
        curves=curves,
    )


def _row(reading: Reading, probes: Probes) -> Row:
    """Give a probe's score in the quoted place, and what its other places show."""
    result, place, unit = reading.result, probes.place_of(reading), reading.dims[-1]
    cell, more = Reading(reading.at(place)).scores, dict[str, object]()
    if len(reading.numbers) > 1:
        more = {f"readable {unit}s": _listed(reading, reading.readable) or "none"}
        more["tied for best"] = _listed(reading, reading.tied)
        more["nested score"] = reading.nested or ""
    more["chance"] = _by_guessing(reading)
    if "cone" in cell:
        more["cone"] = f"{cell['cone'].item():.0f}°"
    labels = {"data": datasets_of(result), "probe": method_of(result.attrs)}
    labels[unit] = ".".join(map(str, place))
    verdict = _SHOWN if reading.readable else UNDECIDED
    if reading not in probes.leading:
        return Row(labels, reading.numbers[place], more=more | evidence(cell))
    return Row(labels, reading.numbers[place], verdict, more | evidence(cell))


def _tied(reading: Reading, place: Place) -> str:
    """Name the layers that cannot be told from the quoted one, if there are others."""
    if len(place) > 1 or len(reading.tied) < 2 or place not in reading.tied:
        return ""
    tied = _listed(reading, reading.tied)
    return "several layers" if "between" in tied else f"layers {tied}"


def _by_guessing(reading: Reading) -> str:
    """Spell chance where it depends on the number of classes."""
    is_fixed = target_kind(reading.result.attrs) != MULTICLASS
    return "" if is_fixed else str(Number(float(np.max(chance(reading.scores)))))


def _spelled(place: Place) -> str:
    return f"layer {place[0]}" if len(place) == 1 else f"head {place[0]}.{place[1]} (layer.head)"


def _listed(reading: Reading, places: list[Place]) -> str:
    """Name layers; or heads, the best first."""
    if len(reading.dims) == 1:
        return spans(layer for (layer,) in places)
    ranked = sorted(places, key=lambda place: -reading.numbers[place].value)
    return spell_heads([(place[0], place[1]) for place in ranked], 5).partition(" ")[2]


def _noun(readings: list[Reading]) -> str:
    names = [name for reading in readings for name in reading.result.attrs["datasets"]]
    return "data sets" if len(names) == len(set(names)) == len(readings) else "selections of data"


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    for probes in probes_in(results):
        first, place = probes.quoted
        start, concept = context.prefix(first.result), names_of(first.result).concept
        metric = name_of(lead_metric(first.result))
        if len(first.dims) > 1:
            for result in (reading.result for reading in probes.readings):
                caption = (
                    f"{start}The held-out {metric} of each head's {method_of(result.attrs)} probe "
                    f"for {concept}, on {datasets_of(result)}. Rings mark the heads tied for best, "
                    "and dots those above chance, adjusted for their number."
                )
                yield picture([partial(plot_heads, result)], caption, size=(8.5, 4))
            continue
        by_data = grouped(probes.readings, lambda own: (subject(own.result), _split(own.result)))
        names = [datasets_of(own[0].result) for own in by_data]
        caption = (
            f"{start}The held-out {metric} of probes for {concept}, by layer. Bands and bars are "
            f"{level(first.result)} intervals for all layers at once. The grey line is chance, and "
            f"the vertical one marks layer {place[0]}. Black broken lines are baselines."
        )
        yield small_multiples([partial(_draw, own, place[0], names) for own in by_data], caption)
        for reading in probes.leading:
            yield from predictions(reading.result, probes.place_of(reading)[0], context)


def _draw(readings: list[Reading], layer: int, names: list[str], ax: Axes) -> None:
    for reading in readings:
        plot_probe(reading.result, metric=lead_metric(reading.result), ax=ax)
    mark_layer(ax, layer)
    ax.set_title(plain(datasets_of(readings[0].result), among=names))


def _split(result: xr.Dataset) -> str:
    return str(result.attrs["parameters"].get("split", ""))


def predictions(result: xr.Dataset, layer: int, context: Context) -> Iterator[Picture]:
    """Draw the predictions of a probe for many classes or for numbers."""
    if (kind := target_kind(result.attrs)) == BINARY:
        return
    n_classes = min(result.sizes.get("class_name", 0), _MOST_CLASSES)
    caption = (
        f"{context.prefix(result)}What the probe predicts for {names_of(result).concept} against "
        f"what is so, on {datasets_of(result)} at layer {layer}. {_READING[kind]}"
    )
    size = (5.2 + 0.25 * n_classes, 3.8 + 0.2 * n_classes)
    yield picture([partial(plot_predictions, result, layer=layer)], caption, size=size)


def _scores(results: list[xr.Dataset], context: Context) -> Iterator[Scored]:
    for probes in probes_in(results):
        first = probes.quoted[0].result
        # A data set that was also probed in a union is listed once.
        parts: list[pd.DataFrame] = []
        for reading in probes.leading:
            rows = rows_of(reading.at(probes.place_of(reading)))
            parts.append(
                rows[~rows["dataset"].isin([n for p in parts for n in p["dataset"].unique()])]
            )
        name = f"{method_of(first.attrs)} probe for {names_of(first).concept}"
        kind = target_kind(first.attrs)
        yield Scored(context.origin(first), name, kind, names_of(first), pd.concat(parts))


def _focus(result: xr.Dataset, context: Context) -> dict[str, Any]:
    for probes in context.probes:
        for reading in (own for own in probes.readings if own.result is result):
            return dict(zip(reading.dims, probes.place_of(reading), strict=True))
    return {}


def _inference(results: list[xr.Dataset]) -> str:
    kinds = {target_kind(result.attrs) for result in results}
    permuted = ["shuffled_baseline" in result for result in results]
    by_permutation = (
        "by refitting to permuted labels, adjusted over layers by the maximum statistic"
    )
    by_score = "by the test that agrees with the interval, with Holm's adjustment over layers"
    tests = [by_permutation] * any(permuted) + [by_score] * (not all(permuted))
    return (
        "Accuracies and AUROCs have Wilson intervals on an effective sample size, from a "
        "variance that is robust to the grouping. "
        * bool(kinds - {CONTINUOUS})
        + "R² has a jackknife interval over groups. " * (CONTINUOUS in kinds)
        + f"Scores were tested against chance {', or otherwise '.join(tests)}. The score of the "
        "best layer is given with an interval that holds for all layers at once."
    )


RECORD = Record(
    order=10,
    title=READABLE,
    method="Linear probes were fitted to each layer, following Marks and Tegmark (2023). Unless a "
    "fixed split is named, they were scored by five-fold cross-validation that keeps groups whole.",
    inference=_inference,
    answers=_answers,
    pictures=_pictures,
    transcripts=of_probes,
    scores=_scores,
    focus=_focus,
    bounds=BAND,
    columns=("tied_for_best", "cone", "stability"),
)
