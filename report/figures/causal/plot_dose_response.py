"""The effect of an intervention by its strength."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.result import check_result
from ...display_names import GOALS
from .. import mpl
from ..style import axes, documented, nth_colour, pick, plain, reference, small_legend


@documented
def plot_dose_response(
    result: xr.Dataset, *, goal: str = "both", metric: str = "shift", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw an intervention's effect against its strength, with a curve for each direction.

    Bands are pointwise intervals. Each curve passes through the unsteered model at strength 0.

    Parameters
    ----------
    result
        A result of `analysis.effects` on the outcomes of interventions.
    goal
        Which statements to show: ``"to_true"`` for false ones that were steered towards true,
        ``"to_false"`` for the reverse, or ``"both"``.
    metric
        The metric to draw, such as ``"shift"``, ``"nie"``, ``"flip_rate"`` or ``"answer_mass"``.
    {ax}

    Examples
    --------
    Outcomes come from `activations.intervene`. Here they are made up:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis, report
    >>> rows = pd.DataFrame({"text": [f"s{k}" for k in range(60)], "label": [0, 1] * 30})
    >>> runs = rows.merge(pd.DataFrame({"strength": [0, 0.5, 1]}), how="cross")
    >>> noise = np.random.default_rng(0).uniform(-0.1, 0.1, len(runs))
    >>> p = 0.5 + (runs["label"] - 0.5) * (0.6 - runs["strength"]) + noise
    >>> effects = analysis.effects(runs.assign(direction="truth", p_true=p, p_false=1 - p))
    >>> report.plot_dose_response(effects, goal="to_true", metric="nie").get_title()
    'false to true'
    """
    effects = pick(check_result(result, "effects"), goal=goal, metric=metric)
    ax = axes(ax)
    at_zero = result["baseline_mass"].item() if metric == "answer_mass" else 0.0
    for number, direction in enumerate(np.atleast_1d(effects["direction"])):
        cells = pick(effects, direction=direction)
        names = ("strength", "estimate", "ci_low", "ci_high")
        points = np.array([np.atleast_1d(cells[name]) for name in names])
        points = np.column_stack([points[:, np.isfinite(points).all(axis=0)], [0, *[at_zero] * 3]])
        strengths, estimate, low, high = points[:, points[0].argsort()]
        colour = nth_colour(number)
        ax.fill_between(strengths, low, high, color=colour, alpha=0.22, linewidth=0)
        ax.plot(strengths, estimate, "o-", color=colour, markersize=4, label=plain(direction))
    reference(ax, 0)
    ax.set(xlabel="strength", ylabel=metric.replace("_", " "), title=GOALS[goal])
    small_legend(ax)
    return ax
