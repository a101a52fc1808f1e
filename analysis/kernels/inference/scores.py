"""Accuracy, balanced accuracy and AUROC, with intervals that respect groups and folds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special, stats

from .estimate import Estimate
from .resampling import Splits, morsels
from .units import Units

METRICS = ("accuracy", "balanced_accuracy", "auroc")
#: What each of them is for a probe that knows nothing.
CHANCE = 0.5
#: The prior gives way to the errors that are seen: this many halve its weight.
_PRIOR_HALVES_AT = 8
#: See `Score.cross_fitted`. docs/methods.md measures all three constants.
_MOST_NOISE_BELOW_CHANCE = 3.0
#: In units of fewer rows than this, an AUROC leaves the units that fail unseen to its prior.
_LARGE_UNIT = 5


@dataclass(frozen=True)
class Score:
    """A mean of values from 0 to 1, with the means to bound it."""

    value: float
    #: One term per unit; for a fixed probe, the squares add up to the variance.
    influence: np.ndarray
    #: How far one unit can move the value.
    resolution: float
    #: The weight of the prior that a unit fails as a whole: what one row's error moves the value.
    prior: float
    df: float
    #: How many units of equal size the sample is worth.
    n_units: float
    #: The value in a unit that fails: one on which every prediction is reversed.
    reversed_value: float
    #: The variance as a multiple of the influence terms'. Cross-validation raises it.
    inflation: float = 1.0
    #: Variance from a source other than the units.
    other_variance: float = 0.0
    #: The value for a probe that knows nothing.
    chance: float = CHANCE

    limits: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    def error(self) -> float:
        """The group-robust standard error for a fixed probe."""
        return math.sqrt(self.influence @ self.influence)

    @property
    def variance(self) -> float:
        """The variance of the value, from all sources."""
        return self.inflation * self.error**2 + self.other_variance

    @property
    def effective_size(self) -> float:
        """The number of independent trials that would be as informative.

        A variance cannot be measured from a few errors, hence the prior. With no errors it
        decides alone, and each unit counts as one trial.
        """
        spread = self.value * (1 - self.value)
        prior = self.prior / (1 + spread / (_PRIOR_HALVES_AT * self.prior))
        return (spread + prior) / (self.variance + prior * self.resolution)

    def unseen_shift(self, alpha: float) -> float:
        """Return how far the value may move for failing units, of which the sample holds none.

        Their share is that at which a sample of this many units lacks them with chance ``alpha``.
        No variance shows them, and in a few large units they outweigh all that it does show.
        """
        return float(1 - alpha ** (1 / self.n_units)) * (self.reversed_value - self.value)

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Return Wilson's interval, which keeps its width at 0 and 1, with a t quantile.

        After one or two errors its bound away from chance is too short (Brown, Cai and DasGupta,
        2001), so that bound is at least Clopper and Pearson's. The interval also reaches the
        `unseen_shift`.
        """
        size, better = self.effective_size, max(self.value, 1 - self.value)
        inner, outer = wilson_reach(better, size, t_quantile(confidence_level, self.df))
        if better < 1:
            tail = (1 - confidence_level) / 2
            exact = 1 - special.betaincinv((1 - better) * size, better * size + 1, tail)
            outer = max(outer, float(exact) - better)
        down, up = (inner, outer) if self.value >= 0.5 else (outer, inner)
        unseen = self.unseen_shift(1 - confidence_level)
        return max(self.value - max(down, -unseen), 0.0), min(self.value + max(up, unseen), 1.0)

    def pvalue(self, *, either_side: bool = False) -> float:
        """Test against chance: below 0.05 when the 95% interval is above it, or excludes it."""
        lead = self.value - self.chance
        z = lead / math.sqrt(self.chance * (1 - self.chance)) * np.sqrt(self.effective_size)
        pvalue = 2 * float(special.stdtr(self.df, -abs(z) if either_side else -z))
        # At this level the `unseen_shift`, if there is one, reaches chance.
        share = (
            lead / (self.value - self.reversed_value) if self.reversed_value != self.value else 1
        )
        return min(1.0, max(pvalue, (1 - min(max(share, 0), 1)) ** self.n_units))

    def estimate(self, confidence_level: float) -> Estimate:
        """Return the value with its interval."""
        error = math.sqrt(self.variance)
        return Estimate(self.value, *self.interval(confidence_level), error=error)

    def tested(self, confidence_level: float) -> Estimate:
        """Return the value with its interval, and the two-sided test against chance."""
        return self.estimate(confidence_level)._replace(pvalue=self.pvalue(either_side=True))

    def cross_fitted(self, noise: float = 1.0) -> Score:
        """Allow for folds that train on each other, given their `training_noise`.

        Their covariance cannot exceed their variance, so the share is at most 1, which is also
        the default. Below chance the cap is higher: there the fits change sign from fold to fold,
        which gives the pooled score a long lower tail.
        """
        share = min(noise, 1.0 if self.value >= CHANCE else _MOST_NOISE_BELOW_CHANCE)
        return replace(self, inflation=1 + share * _threshold_sensitivity(self.value))


