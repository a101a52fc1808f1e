"""The general direction on a held-out topic."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from .. import mpl
from ..style import axes, curve, documented, pick, plain, reference, small_legend


@documented
def plot_decomposition(
    result: xr.Dataset, *, topic: str | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw how well the other topics' general direction classifies a held-out topic, by layer.

    One curve gives the AUROC on the topic's affirmative statements, and one on its negations.
    Bands are pointwise intervals.

    Parameters
    ----------
    result
        A result of `analysis.decompose` on two topics or more.
    topic
        The held-out topic. By default, the first.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> parts = analysis.decompose(statements.example_store(), layers=20)
    >>> report.plot_decomposition(parts, topic="cities").get_legend_handles_labels()[1]
    ['affirmative', 'negated']
    """
    check_result(result, "decompose")
    topics = np.atleast_1d(result["topic"])
    topic = topics[0] if topic is None else topic
    held_out = pick(result, topic=topic).drop_vars("identified")
    ax = axes(ax)
    for polarity in ("affirmative", "negated"):
        curve(ax, pick(held_out, metric=f"auroc_{polarity}"), polarity)
    reference(ax, 0.5)
    ax.set(ylim=(0, 1.01), ylabel="AUROC on the held-out topic", title=plain(topic, among=topics))
    small_legend(ax)
    return ax
