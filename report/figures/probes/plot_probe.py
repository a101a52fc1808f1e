"""A probe's score by layer."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError
from ....core.result import check_result
from ...display_names import BASELINES, chance, method_of, name_of, shown_metric
from .. import mpl
from ..style import axes, curve, documented, pick, plain, reference, small_legend

_LOWEST = -1.0
_DASHES = {"text": ":", "logprob": "--"}


@documented
def plot_probe(
    result: xr.Dataset,
    *,
    metric: str = "accuracy",
    label: str | None = None,
    ax: mpl.Axes | None = None,
) -> mpl.Axes:
    """Draw a probe's held-out score by layer, with a band that holds for all layers at once.

    Calling it again on the same ``ax`` adds a curve, or error bars if the layers are far apart.
    Baselines in the result, which use no activations, are broken horizontal lines.

    Parameters
    ----------
    result
        A result of `analysis.probe`.
    metric
        The score to draw: ``"accuracy"``, ``"balanced_accuracy"`` or ``"auroc"``. For a continuous
        target ``"r2"``, which is then the default, or ``"spearman"``.
    label
        The curve's name in the legend. By default, the probing method.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> store = statements.example_store()
    >>> probe = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> ax = report.plot_probe(probe, metric="auroc", label="cities")
    >>> ax.get_ylabel()
    'held-out AUROC'
    >>> ax.figure.savefig("probe.pdf")
    """
    metric = shown_metric(check_result(result, "probe"), metric)
    scores = pick(result, metric=metric)
    if "head" in scores.dims:
        raise ProbestatsError("This probe has heads. Draw it with plot_heads, or select one head.")
    ax = axes(ax)
    name = label or method_of(result.attrs)
    sparse = np.diff(np.atleast_1d(scores["layer"])).max(initial=1) > 2
    curve(ax, scores, plain(name), ("band_low", "band_high"), bars=bool(ax.lines) and sparse)
    drawn = {line.get_label() for line in ax.lines}
    for key, text in BASELINES.items():
        if f"{key}_baseline_estimate" in scores and text not in drawn:
            value = scores[f"{key}_baseline_estimate"].item()
            ax.axhline(value, color="#333333", linestyle=_DASHES[key], linewidth=1.1, label=text)
    reference(ax, null := float(np.max(chance(scores))))
    low = min(null - 0.17, ax.get_ylim()[0], float(scores["band_low"].min()) - 0.02)
    # R² has no lower limit, and a layer far below 0 would flatten all the others.
    low = max(low, _LOWEST if null == 0 else -0.02)
    ax.set(ylim=(low, 1.01), ylabel=f"held-out {name_of(metric)}")
    small_legend(ax, loc="lower right", ncols=2)
    return ax
