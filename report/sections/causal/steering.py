"""The section on `analysis.effects` of any outcome: its shifts, controls and side effects."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import xarray as xr

from ....core.text.messages import excerpt
from ...display_names import datasets_of, name_of
from ...figures.causal.plot_dose_response import plot_dose_response
from ...figures.causal.plot_side_effects import SIDE_EFFECTS, plot_side_effects
from ...figures.pictures import Picture, picture, small_multiples
from ...figures.style import plain
from ..context import Context
from ..record import Finding, Record, each
from ..selection import passes
from ..wording import MOST_LISTED, adjusted, bounded, limits, series, with_pvalue
from .comparisons import PREFIX, with_few_pairs

#: Of more directions than this, those with the largest shifts are described and drawn.
_MOST_DIRECTIONS = 6
_MOST_ROWS = 30


def _outcome(result: xr.Dataset) -> str:
    return str(result.attrs["parameters"]["outcome"])


def _digits(cells: xr.Dataset) -> int:
    """Return the decimals that show at least a hundredth of the outcome's range."""
    width = np.ptp(cells.attrs["parameters"]["outcome_range"])
    return int(np.clip(3 - np.ceil(np.log10(width)), 0, 12))


def _decimals(value: float) -> int:
    """Return the decimals that keep a small side effect from reading as none."""
    return int(np.clip(1 - np.floor(np.log10(abs(value) or 1)), 2, 6))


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


