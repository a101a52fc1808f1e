"""R² and Spearman's correlation, with intervals that respect groups and folds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import stats

from ..inference.differences import Difference
from ..inference.means import Mean
from ..inference.resampling import Splits, morsels
from ..inference.scores import Gap, Score, Scorer
from ..inference.units import Units

#: The factors on the variance of a cross-validated score: R² or a difference, and a correlation.
#: docs/methods.md measures them.
_CROSS_FITTED, _CROSS_FITTED_RANKS = 2.0, 1.5
#: A perfect fit is kept this far from 1, where the scales below end.
_NEARLY_PERFECT = 1e-12


@dataclass(frozen=True)
class NumberScore(Score):
    """A score whose t interval is formed on a scale without ends, and then turned back."""

    #: Over the squared number of groups, this is added to the variance of the upper bound.
    few_groups: ClassVar[float] = 0.0

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Return the t interval, which allows for skew."""
        low = self._stretched(upper=False).estimate(confidence_level).low
        high = self._stretched(upper=True).estimate(confidence_level).high
        return min(self._back(low), self.value), max(self._back(high), self.value)

    def pvalue(self, *, either_side: bool = False) -> float:
        """Test against 0: below 0.05 when the 95% interval is above it, or excludes it."""
        is_tested = either_side or self.value > 0
        return self._stretched(upper=self.value < 0).pvalue() if is_tested else 1.0

    def cross_fitted(self, noise: float = 1.0) -> Score:
        """Allow for folds that train on each other."""
        return replace(self, inflation=_CROSS_FITTED)

    def _stretched(self, *, upper: bool) -> Mean:
        """Return the estimate on the scale without ends, with the variance of one of its bounds."""
        value, slope = self._forth()
        influence = self.influence * slope
        # No sample is worth more than its rows, however well they happen to agree.
        own = float(influence @ influence)
        variance = max(own, self.prior) * self.inflation + self.other_variance * slope**2
        variance += upper * self.few_groups / self.n_units**2
        # What folds add has no skew and no heavy tails.
        return Mean(value, influence, self.df, max(variance - own, 0))

    def _forth(self) -> tuple[float, float]:
        """Return the value on the scale without ends, which keeps 0, and the slope there."""
        raise NotImplementedError

    def _back(self, stretched: float) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class RSquared(NumberScore):
    """One less the squared error over the target's variance. Its scale is log(SST / SSE)."""

    limits: ClassVar[tuple[float, float]] = (-math.inf, 1.0)
    #: A few groups whose values lie close together give a low R², and no sign that they do.
    few_groups: ClassVar[float] = 6.0

    def _forth(self) -> tuple[float, float]:
        unexplained = max(1 - self.value, _NEARLY_PERFECT)
        return -math.log(unexplained), 1 / unexplained

    def _back(self, stretched: float) -> float:
        # Below both 0 and the estimate, the scale goes on straight. An exponential would take a
        # small sample's bound to -1,000, and cover no more often.
        bend = min(self._forth()[0], 0)
        return -math.expm1(-max(stretched, bend)) + math.exp(-bend) * min(stretched - bend, 0)


@dataclass(frozen=True)
class Correlation(NumberScore):
    """A correlation. Its scale is Fisher's."""

    limits: ClassVar[tuple[float, float]] = (-1.0, 1.0)

    def cross_fitted(self, noise: float = 1.0) -> Score:
        """Allow for folds that train on each other."""
        return replace(self, inflation=_CROSS_FITTED_RANKS)

    def _forth(self) -> tuple[float, float]:
        value = self.value * (1 - _NEARLY_PERFECT)
        return math.atanh(value), 1 / (1 - value**2)

    def _back(self, stretched: float) -> float:
        return math.tanh(stretched)


