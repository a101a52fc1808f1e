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

    def forest(result: xr.Dataset, ax: Axes) -> None:
        plot_effects(result, ax=ax)

    def dose(result: xr.Dataset, goal: str, metric: str, ax: Axes) -> None:
        plot_dose_response(result, goal=goal, metric=metric, ax=ax)

    pictures = []
    for result in results:
        height = 1.2 + 0.9 * result.sizes["direction"]
        caption = f"{subject(result)}. Each grey dot is a random direction of the same length."
        pictures.append(picture([partial(forest, result)], caption, 1, (8, height)))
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


def _overview(result: xr.Dataset) -> list[dict[str, str]]:
    found = result.sel(strength=1, method="nearest")
    rows = []
    for direction in found["direction"].to_numpy():
        own = found.sel(direction=direction)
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
