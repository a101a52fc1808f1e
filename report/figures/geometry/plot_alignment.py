"""The directions of data sets against each other."""

from __future__ import annotations

from collections.abc import Sequence

import xarray as xr

from ....core.result import check_result
from .. import mpl
from ..style import documented, pick, plain
from .cosine_curves import cosine_curves


@documented
def plot_alignment(
    result: xr.Dataset,
    *,
    pairs: Sequence[tuple[str, str]] | None = None,
    metric: str = "cosine",
    ax: mpl.Axes | None = None,
) -> mpl.Axes:
    """Draw the cosine between the directions of pairs of data sets, by layer.

    Bands are pointwise intervals. A pale bar from -1 to 1 marks a layer where a direction cannot
    be told from zero.

    Parameters
    ----------
    result
        A result of `analysis.alignment` or `analysis.p_ik_alignment`.
    pairs
        The pairs of data sets, each of which gets a curve. By default, the first data set is
        paired with each of the others.
    {metric, ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> alignment = analysis.alignment(statements.example_store())
    >>> ax = report.plot_alignment(alignment, pairs=[("cities", "neg_cities")])
    >>> ax.get_legend_handles_labels()[1]
    ['cities with neg_cities', 'raw cosine']
    """
    names = check_result(result, "alignment")["dataset_a"].to_numpy().tolist()
    curves = [
        (
            " with ".join(plain(name, among=names) for name in pair),
            pick(result, dataset_a=pair[0], dataset_b=pair[1]),
        )
        for pair in pairs or [(names[0], other) for other in names[1:]]
    ]
    return cosine_curves(curves, metric, ax)
