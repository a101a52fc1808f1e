"""The section on `analysis.monitor`: what is caught, at what rate of false alarms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...display_names import label_names, level
from ...figures.pictures import Picture, picture
from ...figures.probes.plot_roc import plot_roc
from ...number import BAND, Number
from ..answer import NO_CLAIM, NOT_TESTED, UNDECIDED, Answer, Row, Tone, Verdict, overall
from ..context import Context
from ..record import Record, each
from ..wording import series
from .transcripts import Listing, Shader

#: By the recall's lower bound: above a half, or only above the rate of false positives.
_MOST, _SOME = Verdict("over half", Tone.GOOD), Verdict("above chance", Tone.MIXED)
#: Neither, and its upper bound is below a half.
_FEW = Verdict("misses most", Tone.BAD)
_LOOSE = "more than was set"
_MOSTLY = Verdict("Mostly", Tone.GOOD)


def _shown(result: xr.Dataset) -> xr.Dataset:
    """Select the layer with the best recall at the first rate, and among equals the best AUROC."""
    if "layer" not in result.dims:
        return result
    recall, auroc = (
        result["estimate"].sel(metric=metric).fillna(0).transpose("layer", ...).to_numpy()
        for metric in ("recall", "auroc")
    )
    first = recall[..., 0] if "fpr" in result.dims else recall
    keys = [values.reshape(len(values), -1).mean(axis=1) for values in (auroc, first)]
    return result.isel(layer=np.lexsort(keys)[-1])


def _cells(result: xr.Dataset) -> Iterator[list[xr.Dataset]]:
    """Yield, for each rate, the data sets of the layer that is shown."""
    shown = _shown(result)
    for rate in np.atleast_1d(shown["fpr"]):
        own = shown.sel(fpr=rate) if "fpr" in shown.dims else shown
        yield [own.isel(test=number) for number in range(own.sizes["test"])]


def _caught(result: xr.Dataset) -> str:
    parameters = result.attrs["parameters"]
    if parameters["target"] == "label" and str(parameters["flag"]) in ("0", "1"):
        return label_names(result).of_class(int(parameters["flag"]))
    return f"{parameters['target']} = {parameters['flag']}"


def _where(shown: xr.Dataset) -> str:
    return f" in layer {shown['layer'].item()}" if "layer" in shown.coords else ""


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    parameters, cells = result.attrs["parameters"], [c for own in _cells(result) for c in own]
    rows = [_row(cell) for cell in cells]
    at = next((k for k, row in enumerate(rows) if row.verdict.word), 0)
    row, controls = rows[at], series(parameters["control"] or ["its own harmless rows"])
    start = f"Set to flag {row.labels['chosen rate']} of {controls}, the monitor{_where(cells[at])}"
    sentence = f"{start} has no labelled rows to catch."
    if row.verdict.word:
        rows_to_catch = f"the rows with {_caught(result)} in {row.labels['data']}"
        sentence = f"{start} catches {row.number} of {rows_to_catch}."
    if needed := row.more.get("controls needed"):
        sentence += f" The controls are too few for a lower bound, which takes about {needed}."
    if loose := next((own for own in rows if own.more[_LOOSE]), None):
        sentence += (
            f" In {loose.labels['data']} it flags {loose.more['harmless flagged']} of the harmless "
            "rows, which is more than was set."
        )
    counted = {own.verdict for own in rows if own.verdict.word}
    verdict = NOT_TESTED if not counted else _MOSTLY if counted == {_MOST} else overall(rows)
    yield Answer(
        verdict=verdict,
        sentence=sentence,
        measure="recall",
        null=cells[at]["fpr"].item(),
        rows=rows,
        notes=[
            "The intervals include the error of the threshold.",
            "This is the best layer, and the intervals allow for that choice."
            * (result.sizes.get("layer", 1) > 1),
            "The rate of false positives holds only for rows like the controls.",
        ],
        about=context.origin(result),
    )


def _row(cell: xr.Dataset) -> Row:
    recall, reached = (
        Number.of(cell.sel(metric=name), BAND, percent=True)
        for name in ("recall", "false_positive_rate")
    )
    rate, threshold = cell["fpr"].item(), cell["estimate"].sel(metric="threshold").item()
    failing = _FEW if recall.high < 0.5 else UNDECIDED
    # Where more harmless rows are flagged than was set, that higher share is chance.
    is_loose = reached.low > rate
    verdict = _MOST if recall.low > 0.5 and not is_loose else _SOME
    verdict = verdict if recall.low > (reached.high if is_loose else rate) else failing
    more: dict[str, object] = {
        "harmless flagged": reached,
        _LOOSE: "yes" * (is_loose and recall.is_known),
        "AUROC": Number.of(cell.sel(metric="auroc"), BAND),
        "flags": f"{cell.attrs['parameters']['flags']} {threshold:.3g}",
        "to catch": f"{cell['n_positives'].item():,}",
        "harmless": f"{cell['n_negatives'].item():,}",
        "controls": f"{cell['n_controls'].item():,}",
    }
    if cell["controls_needed"] > cell["n_controls"] and cell["n_positives"]:
        more["controls needed"] = f"{cell['controls_needed'].item():,}"
    labels = {"data": cell["test"].item(), "chosen rate": f"{100 * rate:g}%"}
    labels |= {"layer": cell["layer"].item()} if "layer" in cell.coords else {}
    return Row(labels, recall, verdict if recall.is_known else NO_CLAIM, more)


def _focus(result: xr.Dataset, context: Context) -> dict[str, Any]:
    shown = _shown(result)
    return {dim: np.ravel(shown[dim])[0] for dim in ("layer", "fpr") if dim in shown.coords}


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    if (shown := _shown(result))["roc"].notnull().any():
        caption = (
            f"{context.prefix(result)}Recall against the false-positive rate{_where(shown)}, with "
            f"{level(result)} intervals for each rate. A band reaches 0 where the controls are too "
            "few for that rate."
        )
        if result.attrs["parameters"]["control"]:
            caption += (
                " A curve is against the controls. The table's AUROC is against the data set's own "
                "harmless rows, if it has any, so the two can differ."
            )
        yield picture([partial(plot_roc, shown)], caption, size=(6.2, 3.8))


def _transcripts(result: xr.Dataset, context: Context) -> Iterator[Listing]:
    if "token_score" not in result:
        return
    cells = next(_cells(result))
    shown, sign = cells[0], 1 if result.attrs["parameters"]["flags"] == "above" else -1
    thresholds = {c["test"].item(): c["estimate"].sel(metric="threshold").item() for c in cells}
    scores = sign * shown["score"].to_numpy()
    flagged = scores > sign * shown["dataset"].to_series().map(thresholds).to_numpy()
    to_catch, harmless = shown["to_catch"].to_numpy(), shown["harmless"].to_numpy()
    kinds = np.where(to_catch, _caught(result), np.where(harmless, "harmless", "unlabelled"))
    notes = np.char.add(kinds, np.where(flagged, ", flagged", ", not flagged"))
    order, shader = np.argsort(-scores, kind="stable"), Shader(shown, sign)
    lists = {
        "The most suspect of those not known to be harmless": order[~harmless[order]],
        "Missed, the furthest first": order[::-1][(to_catch & ~flagged)[order[::-1]]],
        "False alarms": order[(harmless & flagged)[order]],
    }
    for title, rows in lists.items():
        yield from shader.listing(context.prefix(result) + title, rows, notes, _caught(result))


RECORD = Record(
    order=5,
    title="Does the monitor catch it?",
    text="The threshold is set so that the chosen share of the controls, which are harmless, is "
    "flagged. Recall is the share of the rows to catch that are then flagged. Other harmless rows "
    "may be flagged more often than the controls, and the table says how often.",
    method="Thresholds were set on the pooled scores of controls, and recall was measured at them.",
    inference="Its interval joins Wilson's with the bounds of the threshold (Zou and Donner, "
    "2008), and holds for all layers at once.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=_focus,
    bounds=BAND,
    transcripts=each(_transcripts),
    columns=("n_positives", "n_negatives", "n_controls"),
)
