"""The section on `analysis.compare`: where one probe scores above another."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ...display_names import datasets_of, lead_metric, method_of, name_of
from ...number import Number
from ...selection import grouped, passes, typical, with_dims
from ..answer import (
    COMPARISON,
    NOT_SHOWN,
    PARTLY,
    UNDECIDED,
    YES,
    Answer,
    Curve,
    Curves,
    Row,
    Tone,
    Verdict,
)
from ..context import Context
from ..record import Record
from ..wording import evidence, some, spans

_HIGHER, _LOWER = Verdict("first is higher", Tone.GOOD), Verdict("second is higher", Tone.BAD)
_MIXED = Verdict("depends on the layer", Tone.MIXED)


def _sides(result: xr.Dataset) -> tuple[str, str]:
    """Name the two probes by what sets them apart."""
    sides = [result.attrs["parameters"][side] for side in ("first", "second")]
    # An applied probe's own parameters lie one level down.
    applied = [side["parameters"].get("probe", {}) | side["parameters"] for side in sides]
    methods = [f"the {method_of({'parameters': parameters})} probe" for parameters in applied]
    models = [side["model"] or "" for side in sides]
    short = [model.rpartition("/")[2] for model in models]
    both = [f"{method} on {model}" for method, model in zip(methods, models, strict=True)]
    if models[0] == models[1]:
        choices = [methods]
    else:
        choices = [short, models] if methods[0] == methods[1] else [both]
    first, second = next(
        (two for two in choices if all(two) and two[0] != two[1]), ("the first probe", "the second")
    )
    return first, second


def _answers(results: list[xr.Dataset], context: Context) -> Iterator[Answer]:
    by_sides = grouped(results, lambda result: (_sides(result), lead_metric(result)))
    for own in by_sides:
        (first, second), metric = _sides(own[0]), lead_metric(own[0])
        rows = [_row(result, metric) for result in own]
        quoted = next((row for row in rows if row.verdict != UNDECIDED), rows[0])
        count = sum(row.verdict == quoted.verdict for row in rows)
        claim = {
            _HIGHER: f"is higher for {first} than for {second}",
            _LOWER: f"is lower for {first} than for {second}",
            _MIXED: f"is higher for {first} in some layers, and for {second} in others",
            UNDECIDED: f"is not shown to differ between {first} and {second}",
        }[quoted.verdict]
        if len(rows) > 1:
            claim += f" in {some(count, len(rows), 'data sets')}"
        layer = quoted.labels["layer"]
        where = "each at its best layer" if layer == "best" else f"at layer {layer}"
        if other := quoted.labels["the second's layer"]:
            where = f"with the first at layer {layer} and the second at layer {other}"
        cells = with_dims(own[rows.index(quoted)], "layer").sel(metric=metric)
        is_curve = len(rows) == 1 and cells.sizes["layer"] > 1 and not other
        yield Answer(
            verdict=NOT_SHOWN
            if quoted.verdict == UNDECIDED
            else YES
            if count == len(rows) and quoted.verdict != _MIXED
            else PARTLY,
            sentence=f"The {name_of(metric)} {claim}. In {quoted.labels['data']}, {where}, the "
            f"difference is {quoted.number}.",
            measure=f"difference in {name_of(metric)}",
            null=0,
            rows=rows,
            notes=[
                f"The first is {first}, and the second {second}. Both are scored on the same "
                "statements. Intervals that overlap can still differ, so this is the test to read.",
                "Tests are adjusted over layers, and the middle one of those that pass is shown.",
            ],
            about=f"{first} against {second}" * (len(by_sides) > 1),
            curves=Curves(Curve.of(cells), float(str(layer))) if is_curve else None,
        )


def _row(result: xr.Dataset, metric: str) -> Row:
    cells = with_dims(result, "layer").sel(metric=metric)
    sign, layers = np.sign(cells["estimate"].to_numpy()) * passes(cells), cells["layer"].to_numpy()
    verdict = [[UNDECIDED, _LOWER], [_HIGHER, _MIXED]][1 in sign][-1 in sign]
    cell = typical(cells, sign == (1 if 1 in sign else sign.min()))
    more: dict[str, object] = {side: Number(cell[side].item()) for side in ("first", "second")}
    if len(layers) > 1:
        more |= {"higher in": spans(layers[sign > 0]), "lower in": spans(layers[sign < 0])}
    layer = cell["layer"].item()
    labels = {"data": datasets_of(result), "layer": "best" if layer < 0 else layer}
    second = cell["layer_second"].item()
    labels["the second's layer"] = str(second) * (second != layer)
    return Row(labels, Number.of(cell), verdict, more | evidence(cell))


RECORD = Record(
    order=70,
    title=COMPARISON,
    method="Probes were compared by their paired difference on the same statements.",
    inference="Its interval joins those of the two scores through their correlation, and tests "
    "have Holm's adjustment over layers.",
    answers=_answers,
    columns=("layer_second", "first", "second"),
)