class NumberDifference(Difference):
    """First minus second, by a paired t interval that allows for skew."""

    def __init__(self, first: Score, second: Score, *, fitted: bool = True) -> None:
        terms = (first.influence - second.influence) * math.sqrt(_CROSS_FITTED if fitted else 1)
        self._mean = Mean(first.value - second.value, terms, min(first.df, second.df))
        self.value, self.error = self._mean.value, self._mean.error

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Return the lower and the upper bound."""
        low, high = self._mean.estimate(confidence_level).interval
        return float(low), float(high)

    def pvalue(self) -> float:
        """Test "the difference is 0"."""
        return self._mean.pvalue()


class NumberScorer(Scorer):
    """Scores predictions of numbers."""

    metrics = tested = ("r2", "spearman")
    # On another topic, a rare training sample gives an R² of -100, and so decides its mean.
    only_as_fitted = ("r2",)
    has_threshold = False

    def __init__(self, y: np.ndarray, units: Units) -> None:
        self.y, self.units, self.weights = y, units, np.full(len(y), 1 / len(y))
        self._centred, self._df = y - y.mean(), units.degrees_of_freedom(self.weights)

    def __call__(self, scores: np.ndarray, splits: Splits | None = None) -> dict[str, Score]:
        """Score one probe's (row,) predictions, or with ``splits`` their (split, row) ones."""
        if splits is not None:
            return self._out_of_fold(scores, splits)
        return {"r2": self._r_squared(scores), "spearman": self._spearman(scores)}

    def many(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the (metric, draw) values of (draw, row) targets and predictions."""
        values = np.empty((2, len(labels)))
        for some in morsels(*labels.shape):
            own, predicted = labels[some], scores[some]
            variance = own.var(axis=1, dtype=float)
            errors = np.mean((own - predicted) ** 2, axis=1, dtype=float)
            values[0, some] = 1 - errors / np.where(variance > 0, variance, np.inf)
            values[1, some] = _correlations(_ranks(own), _ranks(predicted))
        return values

    def contrasted(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's part in the covariance of (..., row) predictions with the target."""
        centred = scores - scores.mean(axis=-1, keepdims=True)
        return np.asarray(centred * self._centred / len(self.y))

    def gap(self, scores: np.ndarray) -> Gap:
        """Return the covariance of the predictions with the target."""
        parts = self.contrasted(scores)
        terms = parts - parts.mean()
        influence = self.units.influence(terms, self.weights)
        return Gap(float(parts.sum()), math.sqrt(influence @ influence), self._df, terms)

    def _r_squared(self, scores: np.ndarray) -> Score:
        """Leave out each unit in turn, on the scale of log(SST / SSE)."""
        y = self._centred
        parts = np.column_stack([(self.y - scores) ** 2, y**2, y, np.ones(len(y))])
        whole = parts.sum(axis=0)
        errors, squares, total, size = np.vstack([whole, whole - self.units.sums(parts)]).T
        spread = np.maximum(squares - total**2 / np.maximum(size, 1), _NEARLY_PERFECT * whole[1])
        unexplained = np.maximum(errors / spread, _NEARLY_PERFECT)
        logs = np.log(unexplained[1:])
        terms = (logs - logs.mean()) * math.sqrt(1 - 1 / len(logs)) * unexplained[0]
        return self._score(RSquared, 1 - errors[0] / spread[0], terms, 0.0)

    def _spearman(self, scores: np.ndarray) -> Score:
        """Use the influence function, in which a row also moves the ranks of the others."""
        a, b = _ranks(scores), _ranks(self.y)
        value, terms = float(_correlations(a, b)), np.zeros(len(a))
        if a.any():
            both = a * b + _above(scores, b) + _above(self.y, a)
            first, second = a**2 + 2 * _above(scores, a), b**2 + 2 * _above(self.y, b)
            terms = both / (a.std() * b.std()) - value * (first / a.var() + second / b.var()) / 2
        influence = self.units.influence((terms - terms.mean()) * self.weights, self.weights)
        return self._score(Correlation, value, influence, 1 / max(len(a) - 3, 1))

    def _score(
        self, kind: type[NumberScore], value: float, influence: np.ndarray, least: float
    ) -> Score:
        share = self.units.typical_size() / len(self.y)
        return kind(float(value), influence, share, least, self._df, 1 / share, value, chance=0.0)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks along the last axis, from -1/2 to 1/2; ties share theirs."""
    size = values.shape[-1]
    return np.asarray((stats.rankdata(values, axis=-1) - (size + 1) / 2) / size)


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate centred values along the last axis; a constant has 0."""
    lengths = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return np.asarray(np.clip(np.vecdot(first, second) / np.where(lengths > 0, lengths, 1), -1, 1))


def _above(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each row the sum of the values with a larger key, ties by half, over the count."""
    codes = np.unique(keys, return_inverse=True)[1]
    sums = np.bincount(codes, values)
    return np.asarray((sums.sum() - np.cumsum(sums) + sums / 2)[codes] / len(keys))
