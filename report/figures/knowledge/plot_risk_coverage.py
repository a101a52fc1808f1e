"""The error rate when only the surest questions are answered."""

from __future__ import annotations

import xarray as xr

from ...display_names import level
from .. import mpl
from ..style import axes, documented
from .split_curves import split_curves


@documented
def plot_risk_coverage(
    result: xr.Dataset, *, split: str | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw the error rate of the most confident predictions against their share of all.

    A curve that rises to the right shows that abstaining on the least sure questions avoids
    errors. The band is a pointwise interval.

    Parameters
    ----------
    result
        A result of `analysis.calibration`.
    {split, ax}

    Examples
    --------
    >>> from probestats import activations, analysis, report
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> answers = activations.elicit(model, "symbols", "answers.zarr", shots=1, max_questions=20)
    >>> calibration = analysis.calibration(answers, n_resamples=199)
    >>> report.plot_risk_coverage(calibration, split="letters").get_xlabel()
    'share answered, surest first'
    """
    ax = axes(ax)
    split_curves(ax, result, split, ("coverage", "risk", "risk_low", "risk_high"))
    ax.set(xlabel="share answered, surest first", ylabel=f"share wrong, with {level(result)} band")
    return ax
