"""What limits the effect of an intervention, whatever its outcome."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.text.messages import listing
from ..engine.sample import Sample


def note_small_shift(sample: Sample, directions: Sequence[str]) -> None:
    """Record that a significant shift rests on there being no rare groups that move far."""
    sample.note(
        f"A shift by {listing(directions)} is significant but small for this many groups: a few "
        "unseen ones that moved far the other way could cancel it."
    )


def check_controls(sample: Sample, bare: Sequence[str], least_pvalue: float) -> None:
    """Name the directions without controls, and caution if the others' tests cannot reject."""
    if bare:
        sample.note(
            f"{listing(bare)} had no controls. Any large steering vector moves the output, so "
            "a shift alone does not show that the direction is special."
        )
    if least_pvalue > 1 - sample.confidence_level + 1e-12:
        sample.caution(
            f"With these controls no adjusted p-value of specificity can fall below "
            f"{min(least_pvalue, 1):.2g}. Run more controls, or test fewer directions."
        )
