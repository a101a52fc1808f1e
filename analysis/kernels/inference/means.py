"""Means of skewed values over groups, as pieces that can be subtracted and divided."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from .estimate import Estimate
from .ratios import Ratio
from .scores import Score, proportion, t_quantile, wilson_reach
from .units import Units

_SIDES = np.array([-1, 1])


@dataclass(frozen=True)
class Mean:
    """A group-robust estimate. Estimates on the same units subtract as paired ones."""

    value: float
    #: One term per unit; the squares add up to the variance.
    influence: np.ndarray
    df: float
    #: Variance from a source other than the units.
    other_variance: float = 0.0
    #: For moves that have limits: the mean move down and up, each as a share of the room for it,
    #: and with that room. See `within`.
    parts: tuple[tuple[Score, float], ...] = ()

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray | None, units: Units) -> Self:
        """Average the values in a mask of rows; None is all rows."""
        rows = np.ones(len(values), dtype=bool) if rows is None else rows
        weights, value = rows / rows.sum(), float(values[rows].mean())
        influence = units.influence(np.where(rows, values - value, 0) * weights, weights)
        return cls(value, influence, units.degrees_of_freedom(weights))

    @classmethod
    def within(cls, values: np.ndarray, rows: np.ndarray, units: Units, limits: np.ndarray) -> Self:
        """Like `of`, for moves from 0 that cannot pass the (lower or upper, row) ``limits``.

        A mean can be owed to a few groups that move far, and a small sample may hold none of them.
        No t interval sees that, but Wilson's interval on the share of the room that is used does.
        """
        own, parts = units if rows.all() else units.subset(rows), []
        for sign, limit in zip(_SIDES, limits, strict=True):
            room = max(float(sign * limit[rows].mean()), 1e-12)
            used = np.maximum(sign * values[rows], 0) / room
            parts.append((proportion(used, own), room))
        return replace(cls.of(values, rows, units), parts=tuple(parts))

    def __sub__(self, other: Mean) -> Mean:
        return Mean(
            self.value - other.value, self.influence - other.influence, min(self.df, other.df)
        )

    def over(self, other: Mean) -> Ratio:
        """Return this estimate divided by another."""
        terms = np.array([self.influence, other.influence])
        return Ratio(
            self.value, other.value, terms @ terms.T, min(self._tail_df(), other._tail_df())
        )

    def reach(self, confidence_level: float) -> np.ndarray:
        """Return the distances, in standard errors, to the lower and the upper bound.

        Johnson's term for skew lengthens the interval on the side of the long tail, and never
        shortens the other.
        """
        t = t_quantile(confidence_level, self._tail_df())
        shift = self._moment(3) * (2 * special.ndtri((1 + confidence_level) / 2) ** 2 + 1) / 6
        return np.array([min(shift, 0) - t, max(shift, 0) + t])

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.influence @ self.influence + self.other_variance))

    def estimate(self, confidence_level: float) -> Estimate:
        """Return the value with its interval."""
        bounds = self.value + self.reach(confidence_level) * self.error
        # A bound that excludes 0 stays, so that the interval still agrees with the test.
        further = np.fmax(self._unseen(confidence_level) * _SIDES, bounds * _SIDES) * _SIDES
        low, high = np.where(bounds * _SIDES >= 0, further, bounds)
        return Estimate(self.value, low, high, error=self.error)

    def could_be_cancelled(self, confidence_level: float) -> bool:
        """Say whether the interval excludes 0 only if no unseen groups move far the other way."""
        low, high = self.estimate(confidence_level).interval
        return bool(low * high > 0 and self._unseen(confidence_level).prod() <= 0)

    def tested(self, confidence_level: float) -> Estimate:
        """Return the value with its interval, and the test against 0."""
        return self.estimate(confidence_level)._replace(pvalue=self.pvalue())

    def pvalue(self) -> float:
        """Test "the value is 0": the level at which the interval just reaches 0."""
        if not self.error:
            return float(self.value == 0)
        t, df = abs(self.value) / self.error, self._tail_df()
        # Skew towards 0 counts against the finding; solve t = q + skew * (2 z(q)^2 + 1) / 6 for q.
        skew, low, high = max(-np.sign(self.value) * self._moment(3), 0), 0.0, t
        for _ in range(40 if skew else 0):
            middle = (low + high) / 2
            z = special.ndtri(max(special.stdtr(df, -middle), 1e-300))
            low, high = (middle, high) if middle + skew * (2 * z**2 + 1) / 6 < t else (low, middle)
        return float(2 * special.stdtr(df, -high))

    def _unseen(self, confidence_level: float) -> np.ndarray:
        """Return how far down and up the mean may lie, for groups that move far and are rare."""
        quantile = t_quantile(confidence_level, self.df)
        reach = [
            room * wilson_reach(used.value, used.effective_size, quantile)[1]
            for used, room in self.parts
        ]
        return np.asarray(self.value + _SIDES * (reach or np.nan))

    def _moment(self, power: int) -> float:
        return float(((self.influence / (self.error or 1)) ** power).sum())

    def _tail_df(self) -> float:
        """Heavy tails make a variance less certain than the number of units says."""
        return min(self.df, 2 / max(self._moment(4) - 1 / len(self.influence), 1e-12))


@dataclass(frozen=True)
class Shift(Mean):
    """A mean of moves that may all be alike, as those of a rating or a binary outcome can be."""

    #: No move can be larger than this.
    largest: float = np.inf

    @classmethod
    def of_moves(
        cls, moves: np.ndarray, units: Units, room: float, largest: float = np.inf
    ) -> Shift:
        """Average moves from 0. Groups that the sample lacks may move by ``room``, either way."""
        limits = np.outer(_SIDES, np.full(len(moves), max(room, np.abs(moves).mean())))
        shift = cls.within(moves, np.ones(len(moves), dtype=bool), units, limits)
        return replace(shift, largest=largest)

    def estimate(self, confidence_level: float) -> Estimate:
        """Also allow for groups that do not move, at the share that a sample may lack.

        Where a binary outcome turned in every group, that is Clopper and Pearson's bound. It never
        reaches 0, so the interval still agrees with the test.

        Where it turned in all but one, that one looks like a heavy tail. But no moves vary more
        than those that all have the `largest` size, so Wilson's interval for such is wide enough.
        """
        plain = super().estimate(confidence_level)
        diluted = self.value * ((1 - confidence_level) / 2) ** (1 / self._n_units)
        low, high = min(plain.low, diluted), max(plain.high, diluted)
        if np.isfinite(self.largest):
            quantile = special.ndtri((1 + confidence_level) / 2)
            down, up = wilson_reach((1 + self.value / self.largest) / 2, self._n_units, quantile)
            low = max(low, self.value - 2 * self.largest * down)
            high = min(high, self.value + 2 * self.largest * up)
        return plain._replace(low=low, high=high)

    def pvalue(self) -> float:
        """Test "the value is 0". Equal moves have no variance to go by, and get the sign test."""
        if self.value and self.error <= 1e-9 * abs(self.value):
            return min(2 * 0.5**self._n_units, 1)
        at_worst = 2 * special.ndtr(-abs(self.value) / self.largest * np.sqrt(self._n_units))
        return min(super().pvalue(), float(at_worst))

    @property
    def _n_units(self) -> float:
        return self.parts[0][0].n_units


def mean_between(
    values: np.ndarray, units: Units, ends: np.ndarray, confidence_level: float
) -> Estimate:
    """Return the mean of values that lie between two ``ends``.

    Each bound is the further of two: Wilson's on that scale, which holds where the values are all
    alike, and that of the t interval, which follows a long tail.
    """
    least, width = ends[0], ends[1] - ends[0]
    if not width:
        return Estimate(least, least, least, error=0.0)
    share = proportion(((values - least) / width).clip(0, 1), units)
    low, high = least + width * np.array(share.interval(confidence_level))
    plain = Mean.of(values, None, units).estimate(confidence_level)
    low, high = np.clip([min(low, plain.low), max(high, plain.high)], *ends)
    return plain._replace(low=low, high=high)
