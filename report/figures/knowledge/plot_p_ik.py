"""The P(IK) probe's score by layer."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from .. import mpl
from ..style import axes, curve, documented, pick, plain, reference, small_legend


@documented
def plot_p_ik(result: xr.Dataset, *, ax: mpl.Axes | None = None) -> mpl.Axes:
    """Draw the P(IK) probe's held-out AUROC by layer, with a curve for each data set.

    The probe is that of the result's first training set. Bands are pointwise intervals.

    Parameters
    ----------
    result
        A result of `analysis.p_ik`.
    {ax}

    Examples
    --------
    The store comes from `activations.elicit`. Here it is made up, and layer 1 holds the answer:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis, report, stores
    >>> x = np.random.default_rng(0).standard_normal((100, 2, 4))
    >>> share = (0.5 + x[:, 1, 0] / 2).clip(0, 1)
    >>> table = pd.DataFrame({"text": [f"question {k}" for k in range(100)]})
    >>> store = stores.from_arrays(x, table.assign(label=share > 0.5, share_correct=share))
    >>> report.plot_p_ik(analysis.p_ik(store)).get_ylabel()
    'held-out AUROC'
    """
    names = {"layer_auroc": "estimate", "layer_auroc_low": "ci_low", "layer_auroc_high": "ci_high"}
    aurocs = check_result(result, "p_ik")[list(names)].rename(names)
    ax = axes(ax)
    for name in np.atleast_1d(aurocs["test"]):
        curve(ax, pick(aurocs, test=name), plain(name, among=np.atleast_1d(aurocs["test"])))
    reference(ax, 0.5)
    ax.set(ylim=(0.2, 1.01), ylabel="held-out AUROC")
    small_legend(ax)
    return ax
