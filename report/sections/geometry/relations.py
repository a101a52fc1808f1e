"""How two directions lie: opposed, orthogonal, aligned or the same."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...display_names import level
from ...number import Number
from ...selection import passes
from ..answer import UNDECIDED, Curve, Curves, Row, Tone, Verdict
from ..context import Context
from ..probes.best_layer import best_layer
from ..wording import evidence, spans

#: The tests of a cosine beside that against 0, for the tables.
COLUMNS = ("pvalue_orthogonal_adjusted", "pvalue_same_adjusted")
OPPOSED, ORTHOGONAL, ALIGNED, SAME = "opposed", "orthogonal", "aligned", "the same"
_TESTS = {
    OPPOSED: "pvalue_adjusted",
    ORTHOGONAL: COLUMNS[0],
    ALIGNED: "pvalue_adjusted",
    SAME: COLUMNS[1],
}


class Case(NamedTuple):
    """Two directions: the labels of their row, and their cosine by layer."""

    labels: Mapping[str, object]
    cosines: xr.Dataset


def relations(cosines: xr.Dataset) -> dict[str, np.ndarray]:
    """Mark the layers of one pair's cosine at which an adjusted test supports each relation."""
    orthogonal, same = passes(cosines, _TESTS[ORTHOGONAL]), passes(cosines, _TESTS[SAME])
    sign = np.sign(cosines["estimate"].to_numpy()) * (passes(cosines) & ~orthogonal & ~same)
    return dict(zip(_TESTS, (sign < 0, orthogonal, sign > 0, same), strict=True))


def shown_layer(cases: list[Case], context: Context) -> tuple[int, str]:
    """Return the layer that an answer is about, and a note on why."""
    first = cases[0].cosines
    if (layer := best_layer(first, context)) is not None:
        return layer, "This is the layer in which the probes score highest."
    layers = first["layer"].to_numpy()
    decided = sum(
        np.isin(layers, case.cosines["layer"].values[marked]) * 1
        for case in cases
        for marked in relations(case.cosines).values()
    )
    most = layers[decided == np.max(decided)]
    note = "This is the middle one of the layers in which the tests decide most."
    return int(most[len(most) // 2]), note * (len(layers) > 1)


def row_of(case: Case, layer: int, tones: Mapping[str, Tone]) -> Row:
    """Give a pair's cosine and relation in one layer, and the relations in all layers."""
    layers, marks = case.cosines["layer"].to_numpy(), relations(case.cosines)
    at = int(np.abs(layers - layer).argmin())
    cell, relation = case.cosines.isel(layer=at), next((r for r in marks if marks[r][at]), "")
    others = "; ".join(f"{name} in {spans(layers[on])}" for name, on in marks.items() if on.any())
    return Row(
        {**case.labels, "layer": layers[at]},
        cosine_of(cell),
        Verdict(relation, tones[relation]) if relation else UNDECIDED,
        {"in all layers": others * (len(layers) > 1)}
        | evidence(cell, _TESTS.get(relation, "pvalue_adjusted")),
    )


def cosine_of(cell: xr.Dataset) -> Number:
    """Read a cosine. If a direction cannot be told from zero, only the interval means anything."""
    return Number.of(cell) if cell["identified"].item() else Number(np.nan, -1, 1)


def curves_of(cases: list[Case], quoted: Case, layer: int) -> Curves | None:
    """Return the cosines by layer, without the layers in which there is no direction."""
    if quoted.cosines.sizes["layer"] == 1:
        return None
    first, *others = (
        Curve.of(own.assign(estimate=own["estimate"].where(own["identified"] != 0)))
        for own in (case.cosines for case in [quoted, *(c for c in cases if c is not quoted)])
    )
    return Curves(first, layer, others)


def definitions(result: xr.Dataset, adjusted_over: str) -> str:
    """Say what the relations mean."""
    within, above = (result[name].item() for name in ("orthogonal_within", "same_above"))
    return (
        f'"Orthogonal" is a cosine shown to lie within {within:g} of 0, and "the same" one above '
        f'{above:g}. "Aligned" and "opposed" only differ from 0. '
        f"Tests are adjusted over {adjusted_over}. An interval from -1 to 1 means "
        "that a direction cannot be told from zero."
    )


def cosine_caption(result: xr.Dataset, layer: int) -> str:
    """Say how to read a figure of cosines by layer."""
    return (
        f"Bands are {level(result)} intervals for one layer at a time, and the vertical line marks "
        f"layer {layer}. Dotted curves are not corrected for noise. A pale bar from -1 to 1 marks "
        "a layer where a direction cannot be told from zero."
    )
