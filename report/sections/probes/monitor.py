"""The section on `analysis.monitor`: what is caught, at what rate of false alarms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ...display_names import level, method_of
from ...figures.pictures import Picture, picture
from ...figures.probes.plot_roc import plot_roc
from ..context import Context
from ..record import Finding, Record, each
from ..wording import bounded, limits, series
from .transcripts import Listing, Shader

#: These hold for all layers at once, and equal the interval if there is one layer.
_BANDS = ("estimate", "band_low", "band_high")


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


def _percent(cell: xr.Dataset, metric: str, digits: int = 0) -> str:
    own = cell.sel(metric=metric)[list(_BANDS)]
    if own["estimate"].isnull():
        return ""
    value, bounds = bounded(100 * own, _BANDS, digits).split(" ", 1)
    return f"{value}% {bounds}"


def _caught(result: xr.Dataset) -> str:
    parameters = result.attrs["parameters"]
    return f"{parameters['target']} = {parameters['flag']}"


def _where(shown: xr.Dataset) -> str:
    return f" in layer {shown['layer'].item()}" if "layer" in shown.coords else ""


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    parameters = result.attrs["parameters"]
    who = f"the {method_of(result.attrs)} {'probe' if parameters['method'] else 'score'}"
    for cells in _cells(result):
        first, controls = cells[0], series(parameters["control"] or ["its own harmless rows"])
        recalls = [f"{r} in {c['test'].item()}" for c in cells if (r := _percent(c, "recall"))]
        reached = [
            f"{rate} in {cell['test'].item()}"
            for cell in cells
            if (rate := _percent(cell, "false_positive_rate", 1))
            and parameters["control"]
            and [cell["test"].item()] != parameters["control"]
        ]
        rate = f"{100 * first['fpr'].item():g}%"
        start = f"{context.prefix(result)}At {rate} false positives on {controls}, "
        start += " ".join(who.split()) + _where(first)
        sentence = f"{start} has no labelled rows to catch."
        if recalls:
            sentence = f"{start} has a recall of {series(recalls)}, for {_caught(result)}."
        if reached:
            sentence += f" Of other harmless rows it flags {series(reached)}."
        short = [c for c in cells if c["controls_needed"] > c["n_controls"] and c["n_positives"]]
        if short:
            needed = max(cell["controls_needed"].item() for cell in short)
            sentence += (
                f" The controls are too few to bound the recall from below: about {needed:,} are "
                f"needed, and there are {min(cell['n_controls'].item() for cell in short):,}."
            )
        count = result.sizes.get("layer", 1)
        picked = f"This is the best of {count} layers, and the intervals allow for that choice."
        caveat = limits(
            [result],
            "The intervals include the error of the threshold.",
            picked * (count > 1),
            "The rate of false positives holds only for rows like the controls.",
        )
        yield Finding(sentence, caveat)


def _overview(result: xr.Dataset, context: Context) -> Iterator[dict[str, str]]:
    for cell in (cell for cells in _cells(result) for cell in cells):
        auroc, side = cell.sel(metric="auroc"), result.attrs["parameters"]["flags"]
        yield {
            "data": context.prefix(result) + str(cell["test"].item()),
            "to catch": f"{cell['n_positives'].item():,}",
            "harmless": f"{cell['n_negatives'].item():,}",
            "AUROC": "" if auroc["estimate"].isnull() else bounded(auroc, _BANDS),
            "chosen rate": f"{100 * cell['fpr'].item():g}%",
            "recall": _percent(cell, "recall"),
            "harmless flagged": _percent(cell, "false_positive_rate", 1),
            "flags": f"{side} {cell['estimate'].sel(metric='threshold').item():.3g}",
        }


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    if (shown := _shown(result))["roc"].notnull().any():
        caption = (
            f"{context.prefix(result)}ROC curves{_where(shown)}, with {level(result)} intervals "
            "for each rate. A band reaches 0 where the controls are too few for that rate."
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
    title="What the monitor catches",
    text="The threshold is set so that the chosen share of the controls, which are harmless, is "
    "flagged. Recall is the share of the rows to catch that are then flagged. Other harmless rows "
    "may be flagged more often than the controls, and the table says how often.",
    method="Thresholds were set on the pooled scores of controls, and recall was measured at them",
    findings=each(_findings),
    pictures=each(_pictures),
    overview=each(_overview),
    transcripts=each(_transcripts),
    columns=("n_positives", "n_negatives", "n_controls"),
)
