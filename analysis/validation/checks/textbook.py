"""The two rivals of the audit.

The textbook takes rows as independent, with normal intervals and percentile bootstraps. The cluster
t respects the groups, and does nothing else.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from ...kernels.inference.scores import Score, many_aurocs, t_quantile
from ...kernels.inference.units import Units
from ...kernels.learners.base import class_weights
from ..tally import ALPHA, LEVEL

Z = float(special.ndtri((1 + LEVEL) / 2))
_RESAMPLES = 200


def score_errors(y: np.ndarray, scores: np.ndarray) -> dict[str, tuple[float, float]]:
    """Return each metric with its binomial standard error, or Hanley and McNeil's for the AUROC."""
    right, sizes = (scores > 0) == y, np.bincount(y)
    recalls = np.bincount(y, right) / sizes
    area = float(many_aurocs(y[None], scores[None])[0])
    ties = (sizes[1] - 1) * (1 - area) / (2 - area) + (sizes[0] - 1) * area / (1 + area)
    return {
        "accuracy": (right.mean(), right.std() / np.sqrt(len(y))),
        "balanced_accuracy": (recalls.mean(), np.sqrt((recalls * (1 - recalls) / sizes).sum()) / 2),
        "auroc": (area, np.sqrt(area * (1 - area) * (1 + ties) / sizes.prod())),
    }


def normal_interval(value: float, error: float) -> tuple[float, float]:
    """Return the estimate plus and minus 1.96 standard errors."""
    return value - Z * error, value + Z * error


def rank_test(y: np.ndarray, scores: np.ndarray) -> float:
    """Return the one-sided p-value of the Mann-Whitney test on out-of-fold scores."""
    error = np.sqrt((len(y) + 1) / (12 * np.bincount(y).prod()))
    return float(special.ndtr((0.5 - many_aurocs(y[None], scores[None])[0]) / error))


def accuracy_difference(
    y: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[float, float]:
    """Return the paired interval of a difference in accuracy, row by row."""
    gaps = ((first > 0) == y).astype(float) - ((second > 0) == y)
    return normal_interval(gaps.mean(), gaps.std() / np.sqrt(len(y)))


def row_weights(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the weights of the sample itself, and then of row resamples."""
    counts = rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), _RESAMPLES)
    return np.vstack([np.ones(n_rows), counts]).astype(np.float32)


def mean_differences(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mass-mean direction per row of weights; NaN where a class is absent."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.subtract(*class_weights(y, weights)) @ x.astype(np.float32))


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine between matching vectors."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray(np.clip((first * second).sum(axis=-1) / lengths, -1, 1))


def degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angle between matching vectors."""
    return np.asarray(np.degrees(np.arccos(cosines(first, second))))


def percentile_interval(values: np.ndarray) -> np.ndarray:
    """Return percentile bounds from the resamples that follow the sample's own value."""
    usable = values[1:][np.isfinite(values[1:]).reshape(len(values) - 1, -1).all(axis=1)]
    return np.quantile(usable, [ALPHA / 2, 1 - ALPHA / 2], axis=0)


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Return the normal interval of a mean, with rows taken as independent."""
    return normal_interval(values.mean(), values.std() / np.sqrt(len(values)))


def cluster_t(value: float, influence: np.ndarray) -> tuple[float, float]:
    """Return the t interval from each group's jackknife term."""
    size = len(influence)
    margin = t_quantile(LEVEL, size - 1) * np.sqrt((1 - 1 / size) * influence @ influence)
    return value - margin, value + margin


def cluster_mean(values: np.ndarray, units: Units) -> tuple[float, float]:
    """Return the cluster t interval of a mean."""
    even = np.full(len(values), 1 / len(values))
    return cluster_t(values.mean(), units.influence((values - values.mean()) * even, even))


def cluster_test(score: Score) -> float:
    """Return the one-sided p-value of the cluster t test against chance."""
    size = len(score.influence)
    error = max(score.error * np.sqrt(1 - 1 / size), 1e-300)
    return float(special.stdtr(size - 1, (score.chance - score.value) / error))
