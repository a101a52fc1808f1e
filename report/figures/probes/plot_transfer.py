"""The matrix of training sets by test sets."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import warn
from ....core.result import check_result
from ....core.text.messages import listing
from ...display_names import chance, level, name_of, shown_metric
from ...number import Number
from .. import mpl
from ..style import axes, documented, middle_layer, pick, plain

_SHOWN = ["estimate", "ci_low", "ci_high"]


@documented
def plot_transfer(
    result: xr.Dataset,
    *,
    layer: int | None = None,
    metric: str = "accuracy",
    few_shot: xr.Dataset | None = None,
    ax: mpl.Axes | None = None,
) -> mpl.Axes:
    """Draw one layer's scores as a matrix, with a row per training set and a column per test set.

    Each cell gives its score and its interval. Blue is above chance, and red below. With
    ``leave_out`` there is one row.

    Parameters
    ----------
    result
        A result of `analysis.transfer`.
    {layer}
    metric
        The score to draw: ``"accuracy"``, ``"balanced_accuracy"`` or ``"auroc"``. For a continuous
        target ``"r2"``, which is then the default, or ``"spearman"``.
    few_shot
        A result of `analysis.few_shot`, which adds the model's own answers as a last row.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> store = statements.example_store()
    >>> transfer = analysis.transfer(store, datasets=["cities", "neg_cities"], layers=20)
    >>> ax = report.plot_transfer(transfer, metric="auroc")
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['cities', 'neg_cities']
    """
    from matplotlib.colors import TwoSlopeNorm

    check_result(result, "transfer")
    layer = middle_layer(result) if layer is None else layer
    metric = shown_metric(result, metric)
    cells = pick(result, layer=layer, metric=metric)
    scores, null = cells[_SHOWN].reset_coords(drop=True), float(np.mean(chance(cells)))
    if "leave_out" in result.attrs["parameters"]:
        scores = scores.expand_dims(train=["all the others"])
    ax = axes(ax)
    if few_shot is not None:
        answers = pick(check_result(few_shot, "few_shot"), metric=metric)[_SHOWN]
        if not np.isin(answers["test"], scores["test"]).any():
            warn(
                f"The answers are for {listing(answers['test'].values)}, none of which is a "
                "test set here. Give the outcomes a 'dataset' column with the store's names."
            )
        row = answers.reset_coords(drop=True).reindex(test=scores["test"])
        scores = xr.concat([scores, row.expand_dims(train=["the model, few-shot"])], "train")
    values, low, high = (scores[name].transpose("train", "test").to_numpy() for name in _SHOWN)
    shade = TwoSlopeNorm(null, 0 if null else -1, 1)
    image = ax.imshow(values, cmap="RdBu", norm=shade, aspect="auto")
    for cell, value in np.ndenumerate(values):
        if np.isnan(value):
            continue
        estimate, interval = Number(value, float(low[cell]), float(high[cell])).parts()
        colour = "white" if abs(shade(value) - 0.5) > 0.3 else "black"
        for text, size, side in ((estimate, 10, "bottom"), (interval, 7, "top")):
            ax.text(cell[1], cell[0], text, ha="center", va=side, fontsize=size, color=colour)
    names = (scores[dim].to_numpy() for dim in ("test", "train"))
    tests, trains = ([plain(name, among=own) for name in own] for own in names)
    ax.set_xticks(range(len(tests)), tests, rotation=30, ha="right")
    ax.set_yticks(range(len(trains)), trains)
    ax.set(xlabel="tested on", ylabel="trained on", title=f"layer {layer}")
    ax.figure.colorbar(image, ax=ax, label=f"{name_of(metric)}, with {level(result)} interval")
    return ax
