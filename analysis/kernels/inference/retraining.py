"""Scores that allow for another training sample, and the test that what was learned carries over.

A probe is refitted without each block of its training groups. How its scores on the test rows then
move is a jackknife estimate of how they would move with a new training sample.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .estimate import Estimate
from .resampling import can_fit, jackknife
from .scores import CHANCE, Score, Scorer, joint_df, t_quantile
from .units import Units

_BLOCKS, _DRAWS = 20, 32
#: Steps along one axis, in standard errors.
_STEPS = np.arange(-6, 6.5, 0.5)


@dataclass(frozen=True)
class TrainingBlocks:
    """The jackknife of a training set, drawn before any layer is read."""

    #: (block, row) masks that each lack one block of the training groups, in all their rows.
    kept: np.ndarray
    #: (draw, block) mixtures of the blocks' effects, with exactly the mean and covariance of
    #: independent standard normal ones.
    mixtures: np.ndarray

    @classmethod
    def draw(
        cls, units: Units, train: np.ndarray, strata: np.ndarray, rng: np.random.Generator
    ) -> TrainingBlocks:
        """Deal the units of the ``train`` rows into blocks that are alike in ``strata``."""
        own = units.subset(train)
        lost_rows = ~jackknife(own, strata[train], rng, _BLOCKS)
        # A crossed row is lost with any of its units; a unit is lost if all its rows are.
        lost_units = own.sums(~lost_rows.T).T == 0
        kept = np.ones((len(lost_rows), units.n_units), dtype=bool)
        kept[:, np.unique(units.codes[train])] = ~lost_units
        half = np.linalg.qr(rng.standard_normal((_DRAWS, len(kept))))[0] * math.sqrt(_DRAWS)
        return cls(units.row_weights(kept) > 0, np.vstack([half, -half]))


@dataclass(frozen=True)
class Retrained:
    """A probe's scores on a test set, as fitted and as expected over training samples."""

    fitted: dict[str, Score]
    #: For a metric that is `Scorer.only_as_fitted`, this is the fitted score's own interval.
    expected: dict[str, Estimate]
    #: The test classes' mean scores apart, in standard deviations of the scores within a class.
    gap: Estimate
    #: Two-sided, for "nothing that is learned parts the classes". It is the test of the gap, or 1
    #: if the AUROC does not side with the gap.
    pvalue: float
    #: The sign of the gap.
    side: float

    def pvalue_of(self, metric: str) -> float:
        """Return the same test, or 1 if a metric is on the other side of chance than the gap."""
        score = self.fitted[metric]
        return self.pvalue if self.side * (score.value - score.chance) > 0 else 1.0

    @property
    def pvalue_above(self) -> float:
        """The same test, where only a probe that points the right way counts."""
        return self.pvalue if self.fitted["auroc"].value > CHANCE else 1.0


