"""The target's direction against those of other features."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from ...display_names import COLUMN_NAMES
from .. import mpl
from ..style import documented, pick, plain
from .cosine_curves import cosine_curves


@documented
def plot_cosine(
    result: xr.Dataset, *, metric: str = "cosine", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw the cosine between the target's direction and each other feature's, by layer.

    Bands are pointwise intervals. A pale bar from -1 to 1 marks a layer where a direction cannot
    be told from zero.

    Parameters
    ----------
    result
        A result of `analysis.cosine`.
    {metric, ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> cosine = analysis.cosine(statements.example_store(), datasets="cities", against="logprob")
    >>> report.plot_cosine(cosine).get_legend_handles_labels()[1]
    ['log-probability', 'raw cosine']
    """
    names = np.atleast_1d(check_result(result, "cosine")["against"])
    curves = [
        (plain(COLUMN_NAMES.get(name, name), among=names), pick(result, against=name))
        for name in names
    ]
    return cosine_curves(curves, metric, ax)