def _examples(steered: xr.Dataset) -> list[xr.Dataset]:
    """Pick a strength of each sign: the middle one of those that pass, or else the strongest."""
    strengths, passed = steered["strength"].to_numpy(), passes(steered.sel(metric="shift"))
    chosen = []
    for side in (strengths > 0, strengths < 0):
        if (shown := strengths[side & passed]).size:
            chosen.append(sorted(shown, key=abs)[len(shown) // 2])
        elif side.any():
            chosen.append(max(strengths[side], key=abs))
    return [steered.sel(strength=strength) for strength in chosen]


def _at(strengths: Iterable[float]) -> str:
    words = [f"{strength:g}" for strength in strengths]
    if len(words) > MOST_LISTED:
        return f"at {len(words)} strengths between {words[0]} and {words[-1]}"
    return f"at strength{'s' * (len(words) > 1)} {series(words)}"


def _movement(result: xr.Dataset, direction: str, steered: xr.Dataset) -> str:
    shifts, digits = steered.sel(metric="shift"), _digits(result)
    clauses: list[str] = []
    for verb, sign in (("raises", 1), ("lowers", -1)):
        if (shown := passes(shifts) & (sign * shifts["estimate"].to_numpy() > 0)).any():
            what = "it" if clauses else _outcome(result)
            clauses.append(f"{verb} {what} {_at(shifts['strength'].to_numpy()[shown])}")
    where = " at any one strength" * (steered.sizes["strength"] > 1)
    moves = series(clauses) if clauses else f"is not shown to move {_outcome(result)}{where}"
    before = result["estimate"].sel(metric="mean", direction=direction, strength=0).item()
    examples = [
        f"at {cell['strength'].item():g} it is "
        f"{cell['estimate'].sel(metric='mean').item():z.{digits}f} "
        f"(shift {with_pvalue(cell.sel(metric='shift'), digits=digits)})"
        for cell in _examples(steered)
    ]
    return (
        f"steering along '{direction}' {moves}. Unsteered, the mean is {before:z.{digits}f}; "
        f"{'; '.join(examples)}."
    )


def _slope(own: xr.Dataset) -> str:
    spelled = bounded(own, ("slope", "slope_low", "slope_high"), _digits(own))
    return f"{spelled} for each unit of strength ({adjusted(own['slope_pvalue_adjusted'].item())})"


def _specificity(steered: xr.Dataset) -> str:
    cells = steered.sel(metric="specificity")
    cells = cells.isel(strength=cells["pvalue"].notnull().to_numpy())
    if not cells.sizes["strength"]:
        return ""
    passed, best = (
        passes(cells),
        cells.isel(strength=int(cells["pvalue_adjusted"].to_numpy().argmin())),
    )
    count = best["n_controls"].item()
    controls = f"its {count} random control{'s' * (count > 1)}"
    verdict = f"It is not shown to beat {controls}"
    if passed.any():
        verdict = f"It beats {controls} {_at(cells['strength'].values[passed])}"
    example = with_pvalue(best, digits=_digits(steered))
    verdict += f" (difference from their mean at {best['strength'].item():g}: {example})"
    if passed.any() and not passed.all():
        verdict += f", but is not shown to {_at(cells['strength'].values[~passed])}"
    return f"{verdict}."


def _costs(cell: xr.Dataset) -> str:
    """Say how many prompts move the wrong way at one strength, and what it does to the model."""
    parts = [
        f"the share of prompts that move the wrong way is {bounded(cell.sel(metric='wrong_way'))}"
    ]
    for name in _side_effects(cell):
        if cell["estimate"].sel(metric=name).notnull():
            digits = _decimals(cell["estimate"].sel(metric=name).item())
            parts.append(
                f"the {SIDE_EFFECTS[name]} is {bounded(cell.sel(metric=name), digits=digits)}"
            )
            if f"control_{name}" in cell and cell[f"control_{name}"].notnull().any():
                parts[-1] += f" (controls: {cell[f'control_{name}'].mean().item():z.{digits}f})"
    return f"At strength {cell['strength'].item():g}, {series(parts)}."


def _advantages(steered: xr.Dataset) -> list[str]:
    """Name the directions that this one is shown to beat, in the way that it is meant to steer."""
    intended = np.sign(steered["strength"].values) * (-1) ** steered.attrs["parameters"]["reverse"]
    sentences = []
    for metric in (name for name in steered["metric"].values if name.startswith(PREFIX)):
        cells = steered.sel(metric=metric)
        if (wins := np.flatnonzero(passes(cells) & (intended * cells["estimate"].values > 0))).size:
            cell = cells.isel(strength=wins[len(wins) // 2])
            sentences.append(
                f"It steers better than '{metric.removeprefix(PREFIX)}' "
                f"{_at(cells['strength'].values[wins])} (difference at "
                f"{cell['strength'].item():g}: {with_pvalue(cell, digits=_digits(steered))})."
            )
    return sentences[:MOST_LISTED]


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    for direction in _leading(result, _MOST_DIRECTIONS):
        steered = _steered(result, direction)
        movement = f"On {datasets_of(result)}, {_movement(result, direction, steered)}"
        if steered["slope"].notnull():
            movement += f" A line through 0 gives {_slope(steered)}."
        sentences = [
            context.prefix(result) + movement,
            specificity := _specificity(steered),
            _costs(_examples(steered)[0]),
            *_advantages(steered),
        ]
        caveat = limits(
            [result],
            _choice(result),
            "There were no controls, and any strong steering moves the output." * (not specificity),
            "For this fitted direction and this measure of the outcome.",
        )
        # A lone direction's points stand apart. Several directions get one finding each.
        points = list(filter(None, sentences))
        is_alone = result.sizes["direction"] == len(context.results_of("steering")) == 1
        for point in points if is_alone else [" ".join(points)]:
            yield Finding(point, caveat)


def _choice(result: xr.Dataset) -> str:
    """Say that only some directions are shown, if so, and how the others fared."""
    if (count := result.sizes["direction"]) <= _MOST_DIRECTIONS:
        return ""
    moving = passes(result.sel(metric="shift").transpose("direction", "strength", ...)).any(axis=1)
    return (
        f"Of {count:,} directions, {moving.sum():,} are shown to move the outcome. These are the "
        f"{_MOST_DIRECTIONS} with the largest shifts, which that choice flatters."
    )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    names = _leading(result, _MOST_DIRECTIONS)
    shown = result.sel(direction=names)
    subject = f"{context.prefix(result)}{_outcome(result)} on {datasets_of(result)}"
    subject += f", for {len(names)} of the directions" * (len(names) < result.sizes["direction"])
    dots = " Each grey dot is a random control." * ("control_shift" in result)
    if len(names) == 1:
        panels = [partial(plot_dose_response, shown, metric=name) for name in ("mean", "shift")]
    else:
        panels = [partial(plot_dose_response, result.sel(direction=[name])) for name in names]
    drawn = small_multiples(panels, f"{subject}, by strength, with pointwise intervals.{dots}")
    if len(names) > 1:
        lows, highs = zip(*(ax.get_ylim() for ax in drawn.figure.axes), strict=True)
        for ax, name in zip(drawn.figure.axes, names, strict=True):
            ax.set(ylim=(min(lows), max(highs)), title=plain(name), ylabel="shift")
            ax.legend().remove()
    yield drawn
    if sides := _side_effects(result):
        panels = [partial(plot_side_effects, shown, side_effect=name) for name in sides]
        yield picture(panels, f"{subject}, beside the side effects. Numbers are strengths.{dots}")


def _overview(result: xr.Dataset, context: Context) -> Iterator[dict[str, str]]:
    digits, is_small = _digits(result), (result["n_groups"] > 0).sum() <= _MOST_ROWS
    for direction in _leading(result, _MOST_ROWS // 2):
        own = result.sel(direction=direction)
        strengths = own["strength"].values[own["n_groups"].values > 0]
        if not is_small:
            picked = _examples(_steered(result, direction))
            strengths = np.sort([0, *(cell["strength"].item() for cell in picked)])
        for strength in strengths:
            cell = own.sel(strength=strength)
            shift = cell.sel(metric="shift")
            test = adjusted(shift["pvalue_adjusted"].item())
            row = {
                "outcome": context.prefix(result) + _outcome(result),
                "direction": direction,
                "strength": f"{strength:g}",
                "mean": f"{cell['estimate'].sel(metric='mean').item():z.{digits}f}",
                "shift": bounded(shift, digits=digits) if strength else "",
                "adjusted test": test.removeprefix("adjusted ") if strength else "",
            }
            pvalue = cell["pvalue_adjusted"].sel(metric="specificity").item()
            rank = f"p = {pvalue:.2g} among {cell['n_controls'].item()}"
            row["against the controls"] = (
                "not tested" * bool(strength) if np.isnan(pvalue) else rank
            )
            for name in ("wrong_way", *_side_effects(result)):
                value = cell["estimate"].sel(metric=name).item()
                row[name_of(name)] = "" if np.isnan(value) else f"{value:z.{_decimals(value)}f}"
            yield row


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
    title="What does steering do?",
    text="A shift is the mean change from the same prompt unsteered. A prompt moves the wrong way "
    "if it moves against the steering. A direction is special only if it beats random ones, and "
    "useful only if its side effects leave the text intact.",
    method="Each steered prompt was paired with itself unsteered, after averaging its samples",
    findings=each(_findings),
    pictures=each(_pictures),
    overview=each(_overview),
    printed=_printed,
    label=lambda result, context: (
        f"{context.prefix(result)}steering of {_outcome(result)} on " + datasets_of(result)
    ),
    of_interventions=True,
)
