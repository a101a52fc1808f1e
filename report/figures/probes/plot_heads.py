"""A probe's score in every attention head."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError
from ....core.result import check_result
from ...display_names import chance, lead_metric, name_of, shown_metric
from ...selection import passes
from .. import mpl
from ..style import axes, documented, pick


@documented
def plot_heads(
    result: xr.Dataset, *, metric: str = "auroc", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw the held-out score of each head's probe, as a map of layers by heads.

    A dot marks a head whose AUROC is above chance, adjusted for the number of heads. A ring marks
    one that is tied for best: no other head is shown to beat it.

    Parameters
    ----------
    result
        A result of `analysis.probe` on a store of heads.
    metric
        The score to draw: ``"accuracy"``, ``"balanced_accuracy"`` or ``"auroc"``. Other kinds
        of target have their own, and their leading one takes the place of the AUROC.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> store = statements.example_store().assign_attrs(n_heads=4)  # As if its features were heads.
    >>> probe = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> report.plot_heads(probe).get_ylabel()
    'head'
    """
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    if "head" not in check_result(result, "probe").coords:
        raise ProbestatsError("This probe has no heads. Fit it to a store of site='heads'.")
    result = result.expand_dims([dim for dim in ("layer", "head") if dim not in result.dims])
    metric, lead = shown_metric(result, metric), lead_metric(result)
    scores = pick(result, metric=metric).transpose("head", "layer", ...)
    ax = axes(ax)
    image = ax.imshow(
        scores["estimate"],
        vmin=float(np.max(chance(scores))),
        vmax=1,
        cmap="Blues",
        origin="lower",
        aspect="auto",
    )
    ax.figure.colorbar(image, ax=ax, label=f"held-out {name_of(metric)}", extend="min")
    marks = {"o": (scores["tied_for_best"].to_numpy(), 7.0, "none")}
    if lead in result["metric"]:
        aurocs = pick(result, metric=lead).transpose("head", "layer", ...)
        marks["."] = (passes(aurocs), 2.5, "C1")
    scale = min(1.0, 20 / scores.sizes["head"], 45 / scores.sizes["layer"])
    for marker, (marked, size, fill) in marks.items():
        heads, layers = np.nonzero(marked)
        ax.plot(layers, heads, marker, markersize=size * scale, color="C1", markerfacecolor=fill)
    for axis, dim in ((ax.xaxis, "layer"), (ax.yaxis, "head")):
        names = dict(enumerate(map(str, scores[dim].to_numpy())))
        axis.set_major_locator(MaxNLocator(16, integer=True, min_n_ticks=1))
        axis.set_major_formatter(FuncFormatter(lambda at, _, names=names: names.get(round(at), "")))
        axis.set_label_text(dim)
    return ax