def retrained(
    fitted: dict[str, Score],
    replicates: np.ndarray,
    blocks: TrainingBlocks,
    rows: np.ndarray,
    scorer: Scorer,
    confidence_level: float,
    rivals: np.ndarray | None = None,
) -> Retrained:
    """Widen the ``fitted`` probe's scores on the test ``rows`` by the variation of its training.

    ``replicates`` are (1 + block, row) predictions: the probe's, and then the jackknife's.
    ``rivals`` are the (probe, row) predictions under settings that another sample might choose.

    Each metric is evaluated on mixtures of the blocks' effects, which are as large as the errors
    of a new sample; the jackknife's own small steps overstate the variance of a count. That is
    not enough where a metric saturates: if one component parts the test classes, nearly every
    direction scores close to 0 or 1. So the interval also reaches the scores that are expected
    when the gap between the classes, or their midpoint's distance from the threshold, lies at
    either end of its own interval. It reaches the rivals' scores in the same way.
    """
    scores, n_blocks = replicates[0], len(replicates) - 1
    effects = (replicates[1:] - replicates[1:].mean(axis=0)) * math.sqrt(1 - 1 / n_blocks)
    by_row = scorer.contrasted(effects)
    on_gap = by_row.sum(axis=1)
    axis = np.tensordot(on_gap, effects, 1) / (np.linalg.norm(on_gap) or 1)
    variances = _common_variance(scores + np.tensordot(blocks.mixtures, effects, 1), scorer)
    offset = np.full_like(scores, np.linalg.norm(np.tensordot(effects, scorer.weights, (1, 0))))
    ends = t_quantile(confidence_level, n_blocks - 1) * np.array([[-1], [1]])
    weights = special.softmax(-((_STEPS - ends) ** 2) / 2, axis=1)
    paths = [scorer.values(scores + np.multiply.outer(_STEPS, step)) for step in (axis, offset)]
    reached = [path @ weights.T for path in paths]
    if rivals is not None and len(rivals):
        reached.append(scorer.values(rivals))
    shifts = np.hstack(reached) - paths[0][:, _STEPS == 0]
    expected = {
        name: _widened(fitted[name], variance, n_blocks - 1, shift, confidence_level)
        for name, variance, shift in zip(scorer.metrics, variances, shifts, strict=True)
    }
    expected |= {name: fitted[name].estimate(confidence_level) for name in scorer.only_as_fitted}
    gap, lost = scorer.gap(scores), (~blocks.kept[:, rows]).astype(float)
    of_training = on_gap @ on_gap + _shared_variance(gap.terms, by_row, lost, scorer.weights)
    parts = (gap.error**2, gap.df), (of_training, n_blocks - 1)
    error, df = math.sqrt(gap.error**2 + of_training), joint_df(*parts)
    pvalue = 2 * special.stdtr(df, -abs(gap.value) / error) if error else float(not gap.value)
    margins = np.array([0, -1, 1]) * t_quantile(confidence_level, df) * error
    value, low, high = (gap.value + margins) / gap.scale
    # R² can be below 0 for predictions that go with the target, but on another scale.
    ranking = fitted[scorer.metrics[-1]]
    agree = gap.value * (ranking.value - ranking.chance) > 0
    tested = float(pvalue) if agree else 1.0
    return Retrained(fitted, expected, Estimate(value, low, high), tested, np.sign(gap.value))


def _common_variance(scores: np.ndarray, scorer: Scorer) -> np.ndarray:
    """Return how much each metric varies over (probe, row) predictions, beyond these rows' luck.

    That luck is in the test set's variance already. Two halves of the groups do not share it, so
    their covariance is free of it.
    """
    y, units = scorer.y, scorer.units
    by_class = np.argsort(units.sums(y) / units.sums(np.ones(len(y))), kind="stable")
    halves = units.row_weights(np.argsort(by_class) % 2 == np.arange(2)[:, None]) > 0
    if not can_fit(halves, y).all():
        return np.asarray(scorer.values(scores).var(axis=1))
    first, second = (
        scorer.many(np.broadcast_to(y[rows], (len(scores), rows.sum())), scores[:, rows])
        for rows in halves
    )
    return np.asarray(((first - first.mean(axis=1, keepdims=True)) * second).mean(axis=1).clip(0))


def _widened(
    score: Score, variance: float, df: float, shifts: np.ndarray, confidence_level: float
) -> Estimate:
    joint = min(score.df, joint_df((score.error**2, score.df), (variance, df)))
    estimate = replace(score, other_variance=variance, df=joint).estimate(confidence_level)
    down, up = np.abs(np.subtract(score.interval(confidence_level), score.value))
    low = min(estimate.low, score.value - math.hypot(down, min(shifts.min(), 0)))
    high = max(estimate.high, score.value + math.hypot(up, max(shifts.max(), 0)))
    return estimate._replace(low=max(low, score.limits[0]), high=min(high, score.limits[1]))


def _shared_variance(
    terms: np.ndarray, by_row: np.ndarray, lost: np.ndarray, weights: np.ndarray
) -> float:
    """Return what the gap's variance gains because the same groups train and test.

    The gap is a U-statistic over pairs of blocks. Its unbiased variance adds twice the covariance
    of a block's two roles, and takes off the pairs that are then counted twice. ``by_row`` is what
    each training block does to each test row's part in the gap. ``lost`` marks each block's own
    test rows, of which there are none if no test row is in a training group.
    """
    on_gap = by_row.sum(axis=1)
    pairs = by_row @ lost.T - np.outer(on_gap, lost @ weights)
    excess = 2 * on_gap @ (lost @ terms) - (pairs * (pairs + pairs.T)).sum()
    return max(float(excess), 0.0)
