"""The section on `analysis.effects` of any outcome: its shifts, controls and side effects."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ....core.result import BROKEN_MASS
from ....core.text.messages import excerpt
from ...display_names import datasets_of
from ...figures.causal.plot_dose_response import plot_dose_response
from ...figures.causal.plot_side_effects import SIDE_EFFECTS, plot_side_effects
from ...figures.pictures import Picture, picture, small_multiples
from ...figures.style import plain
from ...number import Number
from ...selection import passes
from ..answer import CAUSAL, UNDECIDED, Answer, Curve, Curves, Row, having
from ..context import Context
from ..record import Record, each
from ..wording import evidence, pvalue, series
from .comparisons import beaten, with_few_pairs
from .controls import (
    BACKWARDS,
    SPECIFIC,
    against_controls,
    clause,
    controls_of,
    edited,
    is_causal,
    not_specific,
    rank,
    steering_along,
    strongest,
)

#: Of more directions than this, those with the largest shifts are drawn.
_MOST_DIRECTIONS = 6
_MOST_ROWS = 30
#: Steering may have broken a model whose predictions move by more than this KL divergence, in nats.
_MOST_KL = 1.0
_MEANS = "mean, unsteered to steered"


def _outcome(result: xr.Dataset) -> str:
    return str(result.attrs["parameters"]["outcome"])


def _side_effects(result: xr.Dataset) -> list[str]:
    """Name the side effects to show. A reply's log-probability is better read by the token."""
    names = [name for name in SIDE_EFFECTS if name in result["metric"]]
    return [name for name in names if name != "reply_logprob" or "token_logprob" not in names]


def _leading(result: xr.Dataset, count: int) -> list[str]:
    """Name the directions that were measured; of too many, those with the largest shifts."""
    shifts = result["estimate"].sel(metric="shift").where(result["strength"] != 0)
    largest = abs(shifts).max("strength").to_series().dropna()
    return list((largest if len(largest) <= count else largest.nlargest(count)).index)


def _steered(result: xr.Dataset, direction: str) -> xr.Dataset:
    own = result.sel(direction=direction)
    return own.isel(strength=((own["n_groups"] > 0) & (own["strength"] != 0)).to_numpy())


