"""One probe's scores of single statements, in one layer, and how wrong each is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ....core.methods import CONTINUOUS, MULTICLASS, target_kind
from ....core.schema import UNLABELLED
from ...display_names import Names, names_of


class Scored(NamedTuple):
    """The statements of one model, target and probe."""

    #: The model or store, as `Context.origin` names it.
    origin: str
    probe: str
    kind: str
    names: Names
    #: The columns of `rows_of`.
    rows: pd.DataFrame


def rows_of(result: xr.Dataset) -> pd.DataFrame:
    """Tabulate a result that has one layer: each statement's target, prediction, score and error.

    For classes, the error is how far the score lies on the wrong side, in standard deviations of
    the scores, so that data sets can be ranked together. It is negative for a right prediction.
    """
    kind, scores = target_kind(result.attrs), result["score"].to_numpy().astype(float)
    y = result["target" if "target" in result.coords else "label"].to_numpy()
    if kind == MULTICLASS and result.sizes.get("class_name") != len(names_of(result).classes):
        raise LookupError("A prediction needs the scores of all classes.")
    if kind == CONTINUOUS:
        predicted, error = scores, np.abs(scores - y)
    else:
        by_class = scores if kind == MULTICLASS else np.outer(scores, [0, 1])
        predicted, is_own = by_class.argmax(axis=1), np.arange(by_class.shape[1]) == y[:, None]
        rival = np.where(is_own, -np.inf, by_class).max(axis=1)
        margin = np.where(y == UNLABELLED, np.nan, (by_class * is_own).sum(axis=1) - rival)
        if kind == MULTICLASS:
            lead = np.sort(by_class, axis=1)
            scores = lead[:, -1] - lead[:, -2]
        spread = margin[y != UNLABELLED] if kind == MULTICLASS else scores
        error = -margin / ((spread.std() if len(spread) else 0) or 1)
    columns = {name: result[name].to_numpy() for name in ("text", "label", "dataset")}
    place = ".".join(str(result[dim].item()) for dim in ("layer", "head") if dim in result.coords)
    return pd.DataFrame(
        columns | {"actual": y, "predicted": predicted, "score": scores, "error": error}
    ).assign(place=place)