def wilson_reach(value: float, size: float, quantile: float) -> tuple[float, float]:
    """Return the distances from a proportion down and up to the ends of Wilson's interval."""
    pull = quantile**2 / size
    half = math.sqrt(pull * max(value * (1 - value), 0) + pull**2 / 4)
    shift = pull * (0.5 - value)
    return max(half - shift, 0) / (1 + pull), max(half + shift, 0) / (1 + pull)


class Gap(NamedTuple):
    """How far predictions go with the target, by a measure that is linear in them."""

    value: float
    error: float
    df: float
    #: What each row's own luck adds to the value.
    terms: np.ndarray
    #: The unit in which it is reported, if it has one.
    scale: float = np.nan


class Scorer:
    """Scores predictions of fixed labels; positive scores predict 1.

    Its subclasses score the other kinds of target.
    """

    metrics: ClassVar[tuple[str, ...]] = METRICS
    #: The metrics that are tested against chance. The first also chooses among layers.
    tested: ClassVar[tuple[str, ...]] = ("auroc",)
    #: The metrics whose mean over training samples cannot be bounded from one such sample.
    only_as_fitted: ClassVar[tuple[str, ...]] = ()
    #: A prediction's scale means nothing, and its sign names the class.
    has_threshold: ClassVar[bool] = True

    def __init__(self, y: np.ndarray, units: Units) -> None:
        self.y, self.units = y == 1, units
        #: Each row's share in the first of the `tested` metrics.
        self.weights = 0.5 / np.where(self.y, self.y.sum(), (~self.y).sum())

    def __call__(self, scores: np.ndarray, splits: Splits | None = None) -> dict[str, Score]:
        """Score one probe's (row,) predictions, or with ``splits`` their (split, row) ones."""
        if splits is not None:
            noise = training_noise(self.less_class_means(scores), splits.held_out)
            pooled = self(splits.out_of_fold(scores))
            return {name: score.cross_fitted(noise) for name, score in pooled.items()}
        correct, wins = ((scores > 0) == self.y).astype(float), self._placements(scores)
        balanced = (correct[self.y].mean() + correct[~self.y].mean()) / 2
        recalls, auroc = self.less_class_means(correct), wins[self.y].mean()
        # DeLong's components.
        ranking = weighted_score(self.units, auroc, 2 * (wins - auroc), self.weights)
        if self.units.typical_size() < _LARGE_UNIT:
            ranking = replace(ranking, reversed_value=ranking.value)
        return {
            "accuracy": proportion(correct, self.units),
            "balanced_accuracy": weighted_score(self.units, balanced, recalls, self.weights),
            "auroc": ranking,
        }

    def at_median(self, scores: np.ndarray) -> dict[str, Score]:
        """Score (row,) predictions that are cut at their own median, which varies by sample.

        A row above the median raises it, which turns the rows at the cut to 0. That gains or loses
        by their classes, as the nearest rows show them.
        """
        centred = scores - np.median(scores)
        named, above = self(centred), centred > 0
        off_middle = np.abs(stats.rankdata(scores) - (len(scores) + 1) / 2)
        near = off_middle <= np.quantile(off_middle, len(scores) ** (-1 / 3))
        for name, weights in (
            ("accuracy", np.full(len(scores), 1 / len(scores))),
            ("balanced_accuracy", self.weights),
        ):
            gain = np.where(self.y, -weights, weights)[near].mean()
            of_cut = self.units.influence(gain * (above - above.mean()), weights)
            named[name] = replace(named[name], influence=named[name].influence + of_cut)
        return named

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Return the (metric, probe) values alone, of many probes' (probe, row) predictions."""
        return self.many(np.broadcast_to(self.y, scores.shape[:2]), scores)

    def many(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the (metric, draw) values of (draw, row) labels and predictions."""
        return many_scores(labels, scores)

    def contrasted(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's part in the `gap` of (..., row) predictions."""
        return np.asarray(scores * np.where(self.y, 2, -2) * self.weights)

    def gap(self, scores: np.ndarray) -> Gap:
        """Return how far apart the classes' mean scores are."""
        residuals = self.less_class_means(scores)
        terms, sides = self.contrasted(residuals), (self.y, ~self.y)
        influence = sum(self.units.influence(terms * rows, rows * 1.0) for rows in sides)
        df = min(self.units.degrees_of_freedom(rows * 1.0) for rows in sides)
        value = scores[self.y].mean() - scores[~self.y].mean()
        return Gap(value, float(np.linalg.norm(influence)), df, terms, residuals.std() or np.nan)

    def _out_of_fold(self, scores: np.ndarray, splits: Splits) -> dict[str, Score]:
        """Pool the splits' predictions. A single split trains on no row that is scored."""
        pooled = self(splits.out_of_fold(scores))
        if len(scores) == 1:
            return pooled
        return {name: score.cross_fitted() for name, score in pooled.items()}

    def _placements(self, scores: np.ndarray) -> np.ndarray:
        """Return, for each row, the share of the other class that it is rightly ordered with."""
        wins = np.empty(len(scores))
        for rows, sign in ((self.y, 1), (~self.y, -1)):
            others, own = np.sort(sign * scores[~rows]), sign * scores[rows]
            below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
            wins[rows] = below / (2 * len(others))
        return wins

    def less_class_means(self, values: np.ndarray) -> np.ndarray:
        """Subtract from (..., row) values the mean of each row's class."""
        means = [values[..., rows].mean(axis=-1, keepdims=True) for rows in (self.y, ~self.y)]
        return np.asarray(values - np.where(self.y, *means))


def proportion(happened: np.ndarray, units: Units) -> Score:
    """Return the share of rows in which something happened, or the mean of values from 0 to 1."""
    value, size = happened.mean(), len(happened)
    return weighted_score(units, value, happened - value, np.full(size, 1 / size))


def weighted_score(units: Units, value: float, residuals: np.ndarray, weights: np.ndarray) -> Score:
    """Return a weighted mean of values from 0 to 1, given what each row deviates by."""
    one_row = float(weights @ weights)
    resolution = one_row * units.typical_size()
    return Score(
        value=float(value),
        influence=units.influence(residuals * weights, weights),
        resolution=resolution,
        prior=one_row,
        df=units.degrees_of_freedom(weights),
        n_units=1 / resolution,
        reversed_value=1 - float(value),
    )


def training_noise(centred_scores: np.ndarray, held_out: np.ndarray) -> float:
    """Estimate the share of the scores' variance that is owed to the choice of training rows.

    Fold a is scored by a fit to fold b, and b by a fit to a. That correlates their errors, and
    raises the variance of the pooled score by a factor of up to 1 + this share: 2 on pure noise.
    The share is a jackknife estimate, from how much the (split, row) scores of the fits disagree.
    """
    spread = np.sqrt((centred_scores**2).mean(axis=1, keepdims=True))
    standard = centred_scores / np.where(spread > 0, spread, 1)
    return float(standard.var(axis=0).mean() / held_out.mean())


def _threshold_sensitivity(value: float) -> float:
    """Scale `training_noise`: 1 at chance, and less where few scores lie near the threshold.

    A small change to a normal score moves a rate p by the density at its quantile. This is that
    density squared, over the variance p (1 - p), and relative to the same at chance.
    """
    p = min(max(value, 1e-6), 1 - 1e-6)
    return float(np.exp(-(special.ndtri(p) ** 2)) / (4 * p * (1 - p)))


def many_scores(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the (metric, draw) values of (draw, row) labels and scores."""
    parts = [_metrics(labels[some], scores[some]) for some in morsels(*labels.shape)]
    return np.concatenate(parts, axis=1)


def _metrics(labels: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    size, said, true = labels.shape[1], scores > 0, labels == 1
    ones, positives, hits = (
        np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=int)
        for flags in (true, said, true & said)
    )
    rejected = size - ones - (positives - hits)
    balanced = (hits / ones + rejected / (size - ones)) / 2
    return [(hits + rejected) / size, balanced, many_aurocs(labels, scores)]


def many_aurocs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the AUROC of each row of (draw, row) labels and scores, counting ties as half."""
    bits = (scores.astype(np.float32, copy=False) + np.float32(0)).view(np.int32)
    # Integers that sort as the floats do, with a spare last bit to carry the label along, and the
    # draw in the first bits, so that the sorted rows also make one sorted sequence.
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64, order="C")
    keys += np.arange(len(keys))[:, None] << 32
    keys <<= 1
    keys |= labels
    keys.sort(axis=1)
    flat, size = keys.ravel(), labels.shape[1]
    # Where a score has both labels, its last 0 stands just before its first 1.
    first = np.flatnonzero(flat[1:] ^ flat[:-1] == 1) + 1
    starts, ends = (np.searchsorted(flat, flat[first] + step) for step in (-1, 1))
    ties = np.bincount(first // size, (first - starts) * (ends - first), minlength=len(keys))
    keys &= 1
    ones = keys.sum(axis=1)
    wins = keys @ np.arange(size) - ties / 2 - ones * (ones - 1) / 2
    return np.asarray(wins / (ones * (size - ones)))


def t_quantile(confidence_level: float, df: float) -> float:
    """Return the multiple of a standard error that gives a two-sided interval."""
    return float(special.stdtrit(df, (1 + confidence_level) / 2))


def joint_df(*parts: tuple[float, float]) -> float:
    """Return Satterthwaite's degrees of freedom for a sum of (variance, df) parts."""
    spread = sum(variance**2 / df for variance, df in parts)
    total = sum(variance for variance, _ in parts)
    return max(total**2 / spread, 1.0) if spread else min(df for _, df in parts)
