"""Stated probabilities against how often they come true."""

from __future__ import annotations

import xarray as xr

from ...display_names import level
from .. import mpl
from ..style import GREY, axes, documented
from .split_curves import split_curves


@documented
def plot_reliability(
    result: xr.Dataset, *, split: str | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw how often the predictions of each bin are right, against their mean probability.

    Calibrated predictions lie on the diagonal. The band is a pointwise interval.

    Parameters
    ----------
    result
        A result of `analysis.calibration`.
    {split, ax}

    Examples
    --------
    Probabilities that are right as often as they say:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis, report
    >>> stated, luck = np.random.default_rng(0).random((2, 300))
    >>> answers = pd.DataFrame({"probability": stated, "correct": luck < stated})
    >>> calibration = analysis.calibration(answers, n_resamples=199)
    >>> report.plot_reliability(calibration).get_ylabel()
    'share right, with 95% band'
    """
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=0)
    split_curves(ax, result, split, ("predicted", "observed", "observed_low", "observed_high"))
    ax.set(xlabel="stated probability", ylabel=f"share right, with {level(result)} band")
    return ax
