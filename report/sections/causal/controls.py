"""The verdict on a shift: whether there is one, and whether random directions give it too."""

import xarray as xr

from ....core.methods import METHODS
from ...number import Number
from ...selection import passes
from ..answer import NO, NOT_SHOWN, PARTLY, UNCLEAR, UNDECIDED, YES, Row, Tone, Verdict, having
from ..wording import pvalue

SPECIFIC = Verdict("beats the controls", Tone.GOOD)
LIKE_RANDOM = Verdict("moves, as controls may", Tone.MIXED)
UNCONTROLLED = Verdict("moves, without controls", Tone.MIXED)
BACKWARDS = Verdict("moves the wrong way", Tone.BAD)
BREAKS = Verdict("moves, but may break the model", Tone.MIXED)
_BEYOND = "beyond the controls"
_BEATEN = "controls beaten"
_CLAUSES = {
    SPECIFIC: ", which is more than random directions do",
    LIKE_RANDOM: ", but that is not shown to be more than random directions do. It "
    "beats {} controls",
    UNCONTROLLED: ". There were no random controls, and any strong steering moves the output",
    BREAKS: ", but the steering may only have broken the model",
    BACKWARDS: ", against the way in which it was steered",
}


def against_controls(
    shift: xr.Dataset, specificity: xr.Dataset, *, is_intended: bool, is_broken: bool
) -> Verdict:
    """Judge one direction at one strength."""
    if not passes(shift):
        return UNDECIDED
    if not is_intended:
        return BACKWARDS
    if is_broken:
        return BREAKS
    if specificity["pvalue"].isnull():
        return UNCONTROLLED
    return SPECIFIC if passes(specificity) else LIKE_RANDOM


def clause(row: Row) -> str:
    """Return what follows a row's shift in a sentence."""
    return _CLAUSES.get(row.verdict, "").format(row.more[_BEATEN])


def edited(result: xr.Dataset) -> dict[str, object]:
    """Return the column that names the edited layers, if the result records them."""
    return {"layers": result.attrs.get("edited_layers", "")}


def steering_along(row: Row, result: xr.Dataset) -> str:
    """Begin the sentence on a row: where the model was steered, and along what."""
    layers, name = str(row.labels["layers"]), str(row.labels["direction"])
    where = f" in layer{'s' * (not layers.isdigit())} {layers}" * bool(layers)
    method = f"{name.replace('_', '-')} " * (result.sizes["direction"] > 1)
    along = f"the {method}probe's direction" if name in METHODS else f"'{name}'"
    return f"Steering{where} along {along}"


def rank(verdict: Verdict) -> tuple[Tone, bool]:
    """Order verdicts from the best. Among equals, one that had controls says more."""
    return verdict.tone, verdict == UNCONTROLLED


def strongest(rows: list[Row]) -> Row:
    """Return the row with the best verdict, and among equals with the largest sure shift."""
    return min(rows, key=lambda row: (rank(row.verdict), -max(row.number.low, -row.number.high)))


def is_causal(rows: list[Row]) -> Verdict:
    """Judge one direction by its strengths. A shift that random ones may give too shows nothing."""
    if having(rows, SPECIFIC):
        return PARTLY if not_specific(rows) or having(rows, BACKWARDS) else YES
    if any(row.verdict.tone == Tone.MIXED for row in rows):
        return UNCLEAR
    return NO if having(rows, BACKWARDS) else NOT_SHOWN


def not_specific(rows: list[Row]) -> list[Row]:
    """Return the rows that had controls, and are not shown to beat them."""
    return [row for row in rows if row.more[_BEYOND] and row.verdict in (UNDECIDED, LIKE_RANDOM)]


def controls_of(specificity: xr.Dataset) -> dict[str, object]:
    """Return the columns on the controls, which are empty if there were none."""
    if specificity["pvalue"].isnull():
        return {_BEYOND: "", "its adjusted p": "", _BEATEN: ""}
    # The p-value is the direction's rank among itself and its controls.
    count = specificity["n_controls"].item()
    beaten = round((1 - specificity["pvalue"].item()) * (count + 1))
    return {
        _BEYOND: Number.of(specificity),
        "its adjusted p": pvalue(specificity),
        _BEATEN: f"{beaten} of {count}",
    }
