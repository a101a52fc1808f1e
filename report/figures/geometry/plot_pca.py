"""Statements on their first two principal components."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from ....core.cells import as_text
from ....core.errors import ProbestatsError
from ....core.result import check_result
from ....core.table import find_column
from ....core.text.messages import listing
from ...display_names import label_names
from .. import mpl
from ..style import COLOURS, GREY, axes, documented, label_key, middle_layer, pick, plain

_MOST_POINTS = 4000


@documented
def plot_pca(
    result: xr.Dataset,
    *,
    layer: int | None = None,
    color: str = "label",
    legend: bool = True,
    ax: mpl.Axes | None = None,
) -> mpl.Axes:
    """Scatter statements on the first two principal components of a layer.

    Of more than 4,000 statements, a random 4,000 are drawn, the same ones on every call.

    Parameters
    ----------
    result
        A result of `analysis.pca`.
    {layer}
    color
        The column that colours the points. Its seven commonest values get a colour each and the
        rest are grey; a numeric column with more values than that gets a colour scale.
    legend
        Whether to add the legend, or the bar of the colour scale.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> store = statements.example_store()
    >>> components = analysis.pca(store, datasets=["cities", "neg_cities"], layers=20)
    >>> report.plot_pca(components, color="dataset").get_title()
    'layer 20'
    """
    check_result(result, "pca")
    layer = middle_layer(result) if layer is None else layer
    shown = pick(result, layer=layer)
    names = [str(name) for name, values in shown.coords.items() if values.dims == ("statement",)]
    column = find_column(names, color)
    if column is None:
        raise ProbestatsError(f"There is no column {color!r} to colour by, only {listing(names)}.")
    ax = axes(ax)
    # In random order, so that no class is drawn on top of the other.
    order = np.random.default_rng(0).permutation(shown.sizes["statement"])[:_MOST_POINTS]
    scores, values = shown["score"].to_numpy()[order], pd.Series(shown[column].to_numpy()[order])
    x, y = scores[:, 0], scores[:, 1] if scores.shape[1] > 1 else np.zeros(len(order))
    size = float(np.clip(4000 / len(order), 3, 16))
    if values.dtype.kind in "fi" and values.nunique() > len(COLOURS):
        points = ax.scatter(x, y, c=values, s=size, linewidths=0, cmap="viridis")
        if legend:
            ax.figure.colorbar(points, ax=ax, label=plain(column))
    else:
        common = sorted(values.value_counts().index[: len(COLOURS)], reverse=True)
        key = {
            value: (plain(as_text(value), among=common), COLOURS[k])
            for k, value in enumerate(common)
        }
        if column == "label":
            own, column = label_key(result), label_names(result).column
            key = {value: (plain(own[value][0]), own[value][1]) for value in common}
        entries = [key.get(value, ("other", GREY)) for value in values]
        ax.scatter(x, y, c=[colour for _, colour in entries], s=size, linewidths=0, alpha=0.75)
        for name, colour in dict.fromkeys([*key.values(), *entries]):
            ax.scatter([], [], color=colour, label=name, s=20)
        if legend:
            ax.legend(fontsize="small", handletextpad=0.1, title=plain(column) or None)
    ax.set(xlabel="PC 1", ylabel="PC 2", title=f"layer {layer}", xticks=[], yticks=[])
    return ax
