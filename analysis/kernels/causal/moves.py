"""How far prompts move from their unsteered values: shifts, dose-response and specificity."""

from __future__ import annotations

import numpy as np

from ..inference.estimate import Estimate
from ..inference.means import Shift
from ..inference.probabilities import share
from ..inference.units import Units
from .controls import against_controls


class Baseline:
    """Prompts' unsteered values of an outcome that lies between two ``ends``.

    Its methods take the same prompts' steered values. ``sign`` is that of the intended move.
    """

    def __init__(self, values: np.ndarray, ends: np.ndarray, units: Units) -> None:
        self._values, self._units, self._rounding = values, units, 1e-12 * np.abs(ends).max()
        #: The way to the further end. It holds on both sides: where no prompt of a sample can
        #: fall, as when all are at 0, those that it lacks still can.
        self._room = float(np.abs(ends - values.mean()).max())
        self._width = float(ends[1] - ends[0])

    def moves(self, steered: np.ndarray) -> np.ndarray:
        """Return (..., prompt) changes. Means of the same samples in another order are equal."""
        moves = steered - self._values
        return np.asarray(np.where(np.abs(moves) > self._rounding, moves, 0))

    def shift(self, steered: np.ndarray) -> Shift:
        """Return the mean change."""
        return Shift.of_moves(self.moves(steered), self._units, self._room, self._width)

    def wrong_way(self, steered: np.ndarray, sign: int, confidence_level: float) -> Estimate:
        """Return the share of prompts that move against the intention."""
        return share(sign * self.moves(steered) < 0, self._units, confidence_level)

    def slope(self, strengths: np.ndarray, steered: np.ndarray) -> Shift:
        """Return the mean slope of lines through 0, from (strength, prompt) values."""
        limits = np.array([-self._room, self._room])
        slopes, (_, room) = slopes_through_zero(strengths, self.moves(steered), limits)
        return Shift.of_moves(slopes, self._units, room, room * self._width / self._room)

    def specificity(self, steered: np.ndarray, sign: int, confidence_level: float) -> Estimate:
        """Test the first of (direction, prompt) values against the others, its controls."""
        moves = sign * self.moves(steered)
        shifts, usual = moves.mean(axis=1), moves[1:].mean(axis=0)
        beyond = Shift.of_moves(moves[0] - usual, self._units, self._room)
        estimate = against_controls(shifts[0], beyond, shifts[1:], confidence_level, skewed=True)
        return estimate if sign > 0 else -estimate

    def difference(self, steered: np.ndarray, other: Baseline, other_steered: np.ndarray) -> Shift:
        """Return one shift less that of another direction, which may have its own baseline."""
        gaps = self.moves(steered) - other.moves(other_steered)
        largest = self._width + np.abs(self._values - other._values).max()
        return Shift.of_moves(gaps, self._units, max(self._room, other._room), largest)


def slopes_through_zero(
    doses: np.ndarray, moves: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a line through 0 to each row's (dose, row) moves; return the slopes and their limits."""
    reach = np.multiply.outer(doses, limits) / (doses @ doses)
    return doses @ moves / (doses @ doses), np.sort(reach, axis=1).sum(axis=0)