def _examples(steered: xr.Dataset) -> list[float]:
    """Pick a strength of each sign: the middle one of those that pass, or else the strongest."""
    strengths, passed = steered["strength"].to_numpy(), passes(steered.sel(metric="shift"))
    chosen = []
    for side in (strengths < 0, strengths > 0):
        if (shown := strengths[side & passed]).size:
            chosen.append(sorted(shown, key=abs)[len(shown) // 2])
        elif side.any():
            chosen.append(max(strengths[side], key=abs))
    return chosen


def _deciding(result: xr.Dataset, steered: xr.Dataset) -> list[float]:
    """Of many strengths, keep examples and all on which the verdict depends."""
    strengths, shifts = steered["strength"].to_numpy(), steered.sel(metric="shift")
    has_controls = steered["pvalue"].sel(metric="specificity").notnull().to_numpy()
    intended = np.sign(strengths) * (-1) ** result.attrs["parameters"]["reverse"]
    moves, is_backwards = passes(shifts), intended * shifts["estimate"].to_numpy() < 0
    one_of_each = (strengths[moves & way][:1] for way in (is_backwards, ~is_backwards))
    return sorted({*_examples(steered), *strengths[has_controls], *np.hstack([*one_of_each])})


def _slope(own: xr.Dataset) -> str:
    slope = Number.of(own, ("slope", "slope_low", "slope_high"))
    return f"{slope} for each unit of strength (adjusted p {pvalue(own, 'slope_pvalue_adjusted')})"


def _is_broken(result: xr.Dataset, cell: xr.Dataset) -> bool:
    own = cell["estimate"].to_series()
    before = result["estimate"].sel(direction=cell["direction"], strength=0).to_series()
    has_lost_mass = own.get("answer_mass", 1) < BROKEN_MASS * before.get("answer_mass", 0)
    return bool(has_lost_mass or own.get("kl", 0) > _MOST_KL)


def _row(result: xr.Dataset, direction: str, strength: float) -> Row:
    cell = result.sel(direction=direction, strength=strength)
    shift, specificity = cell.sel(metric="shift"), cell.sel(metric="specificity")
    sign = np.sign(strength) * (-1) ** result.attrs["parameters"]["reverse"]
    is_intended, is_broken = bool(sign * shift["estimate"] > 0), _is_broken(result, cell)
    verdict = against_controls(shift, specificity, is_intended=is_intended, is_broken=is_broken)
    means = result["estimate"].sel(metric="mean", direction=direction, strength=[0, strength])
    more: dict[str, object] = {_MEANS: " to ".join(str(Number(m)) for m in means.values)}
    more |= {"adjusted p": pvalue(shift), **controls_of(specificity)}
    more["prompts that move the wrong way"] = Number.of(cell.sel(metric="wrong_way"), percent=True)
    for name in _side_effects(result):
        text = str(Number.of(cell.sel(metric=name)))
        if f"control_{name}" in cell and cell[f"control_{name}"].notnull().any():
            text += f" (controls: {Number(cell[f'control_{name}'].mean().item())})"
        more[SIDE_EFFECTS[name]] = text
    more["beats"] = beaten(cell, sign)
    labels = {"direction": direction, "strength": f"{strength:g}", **edited(result)}
    return Row(labels, Number.of(shift), verdict, more | evidence(shift))


def _rows(result: xr.Dataset, names: list[str]) -> list[Row]:
    is_small, rows = (result["n_groups"] > 0).sum() <= _MOST_ROWS, []
    for direction in names:
        steered = _steered(result, direction)
        strengths = steered["strength"].values if is_small else _deciding(result, steered)
        rows += [_row(result, direction, strength) for strength in strengths]
    return rows


def _quoted(rows: list[Row]) -> tuple[list[Row], Row]:
    """Return the rows of the strongest direction, and the middle one of its best."""
    direction = strongest(rows).labels["direction"]
    own = [row for row in rows if row.labels["direction"] == direction]
    alike = having(own, min((row.verdict for row in own), key=rank))
    return own, alike[len(alike) // 2]


def _focus(result: xr.Dataset, context: Context) -> dict[str, object]:
    _, row = _quoted(_rows(result, _leading(result, _MOST_ROWS // 2)))
    strengths = {f"{one:g}": one for one in result["strength"].values.tolist()}
    strength = strengths[str(row.labels["strength"])]
    return {"metric": "shift", "direction": row.labels["direction"], "strength": strength}


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    names = _leading(result, _MOST_ROWS // 2)
    if not (rows := _rows(result, names)):
        return
    own, row = _quoted(rows)
    direction = str(row.labels["direction"])
    moves = "raises" if row.number.value > 0 else "lowers"
    judge = result.attrs.get("judge", "")
    # A classifier's name says which of its classes is scored.
    scored = next(iter(re.findall(r"P\(.+?\)", judge)), _outcome(result))
    outcome = f"the judge's {scored}" if judge else f"'{scored}'"
    claim = f"{'is not shown to move' if row.verdict == UNDECIDED else moves} {outcome}"
    sentence = (
        f"{steering_along(row, result)}, at strength {row.labels['strength']}, {claim} on "
        f"{datasets_of(result)}: from {row.more[_MEANS]}, a shift of {row.number}"
        f"{clause(row)}."
    )
    if row.verdict == SPECIFIC and (others := not_specific(own)):
        failing = series((str(one.labels["strength"]) for one in others), "or")
        sentence += f" At strength {failing} it is not shown to beat them."
    if row.verdict != BACKWARDS and (others := having(own, BACKWARDS)):
        wrong = series(str(one.labels["strength"]) for one in others)
        sentence += f" At strength {wrong} it moves the wrong way."
    shifts = result.sel(metric="shift", direction=direction)
    is_chosen = len(names) < result.sizes["direction"]
    yield Answer(
        verdict=is_causal(own),
        sentence=sentence,
        measure="shift",
        null=0,
        rows=rows,
        notes=[
            f"The judge is {judge}." * bool(judge),
            "The answer is for these fitted directions and this measure of the outcome.",
            "The sentence is about the direction with the strongest evidence." * (len(names) > 1),
            "The table has the directions with the largest shifts, which that choice flatters."
            * is_chosen,
        ],
        about=", ".join(
            filter(None, [context.model(result), _outcome(result) * _has_rivals(context)])
        ),
        curves=Curves(
            Curve.of(shifts, dim="strength"), float(str(row.labels["strength"])), (), "strength"
        ),
    )


def _has_rivals(context: Context) -> bool:
    return len(set(map(_outcome, context.results_of("steering")))) > 1


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    names = _leading(result, _MOST_DIRECTIONS)
    shown = result.sel(direction=names)
    subject = f"{context.prefix(result)}The shift of '{_outcome(result)}' on {datasets_of(result)}"
    subject += f", for {len(names)} of the directions" * (len(names) < result.sizes["direction"])
    dots = " Each grey dot is a random control." * ("control_shift" in result)
    if len(names) == 1:
        panels = [partial(plot_dose_response, shown, metric=name) for name in ("mean", "shift")]
    else:
        panels = [partial(plot_dose_response, result.sel(direction=[name])) for name in names]
    mean = " The first panel has its mean." * (len(names) == 1)
    drawn = small_multiples(panels, f"{subject}, by strength, with intervals.{mean}{dots}")
    if len(names) > 1:
        lows, highs = zip(*(ax.get_ylim() for ax in drawn.figure.axes), strict=True)
        for ax, name in zip(drawn.figure.axes, names, strict=True):
            ax.set(ylim=(min(lows), max(highs)), title=plain(name, among=names), ylabel="shift")
            ax.legend().remove()
    yield drawn
    if sides := _side_effects(result):
        panels = [partial(plot_side_effects, shown, side_effect=name) for name in sides]
        yield picture(panels, f"{subject}, against the side effects. Numbers are strengths.{dots}")


def _printed(result: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Give the slopes, which have no row in the table."""
    shown, notes = with_few_pairs(result)
    if "slope" in result and result.sizes.get("direction", np.inf) <= _MOST_ROWS:
        for own in (result.sel(direction=name) for name in result["direction"].values):
            if own["slope"].notnull():
                notes.append(f"Slope of {excerpt(own['direction'].item())}: {_slope(own)}.")
    return shown, notes


RECORD = Record(
    order=102,
    title=CAUSAL,
    text="A direction is special only if it beats random ones, and useful only if its side effects "
    "leave the text intact.",
    method="The model was steered by adding a direction to its activations (Panickssery et al., "
    "2023). Each prompt was paired with itself unsteered, after averaging its samples.",
    inference="Shifts have t intervals that are robust to the grouping. Where random controls were "
    "run, a direction was tested by its rank among them.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=_focus,
    printed=_printed,
    label=lambda result, context: (
        f"{context.prefix(result)}steering of {_outcome(result)} on " + datasets_of(result)
    ),
    of_interventions=True,
)
