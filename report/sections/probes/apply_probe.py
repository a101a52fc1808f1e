"""The section on `analysis.apply_probe`: its scores, and the transcripts of any tokens."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ....core.methods import BINARY, target_kind
from ...display_names import about_target, lead_metric, method_of, name_of
from ...figures.pictures import Picture
from ...figures.probes.plot_predictions import highest_layer
from ..context import Context
from ..record import Finding, Record, each
from ..selection import with_dims
from ..wording import MOST_LISTED, bounded, limits, series
from .probe import predictions
from .transcripts import of_probes


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    """Say how a probe does in another model, or on many classes or numbers."""
    parameters, metric = result.attrs["parameters"], lead_metric(result)
    is_foreign = parameters.get("other_model")
    if not _has_scores(result) or not (is_foreign or target_kind(result.attrs) != BINARY):
        return
    layer = highest_layer(result)
    cells = with_dims(result, "layer", "test").sel(layer=layer, metric=metric)
    cells = cells.isel(
        test=np.argsort(-cells["estimate"].to_numpy())[: int(cells["estimate"].count())]
    )
    scores = [f"{bounded(cells.sel(test=name))} on {name}" for name in cells["test"].values]
    listed = series(scores) if len(scores) <= MOST_LISTED else f"from {scores[-1]} to {scores[0]}"
    probe = f"The {method_of({'parameters': parameters['probe']})} probe".replace("  ", " ")
    probe += about_target(result, " for '{}'")
    if is_foreign:
        models = (
            name or "another model"
            for name in (parameters["probe_model"], result.attrs.get("model"))
        )
        probe += " from {}, applied to {},".format(*models)
    sentence = (
        f"{context.prefix(result)}{probe} reaches at layer {layer} the {name_of(metric)} {listed}."
    )
    chosen = "That is the layer that scores highest, which flatters it a little."
    yield Finding(sentence, limits([result], chosen * (np.size(result["layer"]) > 1)))


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    if _has_scores(result):
        yield from predictions([result], context)


def _has_scores(result: xr.Dataset) -> bool:
    return "head" not in result.dims and bool(result["estimate"].notnull().any())


RECORD = Record(
    order=180, findings=each(_findings), pictures=each(_pictures), transcripts=of_probes
)
