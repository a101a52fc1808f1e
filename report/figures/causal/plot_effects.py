"""Each direction's effect against those of its controls."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError
from ....core.result import check_result
from ...display_names import GOALS, level
from ...number import Number
from .. import mpl
from ..style import GREY, axes, documented, interval_row, nth_colour, pick, plain


@documented
def plot_effects(
    result: xr.Dataset, *, strength: float | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw how far each direction shifts the answers at one strength, as a forest plot.

    Each direction has a row for either goal and one for both. Grey dots are its random controls.
    If the model can do the task unsteered, a dashed line marks the shift at which the normalised
    indirect effect (NIE) is 1.

    Parameters
    ----------
    result
        A result of `analysis.effects` on the outcomes of interventions.
    strength
        The strength to show. By default, the one nearest to 1.
    {ax}

    Examples
    --------
    >>> from probestats import activations, analysis, report, statements
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> table = statements.load("cities").head(60)
    >>> store = activations.extract(model, table, "cities.zarr", layers=[1])
    >>> directions = {"truth": analysis.probe(store, n_resamples=0, baselines=False)}
    >>> outcomes = activations.intervene(
    ...     model, table, "steered.zarr", directions=directions, store=store, layers=[1], controls=3
    ... )
    >>> report.plot_effects(analysis.effects(outcomes)).get_title()
    'strength 1'
    """
    if check_result(result).attrs.get("analysis") == "steering":
        raise ProbestatsError("This is for true and false answers. Use plot_dose_response.")
    strengths = np.atleast_1d(check_result(result, "effects")["strength"])
    strength = strengths[np.abs(strengths - 1).argmin()] if strength is None else strength
    shifts = pick(result, strength=strength, metric="shift")
    ax = axes(ax)
    labels: list[str] = []
    directions = np.atleast_1d(shifts["direction"])
    for number, direction in enumerate(directions):
        for goal, words in GOALS.items():
            cell, row = pick(shifts, direction=direction, goal=goal), len(labels)
            labels.append(f"{plain(direction, 30, directions)}: {words}")
            if "control_shift" in cell:
                controls = cell["control_shift"].to_numpy()
                heights = row + np.linspace(-0.25, 0.25, len(controls))
                key = None if row else "controls"
                ax.scatter(controls, heights, s=7, color=GREY, alpha=0.5, linewidths=0, label=key)
            interval_row(ax, row, Number.of(cell), nth_colour(number))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if result["can_do_task"]:
        gap = result["baseline_gap"].item()
        ax.axvline(gap, color="black", linestyle="--", linewidth=1, label="NIE = 1")
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.set(xlabel=f"shift, with {level(result)} interval", title=f"strength {strength:g}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", loc="best")
    return ax
