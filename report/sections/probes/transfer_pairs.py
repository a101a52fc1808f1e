"""The pairs of a training set and a test set in a result of `analysis.transfer`, with verdicts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from ....core.methods import CONTINUOUS, target_kind
from ...display_names import chance, lead_metric, name_of
from ...figures.style import middle_layer
from ...number import Number
from ...selection import passes, with_dims
from ..answer import NEGATION, NO_CLAIM, TRANSFER, UNDECIDED, Row, Tone, Verdict
from ..wording import evidence
from .best_layer import best_layer

if TYPE_CHECKING:
    from ..context import Context

WORKS, REVERSES = Verdict("carries over", Tone.GOOD), Verdict("reverses", Tone.BAD)
#: A probe that was trained on the test set and its negation is listed, but not counted.
ON_BOTH = NO_CLAIM
NEGATED = "neg_"


class Pair(NamedTuple):
    """A cell of the matrix, by row and column; and the question that it bears on."""

    cell: tuple[int, int]
    question: str
    row: Row


@dataclass(frozen=True)
class Pairs:
    """One layer's pairs in which the probe was not simply trained on the test set."""

    result: xr.Dataset
    layer: int
    why: str
    null: float
    pairs: list[Pair]
    #: The training sets that hold both plain statements and negations.
    on_both: set[str]

    @staticmethod
    def of(result: xr.Dataset, context: Context) -> Pairs:
        """Read the layer that the answers are about."""
        layer, why = shown_layer(result, context)
        cells, metric = with_dims(result, "layer", "test").sel(layer=layer), claimed(result)
        if is_left_out := "leave_out" in result.attrs["parameters"]:
            cells = cells.drop_vars("train").expand_dims(train=["the others"])
        cells = with_dims(cells, "train")
        trains, tests = cells["train"].values.tolist(), cells["test"].values.tolist()
        pairs, on_both = [], set()
        for row, column in np.ndindex(len(trains), len(tests)):
            train, test = (members(result, name) for name in (trains[row], tests[column]))
            own, other = ({name.startswith(NEGATED) for name in names} for names in (train, test))
            is_across = len(own) == 1 and own != other and not is_left_out
            if is_left_out or train.isdisjoint(test):
                made = _row(cells.isel(train=row, test=column), metric, layer)
                pairs.append(Pair((row, column), NEGATION if is_across else TRANSFER, made))
            elif len(own) == 2 and len(other) == 1:
                made = _row(cells.isel(train=row, test=column), metric, layer)
                made = replace(
                    made, verdict=ON_BOTH, more={"verdict": made.verdict.word, **made.more}
                )
                pairs.append(Pair((row, column), NEGATION, made))
                on_both.add(trains[row])
        null = float(np.nanmean(chance(cells.sel(metric=metric))))
        known = [pair for pair in pairs if pair.row.number.is_known]
        return Pairs(result, layer, why, null, known, on_both)

    def by_question(self) -> dict[str, list[Pair]]:
        """Group the pairs. For negation, a data set's own twin comes first."""
        own = {q: [pair for pair in self.pairs if pair.question == q] for q in (TRANSFER, NEGATION)}
        own[NEGATION].sort(key=lambda pair: (pair.row.verdict == ON_BOTH, not _are_twins(pair.row)))
        return {
            q: pairs for q, pairs in own.items() if any(p.row.verdict != ON_BOTH for p in pairs)
        }


def claimed(result: xr.Dataset) -> str:
    """Return the metric of the claims. R² would also count another offset or scale as a failure."""
    return "spearman" if target_kind(result.attrs) == CONTINUOUS else lead_metric(result)


def shown_layer(result: xr.Dataset, context: Context) -> tuple[int, str]:
    """Return the layer that the section is about, and why."""
    if (layer := best_layer(result, context)) is not None:
        return layer, "in which the probes score highest on their own data"
    result = with_dims(result, "train", "test")
    scores = with_dims(result, "metric")["estimate"].sel(metric=claimed(result))
    if "leave_out" in result.attrs["parameters"] and "layer" in result.dims:
        best = scores.mean([dim for dim in scores.dims if dim != "layer"]).idxmax("layer")
        return int(best), "with the highest mean score, which flatters it a little"
    names = [name for name in result["test"].values if name in result["train"].values]
    if not names or "layer" not in result.dims:
        return middle_layer(result), "in the middle"
    diagonal = np.mean([scores.sel(train=name, test=name) for name in names], axis=0)
    layer = int(result["layer"][diagonal.argmax()])
    return layer, "in which the probes score highest on their own data"


def _row(cells: xr.Dataset, metric: str, layer: int) -> Row:
    cell = cells.sel(metric=metric)
    number, null, verdict = Number.of(cell), chance(cell), UNDECIDED
    # Version 0.1.0 tested only the fitted probes, and those from random labels passed too.
    if "fitted_low" in cell and passes(cell) and (number.low > null or number.high < null):
        verdict = WORKS if number.low > null else REVERSES
    second = "r2" if metric == "spearman" else "accuracy"
    more: dict[str, object] = {}
    if second in cells["metric"]:
        more[name_of(second)] = Number.of(cells.sel(metric=second))
    if "shuffled_low" in cell:
        bounds = (cell[name].item() for name in ("shuffled_low", "shuffled_high"))
        more["shuffled labels reach"] = Number(np.nan, *bounds)
    labels = {"trained on": cell["train"].item(), "tested on": cell["test"].item(), "layer": layer}
    return Row(labels, number, verdict, more | evidence(cell))


def _are_twins(row: Row) -> bool:
    return (
        len({str(row.labels[key]).removeprefix(NEGATED) for key in ("trained on", "tested on")})
        == 1
    )


def members(result: xr.Dataset, name: str) -> set[str]:
    """Return the data sets of a training set or a test set."""
    known = result.attrs["parameters"].get("unions", {})
    if name in known or name in result.attrs["datasets"]:
        return set(known.get(name, [name]))
    return {one for one in result.attrs["datasets"] if f"+{one}+" in f"+{name}+"}
