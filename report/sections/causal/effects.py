"""The section on `analysis.effects` of interventions: each direction against its controls."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ....core.result import BROKEN_MASS
from ...display_names import GOALS, subject
from ...figures.causal.plot_dose_response import plot_dose_response
from ...figures.causal.plot_effects import plot_effects
from ...figures.pictures import Picture, picture
from ...number import Number
from ...selection import passes
from ..answer import CAUSAL, NOT_SHOWN, UNCLEAR, UNDECIDED, Answer, Row
from ..context import Context
from ..record import Record, each
from ..wording import evidence, pvalue
from .comparisons import beaten, with_few_pairs
from .controls import (
    BACKWARDS,
    BREAKS,
    LIKE_RANDOM,
    SPECIFIC,
    UNCONTROLLED,
    against_controls,
    clause,
    controls_of,
    edited,
    is_causal,
    steering_along,
    strongest,
)

_UNSTEERED, _MOVING = "unsteered AUROC", "moves them at strengths"
_CLAIMS = dict.fromkeys(
    (SPECIFIC, LIKE_RANDOM, UNCONTROLLED, BREAKS),
    "moves the model's answers towards the opposite label",
) | {
    BACKWARDS: "moves the model's answers",
    UNDECIDED: "is not shown to move the model's answers",
}


def _directions(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield each direction at the strength nearest to 1 of those at which it was run."""
    for direction in result["direction"].to_numpy():
        own = result.sel(direction=direction)
        strengths = own["strength"].to_numpy()[own["n_groups"].to_numpy() > 0]
        yield direction, own.sel(strength=strengths[np.abs(strengths - 1).argmin()])


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    rows = [
        row for name, own in _directions(result) if (row := _row(result, name, own)).number.is_known
    ]
    if not rows:
        return
    row = strongest(rows)
    is_unable, others = not result["can_do_task"].item(), ""
    sentence = (
        f"{steering_along(row, result)}, at strength {row.labels['strength']}, "
        f"{_CLAIMS[row.verdict]} on {subject(result)}: "
        f"shift {row.number}{clause(row)}."
    )
    if is_unable:
        sentence = (
            f"This test says little: even unsteered, the model can hardly tell true from false in "
            f"{subject(result)} (AUROC {row.more[_UNSTEERED]}). Steering shifts its answers by "
            f"{row.number}."
        )
    elif row.verdict == UNDECIDED and (others := str(row.more[_MOVING])):
        sentence += f" It does move them at strength {others}."
    verdict = is_causal([row])
    yield Answer(
        verdict=UNCLEAR if others or (is_unable and verdict != NOT_SHOWN) else verdict,
        sentence=sentence,
        measure="shift",
        null=0,
        rows=rows,
        notes=[
            "Here the shift is the change in P(true) - P(false), towards the opposite label.",
            "The answer is for these fitted directions and this prompt.",
            "The sentence is about the direction with the strongest evidence." * (len(rows) > 1),
        ],
        about=context.model(result),
    )


def _row(result: xr.Dataset, direction: str, cells: xr.Dataset) -> Row:
    own = cells.sel(goal="both")
    shift, specificity = own.sel(metric="shift"), own.sel(metric="specificity")
    more: dict[str, object] = {"adjusted p": pvalue(shift), **controls_of(specificity)}
    for goal in ("to_true", "to_false"):
        nie = Number.of(cells.sel(metric="nie", goal=goal))
        more[f"NIE, {GOALS[goal]}"] = nie if np.isfinite(nie.low) else "unknown"
    before, after = own["baseline_mass"].item(), own["estimate"].sel(metric="answer_mass").item()
    is_intended, is_broken = bool(shift["estimate"] > 0), after < BROKEN_MASS * before
    verdict = against_controls(shift, specificity, is_intended=is_intended, is_broken=is_broken)
    shifts = result.sel(direction=direction, goal="both", metric="shift")
    moving = shifts["strength"].values[passes(shifts)]
    more[_MOVING] = ", ".join(f"{one:g}" for one in moving) * (result.sizes["strength"] > 1)
    if is_broken:
        more["answer mass falls to"] = f"{Number(after)}, from {Number(before)}"
    more[_UNSTEERED] = Number(own["baseline_auroc"].item())
    more["beats"] = beaten(own, 1)
    labels = {"direction": direction, "strength": f"{own['strength'].item():g}", **edited(cells)}
    return Row(labels, Number.of(shift), verdict, more | evidence(shift))


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    start, data = context.prefix(result), subject(result)
    strengths = sorted({float(own["strength"]) for _, own in _directions(result)})
    panels = [partial(plot_effects, result, strength=strength) for strength in strengths]
    caption = f"{start}How far each direction shifts the answers on {data} towards the other label."
    caption += " Each grey dot is a random direction of the same length." * (
        "control_shift" in result
    )
    yield picture(panels, caption, 1, (8, 1.2 + 0.9 * result.sizes["direction"]))

    views = (("to_true", "shift"), ("to_false", "shift"), ("both", "answer_mass"))
    panels = [partial(plot_dose_response, result, goal=goal, metric=one) for goal, one in views]
    caption = (
        f"{start}The shift and the answer mass on {data}, by strength. Where the answer mass "
        "falls, steering has broken the model."
    )
    yield picture(panels, caption, 3, (3.6, 3))


RECORD = Record(
    order=100,
    title=CAUSAL,
    text="The direction is added to false statements and subtracted from true ones, and the model "
    "is asked whether each is true.",
    method="As in Marks and Tegmark (2023), directions were added to the activations of false "
    "statements and subtracted from those of true ones.",
    inference="Effects were paired by statement, with t intervals that are robust to the grouping. "
    "Where random controls were run, a direction was tested by its rank among them.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {
        "goal": "both",
        "strength": next(_directions(result))[1]["strength"].item(),
    },
    printed=with_few_pairs,
    of_interventions=True,
)
