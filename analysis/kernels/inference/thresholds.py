"""A threshold that is set on controls, and the rates that it gives, with the threshold's error."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from .estimate import Estimate
from .scores import proportion
from .units import Units

#: The design effect is measured in at least this much of the tail; less holds too few controls.
_LEAST_TAIL = 0.05
_MOST_CORRELATION = 0.95
_ANGLES = (math.pi / 6, math.pi / 3, 5 * math.pi / 12, math.pi / 2)


@dataclass(frozen=True)
class Threshold:
    """The lowest score that at most a given share of the controls exceed.

    The share of the population above the j-th largest of n independent scores is Beta(j, n - j + 1)
    whatever their distribution, so two order statistics bound the population's threshold. Controls
    in groups count as the number of independent ones that would be as informative.
    """

    estimate: Estimate
    effective_size: float
    #: The controls at which the largest becomes an upper bound, if they are grouped as these are.
    controls_needed: int
    #: Where scores are tied: by angle, the bounds at its cosine times the normal quantile.
    nearer: dict[float, tuple[float, float]]

    @classmethod
    def set_on(cls, controls: np.ndarray, units: Units, fpr: float, level: float) -> Threshold:
        """Set the threshold for the false-positive rate ``fpr``."""
        ordered, n, tail = np.sort(controls)[::-1], len(controls), (1 - level) / 2
        measured = min(max(fpr, _LEAST_TAIL), 1 - _LEAST_TAIL)
        # With ties at the cut, "at least" keeps the tail from being empty.
        size = _effective_size(controls >= ordered[int(measured * (n - 1))], units)

        place = int(fpr * n + 1e-9)

        def bounds(chance: float) -> tuple[float, float]:
            """Return scores that the true threshold is below, and above, with this chance each."""
            first, last = (_rank(p, size, fpr) * n / size for p in (1 - chance, chance))
            high = ordered[min(int(min(first, n)) - 1, place)] if first else np.inf
            return ordered[max(math.ceil(last) - 1, place)] if last <= n else -np.inf, high

        low, high = bounds(tail)
        between = ordered[(low <= ordered) & (ordered <= high)]
        angles = _ANGLES if (np.diff(between) == 0).any() else ()
        nearer = {a: bounds(special.ndtr(special.ndtri(tail) * math.cos(a))) for a in angles}
        needed = math.ceil(controls_needed(fpr, level) * n / size)
        return cls(Estimate(ordered[place], low, high), size, needed, nearer)

    @property
    def is_bounded(self) -> bool:
        """Whether the controls are enough to give the threshold an upper bound."""
        return bool(np.isfinite(self.estimate.high))

    def rates(
        self,
        scores: np.ndarray,
        units: Units,
        level: float,
        *,
        fitted: bool = False,
        correlation: float = 0.0,
    ) -> tuple[Estimate, Estimate]:
        """Return the share of rows above the population's threshold, and above this one as set.

        Each bound of the first joins that of the second with the share at the threshold's bound,
        by the method of variance estimates recovery (Zou and Donner, 2008). That is the furthest
        that two errors reach together on an ellipse, if the share moves evenly with the threshold.
        Between tied scores it jumps, so there some points of the ellipse are tried as well.

        ``fitted`` says that the scores are those of cross-validation on these rows.
        """
        share = proportion((scores > self.estimate.value).astype(float), units)
        own = (share.cross_fitted() if fitted else share).estimate(level)

        def reach(side: int, own_reach: float) -> float:
            """Return the distance to the bound that the threshold's low (0) or high (1) gives."""

            def moved(bounds: tuple[float, float]) -> float:
                return float(abs((scores > bounds[side]).mean() - own.value))

            whole = moved(self.estimate.interval)
            if np.isinf(self.estimate.interval[side]):
                return whole
            joined = whole**2 + own_reach**2 - 2 * correlation * whole * own_reach
            apart = math.sqrt(1 - correlation**2)
            jumps = (
                moved(bounds) + own_reach * (apart * math.sin(at) - correlation * math.cos(at))
                for at, bounds in self.nearer.items()
            )
            return float(max([math.sqrt(joined), *jumps]))

        low, high = (
            own.value - reach(1, own.value - own.low),
            own.value + reach(0, own.high - own.value),
        )
        return Estimate(own.value, max(low, 0.0), min(high, 1.0)), own

    def correlation(
        self, scores: np.ndarray, rows: np.ndarray, controls: np.ndarray, units: Units
    ) -> float:
        """Say how far the share of some rows rises and falls with that of the controls.

        A group that scores high as a whole raises the share, and lowers it again through the
        threshold. That narrows the interval, so it counts one standard error less than measured.
        """
        above = scores > self.estimate.value
        first, second = (units.sums(own * (above - above[own].mean())) for own in (rows, controls))
        if not (product := np.linalg.norm(first) * np.linalg.norm(second)):
            return 0.0
        measured = float(np.clip(first @ second / product, -_MOST_CORRELATION, _MOST_CORRELATION))
        error = 1 / math.sqrt(units.count(above & controls))
        return min(measured, max(math.tanh(math.atanh(measured) - error), 0.0))


def _rank(chance: float, size: float, fpr: float) -> float:
    """Return the j at which the j-th largest score is above the true threshold with this chance.

    It is 0 if not even the largest is, and infinite if even the smallest is more often.
    """

    def excess(j: float) -> float:
        return float(special.betainc(j, size - j + 1, fpr)) - chance

    if excess(1) < 0:
        return 0.0
    return math.inf if excess(size) > 0 else float(optimize.brentq(excess, 1, size))


def controls_needed(fpr: float, level: float) -> float:
    """Count the independent controls of which the largest bounds the threshold from above."""
    return math.log((1 - level) / 2) / math.log1p(-fpr)


def _effective_size(in_tail: np.ndarray, units: Units) -> float:
    """Divide the rows by the design effect, which lies between 1 and the size of a group."""
    share = proportion(in_tail.astype(float), units)
    return float(np.clip(share.effective_size, len(in_tail) / units.typical_size(), len(in_tail)))
