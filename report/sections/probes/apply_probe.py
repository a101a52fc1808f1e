"""The section on `analysis.apply_probe`: its scores, and the transcripts of any tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from ....core.methods import BINARY, target_kind
from ....core.result import rows_of_tests
from ....core.schema import UNLABELLED
from ....stores.io.directions import OF_PROBE
from ...display_names import Names, chance, datasets_of, lead_metric, method_of, name_of, names_of
from ...figures.pictures import Picture
from ...figures.probes.plot_predictions import highest_layer
from ...figures.style import pick
from ...number import Number
from ...selection import with_dims
from ..answer import MEASURED, Answer, Row
from ..context import Context
from ..record import Record, each
from ..wording import evidence
from .probe import predictions
from .scored import Scored, rows_of
from .transcripts import of_probes


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    """Give the scores. They have no test, and the layer is picked, so there is no verdict."""
    if result["estimate"].isnull().all():
        return
    parameters, metric, place = result.attrs["parameters"], lead_metric(result), _place(result)
    cells = pick(with_dims(result, "test"), metric=metric, **place)
    rows = [
        Row({"data": name, **place}, Number.of(cell), more=evidence(cell))
        for name in cells["test"].values
        if (cell := cells.sel(test=name))["estimate"].notnull()
    ]
    if not rows:
        return
    own, here = _probes_names(result).concept, names_of(result).concept
    probe = f"The probe for {own}" + f", scored against {here}," * (own != here)
    if parameters.get("other_model"):
        models = parameters["probe_model"], result.attrs.get("model")
        probe = probe.removesuffix(",") + " from {}, applied to {},".format(
            *(name or "another model" for name in models)
        )
    lowest = min(rows, key=lambda row: row.number.value)
    where = " ".join(f"{dim} {label}" for dim, label in place.items())
    yield Answer(
        verdict=MEASURED,
        sentence=f"{probe} has {name_of(metric)} {lowest.number} in {lowest.labels['data']} at "
        f"{where}{', and at least as much in the other data' * (len(rows) > 1)}.",
        measure=name_of(metric),
        null=float(np.nanmax(chance(cells))),
        rows=rows,
        notes=[
            "This is where it scores highest, which flatters it a little."
            * any(np.size(result[dim]) > 1 for dim in place),
            "The intervals are for this very probe, and not for another training sample.",
        ],
        about=context.about(result),
    )


def _probes_names(result: xr.Dataset) -> Names:
    """Return the names of what the probe was fitted to, which need not be what it is scored on."""
    own = result.attrs.get(OF_PROBE)
    return names_of(xr.Dataset(attrs=own) if own else result)


def _place(result: xr.Dataset) -> dict[str, Any]:
    place = {"layer": highest_layer(result)}
    if "head" in result.dims:
        scores = pick(with_dims(result, "test"), metric=lead_metric(result), **place)["estimate"]
        place["head"] = int(scores.mean("test").fillna(0).idxmax("head"))
    return place


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    if "head" not in result.dims and result["estimate"].notnull().any():
        yield from predictions(result, highest_layer(result), context)


def _scores(result: xr.Dataset, context: Context) -> Iterator[Scored]:
    method = method_of({"parameters": result.attrs["parameters"]["probe"]})
    name = f"{method} probe, applied to {datasets_of(result)}".strip()
    rows = rows_of(pick(rows_of_tests(result), **_place(result)))
    names, here, kind = _probes_names(result), names_of(result), target_kind(result.attrs)
    # One list of words cannot name both the probe's classes and other ones.
    if kind == BINARY and names.classes != here.classes and (rows["actual"] != UNLABELLED).any():
        names = Names("", ("0", "1"))
    yield Scored(context.origin(result), name, kind, names, rows)


RECORD = Record(
    order=180,
    title="How does a saved probe score?",
    method="A probe that had been fitted before was applied unchanged.",
    inference="Its intervals are over the groups of the statements that it scored.",
    answers=each(_answers),
    pictures=each(_pictures),
    transcripts=of_probes,
    scores=each(_scores),
    focus=lambda result, context: {"metric": lead_metric(result), **_place(result)},
)
