"""How far an outcome can go, which decides how far the prompts that a sample lacks may move."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt
from .steering_rows import SteeringRows

#: How far an unknown end lies beyond the values seen, as a share of their range. With none,
#: lognormal effects in 12 groups were covered in 89% of samples, and with a quarter in 92% to 93%.
_BEYOND = 0.5
_OPTION = "outcome_range= (--outcome-range)"


def possible_range(values: np.ndarray, stated: Sequence[float] | None) -> np.ndarray:
    """Return the least and the greatest outcome. An end that is not known is `widened`."""
    least, most, known = values.min(), values.max(), _known_ends(values, stated)
    low, high = np.where(np.isfinite(known), known, widened(least, most))
    return np.array([min(low, least), max(high, most)])


def widened(least: float, most: float) -> np.ndarray:
    """Reach beyond the values that were seen; but they keep their sign, and a share stays one."""
    margin = _BEYOND * (most - least)
    floor = 0 if least >= 0 else -np.inf
    ceiling = 0 if most <= 0 else 1 if least >= 0 and most <= 1 else np.inf
    return np.array([max(least - margin, floor), min(most + margin, ceiling)])


def checked_range(read: SteeringRows, stated: Sequence[float] | None) -> np.ndarray:
    """Return `possible_range`, refusing values outside the stated one. This adds caveats."""
    name, values = excerpt(read.outcome), read.rows["outcome"].dropna().to_numpy()
    stated = read.recorded.get("outcome_range") if stated is None else stated
    low, high = _known_ends(values, stated)
    ends, least, most = possible_range(values, stated), values.min(), values.max()
    slack = 1e-6 * np.ptp(ends)
    if least < low - slack or most > high + slack:
        raise ProbestatsError(
            f"{name} runs from {least:g} to {most:g}, outside its range of {low:g} to {high:g}. "
            f"Empty the cells of failed judgements, or correct {_OPTION}."
        )
    if least == most:
        constant = f"{name} is {least:g} in every row, so nothing moved it. Check the judge."
        if not np.ptp(ends):
            raise ProbestatsError(
                f"{constant} To bound how far it may move, give its range with {_OPTION}."
            )
        read.cautions.append(constant)
    if np.isinf([low, high]).any():
        read.notes.append(
            f"{name} runs from {least:.3g} to {most:.3g}, and intervals allow for unseen prompts "
            f"between {ends[0]:.3g} and {ends[1]:.3g}. If you know its range, give that with "
            f"{_OPTION}."
        )
    return ends


def _known_ends(values: np.ndarray, stated: Sequence[float] | None) -> np.ndarray:
    if stated is None:
        return np.array([0.0, 1.0] if np.isin(values, (0, 1)).all() else [-np.inf, np.inf])
    try:
        ends = np.array(stated, dtype=float)
    except (TypeError, ValueError):
        ends = np.array([])
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ProbestatsError(
            f"{_OPTION} takes the least and the greatest possible outcome, such as 0,10: "
            f"got {stated}."
        )
    return ends
