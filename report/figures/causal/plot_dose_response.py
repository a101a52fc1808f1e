"""The effect of an intervention by its strength."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import check_choice
from ....core.result import check_result
from ...display_names import GOALS
from .. import mpl
from ..style import GREY, axes, documented, nth_colour, pick, plain, reference, small_legend


@documented
def plot_dose_response(
    result: xr.Dataset, *, goal: str = "both", metric: str = "shift", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw an intervention's effect against its strength, with a curve for each direction.

    Bands are pointwise intervals. Each curve passes through the unsteered model at strength 0.
    For any other outcome than true and false answers, grey dots are the random controls.

    Parameters
    ----------
    result
        A result of `analysis.effects` on the outcomes of interventions, or with ``outcome=``.
    goal
        Which statements to show: ``"to_true"`` for false ones that were steered towards true,
        ``"to_false"`` for the reverse, or ``"both"``.
    metric
        The metric to draw, such as ``"shift"``, ``"nie"``, ``"flip_rate"`` or ``"answer_mass"``;
        with ``outcome=``, such as ``"mean"``, ``"shift"``, ``"wrong_way"`` or ``"kl"``.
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
    has_goals = check_result(result).attrs.get("analysis") != "steering"
    if has_goals:
        effects = pick(check_result(result, "effects"), goal=goal, metric=metric)
        at_zero = result["baseline_mass"].item() if metric == "answer_mass" else 0.0
        words = {"ylabel": metric.replace("_", " "), "title": GOALS[goal]}
    else:
        check_choice("goal", goal, ["both"])
        effects, outcome = pick(result, metric=metric), result.attrs["parameters"]["outcome"]
        of_outcome = f" of {outcome}" * (metric in ("mean", "shift"))
        words = {"ylabel": plain(metric.replace("_", " ") + of_outcome, 30)}
    ax = axes(ax)
    directions = np.atleast_1d(effects["direction"])
    for number, direction in enumerate(directions):
        cells = pick(effects, direction=direction)
        names = ("strength", "estimate", "ci_low", "ci_high")
        points = np.array([np.atleast_1d(cells[name]) for name in names])
        points = points[:, np.isfinite(points).all(axis=0)]
        if has_goals:
            points = np.column_stack([points, [0, *[at_zero] * 3]])
        elif f"control_{metric}" in cells:
            dots = xr.broadcast(cells["strength"], cells[f"control_{metric}"])
            ax.scatter(*dots, s=9, color=GREY, alpha=0.5, linewidths=0)
        strengths, estimate, low, high = points[:, points[0].argsort()]
        colour, label = nth_colour(number), plain(direction, among=directions)
        ax.fill_between(strengths, low, high, color=colour, alpha=0.22, linewidth=0)
        ax.plot(strengths, estimate, "o-", color=colour, markersize=4, label=label)
    if has_goals or (effects["null_value"] == 0).any():
        reference(ax, 0)
    ax.set(xlabel="strength", **words)
    small_legend(ax)
    return ax
