"""The paired difference between two scores on the same rows."""

from __future__ import annotations

import math
from dataclasses import replace

from scipy import optimize, special

from .estimate import Estimate
from .scores import Score, t_quantile, wilson_reach

#: The least factor on each side's variance. It makes room for a few groups on which one side
#: fails and that the sample lacks. docs/methods.md measures it.
_LEAST_INFLATION = 5 / 3


class Difference:
    """First minus second, bounded by the method of variance estimates recovery (Newcombe, 1998).

    Each bound joins the two Wilson bounds that push the difference its way, through the scores'
    correlation. Wilson's interval is lopsided, so two probes that never disagreed are still not
    called equal. ``fitted`` says that a side was cross-validated on these rows.
    """

    def __init__(self, first: Score, second: Score, *, fitted: bool = True) -> None:
        self.value, self._df = first.value - second.value, min(first.df, second.df)
        self._scores = first, second
        product, gap = first.error * second.error, first.influence - second.influence
        unlike = max(1 - first.influence @ second.influence / product, 0) if product else 1.0
        # Fixed predictors have no training noise, so what they were seen to differ by stays as is.
        self._correlation = 1 - unlike / (1 if fitted else _LEAST_INFLATION)
        self._plain_error, self._sides, factors = math.sqrt(gap @ gap), [], []
        for score in (first, second):
            factors.append(max(score.cross_fitted().inflation * fitted, _LEAST_INFLATION))
            self._sides.append((score.value, replace(score, inflation=factors[-1]).effective_size))
        #: The standard error that the interval tends to in a large sample.
        self.error = self._plain_error * (math.sqrt(max(factors)) if fitted else 1)

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Return the lower and the upper bound."""
        down, up = self._reach(t_quantile(confidence_level, self._df))
        return max(self.value - down, -1), min(self.value + up, 1)

    def pvalue(self) -> float:
        """Test "the difference is 0": the level at which the interval just reaches 0."""

        def beyond_zero(quantile: float) -> float:
            return self._reach(quantile)[self.value < 0] - abs(self.value)

        if not self.value:
            return 1.0
        far = min(-float(special.stdtrit(self._df, 1e-30)), 1e4)
        quantile = optimize.brentq(beyond_zero, 0, far) if beyond_zero(far) > 0 else far
        return float(2 * special.stdtr(self._df, -quantile))

    def tested(self, confidence_level: float) -> Estimate:
        """Return the difference with its interval, and the two-sided test."""
        return Estimate(self.value, *self.interval(confidence_level), self.pvalue(), self.error)

    def _reach(self, quantile: float) -> tuple[float, float]:
        """Return the distances down and up to the bounds.

        Neither is less than a plain t interval's, or than either side's `Score.unseen_shift`.
        """
        alpha = 2 * special.stdtr(self._df, -quantile)
        unseen = self._scores[0].unseen_shift(alpha), -self._scores[1].unseen_shift(alpha)
        first, second = (wilson_reach(*side, quantile) for side in self._sides)

        def joined(a: float, b: float) -> float:
            square = a**2 + b**2 - 2 * self._correlation * a * b
            return max(math.sqrt(max(square, 0)), quantile * self._plain_error)

        down, up = joined(first[0], second[1]), joined(first[1], second[0])
        return max(down, -min(unseen)), max(up, *unseen)
