"""The effect of steering against what it costs."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError, check_choice
from ....core.result import check_result
from .. import mpl
from ..style import GREY, axes, documented, nth_colour, pick, plain, reference, small_legend

SIDE_EFFECTS = {
    "kl": "KL divergence",
    "reply_logprob": "reply's log-probability",
    "token_logprob": "reply's log-probability per token",
    "answer_mass": "probability of the two answers",
}
_BESIDE: dict[str, Any] = {"xytext": (4, 4), "textcoords": "offset points", "fontsize": "small"}


@documented
def plot_side_effects(
    result: xr.Dataset, *, side_effect: str = "kl", ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw the shift of an outcome against a side effect, with a point for each strength.

    Bars are pointwise intervals, and grey dots are random controls. Of two directions that shift
    the outcome alike, the one nearer to the unsteered model is the better.

    Parameters
    ----------
    result
        A result of `analysis.effects` with ``outcome=``, or of a steering store.
    side_effect
        ``"kl"``, ``"reply_logprob"``, ``"token_logprob"`` or ``"answer_mass"``.
    {ax}

    Examples
    --------
    Outcomes come from `activations.steer`. Here they are made up:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis, report
    >>> prompts = pd.DataFrame({"text": [f"Prompt {k}" for k in range(40)], "direction": "kind"})
    >>> runs = prompts.merge(pd.DataFrame({"strength": [-1, 0, 1, 2]}), how="cross")
    >>> noise = np.random.default_rng(0).uniform(0.5, 1.5, (2, len(runs)))
    >>> runs = runs.assign(score=runs["strength"] + noise[0], kl=runs["strength"] ** 2 * noise[1])
    >>> report.plot_side_effects(analysis.effects(runs, outcome="score")).get_xlabel()
    'KL divergence'
    """
    check_choice("side_effect", side_effect, SIDE_EFFECTS)
    if side_effect not in check_result(result, "steering")["metric"]:
        raise ProbestatsError(f"The outcomes had no column {side_effect!r}, so it cannot be drawn.")
    ax = axes(ax)
    directions = np.atleast_1d(result["direction"])
    for number, direction in enumerate(directions):
        own, colour = pick(result, direction=direction), nth_colour(number)
        x, y = (pick(own, metric=name) for name in (side_effect, "shift"))
        if "control_shift" in own:
            dots = own[f"control_{side_effect}"], own["control_shift"]
            ax.scatter(*dots, s=9, color=GREY, alpha=0.5, linewidths=0)
        known = np.atleast_1d(x["estimate"].notnull() & y["estimate"].notnull())
        (xs, left, right), (ys, low, high) = (
            [np.atleast_1d(cells[name])[known] for name in ("estimate", "ci_low", "ci_high")]
            for cells in (x, y)
        )
        ax.hlines(ys, left, right, color=colour, alpha=0.4, linewidth=1)
        ax.vlines(xs, low, high, color=colour, alpha=0.4, linewidth=1)
        ax.plot(xs, ys, "o-", color=colour, markersize=4, label=plain(direction, among=directions))
        for strength, *point in zip(np.atleast_1d(own["strength"])[known], xs, ys, strict=True):
            ax.annotate(f"{strength:g}", tuple(point), color=colour, **_BESIDE)
    reference(ax, 0)
    outcome = plain(result.attrs["parameters"]["outcome"], 30)
    ax.set(xlabel=SIDE_EFFECTS[side_effect], ylabel=f"shift of {outcome}")
    small_legend(ax)
    return ax
