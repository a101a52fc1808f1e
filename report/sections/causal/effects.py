"""The section on `analysis.effects` of interventions: each direction against its controls."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ...display_names import name_of, subject
from ...figures.causal.plot_dose_response import plot_dose_response
from ...figures.causal.plot_effects import plot_effects
from ...figures.pictures import Picture, picture
from ..context import Context
from ..record import Finding, Record, each
from ..selection import passes
from ..wording import MOST_LISTED, limits, with_pvalue
from .comparisons import PREFIX, with_few_pairs

_BROKEN_MASS = 0.5


def _directions(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield each direction at the strength nearest to 1 of those at which it was run."""
    for direction in result["direction"].to_numpy():
        own = result.sel(direction=direction)
        strengths = own["strength"].to_numpy()[own["n_groups"].to_numpy() > 0]
        yield direction, own.sel(strength=strengths[np.abs(strengths - 1).argmin()])


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    for direction, own in _directions(result.sel(goal="both")):
        shift, specificity = own.sel(metric="shift"), own.sel(metric="specificity")
        if np.isnan(shift["estimate"]):
            continue
        if not passes(shift):
            moves = "is not shown to move the answers"
        else:
            side = "towards" if shift["estimate"] > 0 else "away from"
            moves = f"moves the answers {side} the opposite label"
        sentence = (
            f"{context.prefix(result)}On {subject(result)}, intervening on '{direction}' at "
            f"strength {own['strength'].item():g} {moves} (shift in P(true) - P(false): "
            f"{with_pvalue(shift, digits=3)})."
        )
        if n_controls := own["n_controls"].item():
            beats = "is larger" if passes(specificity) else "is not shown to be larger"
            sentence += (
                f" The shift {beats} than that of random directions (difference "
                f"{with_pvalue(specificity, digits=3)} among {n_controls})."
            )
        sentence += "".join(_advantages(own)[:MOST_LISTED])
        before = result["baseline_mass"].item()
        after = own["estimate"].sel(metric="answer_mass").item()
        caveat = limits(
            [result],
            "There were no controls, and any strong steering moves the output." * (not n_controls),
            f"P(true) + P(false) falls from {before:.2f} to {after:.2f}, so steering may only have "
            "broken the model." * (after < _BROKEN_MASS * before),
            "The model cannot do the task unsteered." * (not result["can_do_task"].item()),
            "For this fitted direction and this prompt.",
        )
        yield Finding(sentence, caveat)


def _advantages(own: xr.Dataset) -> list[str]:
    """Name the directions that this one is shown to beat, at the same strength."""
    cells = {
        metric.removeprefix(PREFIX): own.sel(metric=metric)
        for metric in own["metric"].values
        if metric.startswith(PREFIX)
    }
    return [
        f" It exceeds that of '{other}' (by {with_pvalue(cell, digits=3)})."
        for other, cell in cells.items()
        if passes(cell) and cell["estimate"] > 0
    ]


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    name = context.prefix(result) + subject(result)
    strengths = sorted({float(own["strength"]) for _, own in _directions(result)})
    panels = [partial(plot_effects, result, strength=strength) for strength in strengths]
    dots = " Each grey dot is a random direction of the same length." * ("control_shift" in result)
    yield picture(panels, f"{name}.{dots}", 1, (8, 1.2 + 0.9 * result.sizes["direction"]))

    views = (("to_true", "shift"), ("to_false", "shift"), ("both", "answer_mass"))
    panels = [partial(plot_dose_response, result, goal=goal, metric=one) for goal, one in views]
    caption = f"{name}, by strength. Where the answer mass falls, steering has broken the model."
    yield picture(panels, caption, 3, (3.6, 3))


def _overview(result: xr.Dataset, context: Context) -> Iterator[dict[str, str]]:
    for direction, own in _directions(result):
        row = {
            "data": context.prefix(result) + subject(result),
            "direction": direction,
            "strength": f"{own['strength'].item():g}",
        }
        for goal in ("to_true", "to_false"):
            nie = own.sel(metric="nie", goal=goal)
            value, low, high = (nie[name].item() for name in ("estimate", "ci_low", "ci_high"))
            spelled = f"{value:.2f} [{low:.2f}, {high:.2f}]" if np.isfinite(low) else "unknown"
            row[f"NIE {name_of(goal)}"] = spelled
        pvalue = own["pvalue_adjusted"].sel(metric="specificity", goal="both").item()
        rank = f"p = {pvalue:.2g} among {own['n_controls'].item()}"
        yield row | {"against the controls": "not tested" if np.isnan(pvalue) else rank}


RECORD = Record(
    order=100,
    title="Does the model use the direction?",
    text="The direction is added to false statements and subtracted from true ones. A normalised "
    "indirect effect (NIE) of 1 means that they are then answered, on average, like statements "
    "of the opposite label. The test against the controls pools both goals.",
    method="The effects of interventions on the answers were paired by statement",
    findings=each(_findings),
    pictures=each(_pictures),
    overview=each(_overview),
    printed=with_few_pairs,
    of_interventions=True,
)
