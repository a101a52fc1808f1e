"""The report's sections on interventions and patching."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from .causal_figures import plot_dose_response, plot_effects, plot_patching
from .parts import Section, picture, subject


def interventions(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    """Show each direction's effect against its controls, and by strength."""

    def forest(result: xr.Dataset, strength: float, ax: Axes) -> None:
        plot_effects(result, strength=strength, ax=ax)

    def dose(result: xr.Dataset, goal: str, metric: str, ax: Axes) -> None:
        plot_dose_response(result, goal=goal, metric=metric, ax=ax)

    pictures = []
    for result in results:
        height = 1.2 + 0.9 * result.sizes["direction"]
        caption = f"{subject(result)}. Each grey dot is a random direction of the same length."
        strengths = {
            _nearest_to_1(result.sel(direction=name)) for name in result["direction"].values
        }
        pictures.append(
            picture(
                [partial(forest, result, s) for s in sorted(strengths)], caption, 1, (8, height)
            )
        )
        views = (("to_true", "shift"), ("to_false", "shift"), ("both", "answer_mass"))
        caption = "Dose and response. Where the answer mass falls, the push has broken the model."
        pictures.append(
            picture([partial(dose, result, *view) for view in views], caption, 3, (3.6, 3))
        )
    return Section(
        "Does the model use the direction?",
        "The direction is added to false statements and subtracted from true ones. A normalised "
        "indirect effect (NIE) of 1 means that they are then answered, on average, like statements "
        "of the opposite label. The test against the controls pools both goals.",
        results,
        pictures,
        pd.DataFrame([row for result in results for row in _overview(result)]),
    )


def patches(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    """Show the patching map."""

    def draw(result: xr.Dataset, ax: Axes) -> None:
        plot_patching(result, ax=ax)

    return Section(
        "Which states carry the answer?",
        "One state is copied from a true statement's run into that of its false partner. "
        '"changed" is the last token in which they differ, "end -1" the statement\'s last token, '
        'and "+1" the next one in the prompt.',
        results,
        [
            picture(
                [partial(draw, result)],
                f"{subject(result)}. Dots mark cells that are significant after adjustment.",
                1,
                (8, 1.5 + 0.3 * result.sizes["token"]),
            )
            for result in results
        ],
    )


def _nearest_to_1(direction: xr.Dataset) -> float:
    """Return the strength nearest to 1 of those at which a direction was run."""
    run = direction["strength"].to_numpy()[direction["n_groups"].to_numpy() > 0]
    return float(run[np.abs(run - 1).argmin()])


def _overview(result: xr.Dataset) -> list[dict[str, str]]:
    rows = []
    for direction in result["direction"].to_numpy():
        own = result.sel(direction=direction)
        own = own.sel(strength=_nearest_to_1(own))
        row = {
            "data": subject(result),
            "direction": direction,
            "strength": f"{own['strength'].item():g}",
        }
        for goal in ("to_true", "to_false"):
            value, low, high = (
                own[name].sel(metric="nie", goal=goal).item()
                for name in ("estimate", "ci_low", "ci_high")
            )
            row[f"NIE {goal.replace('_', ' ')}"] = (
                f"{value:.2f} [{low:.2f}, {high:.2f}]" if np.isfinite(low) else "unknown"
            )
        pvalue = own["pvalue_adjusted"].sel(metric="specificity", goal="both").item()
        tested = f"p = {pvalue:.2g} among {own['n_controls'].item()}"
        rows.append(row | {"against the controls": "not tested" if np.isnan(pvalue) else tested})
    return rows
