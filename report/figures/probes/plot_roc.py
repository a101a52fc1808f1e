"""A monitor's recall against its false-positive rate."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from .. import mpl
from ..style import GREY, axes, documented, middle_layer, nth_colour, pick, plain, small_legend


@documented
def plot_roc(
    result: xr.Dataset, *, layer: int | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw each data set's ROC curve, on a log axis that shows the low false-positive rates.

    Bands are intervals for one rate at a time, and include the threshold's error. They reach down
    to 0 where the controls are too few.

    Parameters
    ----------
    result
        A result of `analysis.monitor`.
    {layer, ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> probe = analysis.probe(statements.example_store(), datasets="cities", n_resamples=0)
    >>> ax = report.plot_roc(analysis.monitor(probe, fpr=0.3), layer=20)
    >>> ax.get_xscale()
    'log'
    """
    check_result(result, "monitor")
    if layer is not None or "layer" in result.coords:
        known = result.assign_coords(layer=result.coords.get("layer", "none"))
        result = pick(known, layer=middle_layer(result) if layer is None else layer)
    ax, rates = axes(ax), result["roc_fpr"].to_numpy()
    names = np.atleast_1d(result["test"]).tolist()
    curves = (pick(result, test=name) for name in names)
    for number, own in enumerate(one for one in curves if one["roc"].notnull().any()):
        colour = nth_colour(number)
        ax.fill_between(
            rates, own["roc_low"], own["roc_high"], color=colour, alpha=0.18, linewidth=0
        )
        ax.plot(rates, own["roc"], color=colour, label=plain(own["test"].item(), among=names))
    ax.plot(rates, rates, color=GREY, linewidth=0.8, label="chance")
    for rate in np.atleast_1d(result["fpr"]):
        ax.axvline(rate, color="#333333", linestyle=":", linewidth=1)
    ax.set(xscale="log", xlim=(rates[0], 1), ylim=(0, 1.01), ylabel="recall")
    ax.set_xticks([0.001, 0.01, 0.1, 1], ["0.1%", "1%", "10%", "100%"])
    ax.set_xlabel("false-positive rate on the controls")
    small_legend(ax)
    return ax
