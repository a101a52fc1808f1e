"""The verdict on a shift: whether there is one, and whether random directions give it too."""

import xarray as xr

from ...number import Number
from ..answer import UNDECIDED, Tone, Verdict
from ..selection import passes
from ..wording import pvalue

SPECIFIC = Verdict("beats the controls", Tone.GOOD)
LIKE_RANDOM = Verdict("moves, as controls may", Tone.MIXED)
UNCONTROLLED = Verdict("moves, without controls", Tone.MIXED)
BACKWARDS = Verdict("moves the wrong way", Tone.BAD)
#: What follows the shift in a sentence.
CLAUSES = {
    SPECIFIC: ", which is more than random directions do",
    LIKE_RANDOM: ", but that is not shown to be more than random directions do",
    UNCONTROLLED: ". There were no random controls, and any strong steering moves the output",
    BACKWARDS: ", against the way in which it was steered",
}


def against_controls(shift: xr.Dataset, specificity: xr.Dataset, *, is_intended: bool) -> Verdict:
    """Judge one direction at one strength."""
    if not passes(shift):
        return UNDECIDED
    if not is_intended:
        return BACKWARDS
    if specificity["pvalue"].isnull():
        return UNCONTROLLED
    return SPECIFIC if passes(specificity) else LIKE_RANDOM


def controls_of(specificity: xr.Dataset) -> dict[str, object]:
    """Return the columns on the controls, if there were any."""
    if specificity["pvalue"].isnull():
        return {}
    rank = f"{pvalue(specificity)} among {specificity['n_controls'].item()}"
    return {"beyond the controls": Number.of(specificity), "its adjusted p": rank}
