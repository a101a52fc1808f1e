"""What a probing method must provide, and mass-mean as the simplest one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .resampling import Splits


@dataclass(frozen=True)
class Fits:
    """Probes fitted to several sets of rows. Only linear ones have directions."""

    #: From (row, feature) activations to (fit, row) scores; positive predicts 1.
    score: Callable[[np.ndarray], np.ndarray]
    directions: np.ndarray | None = None
    intercepts: np.ndarray | None = None
    #: One value per fit of whatever the method chose or noticed.
    details: dict[str, np.ndarray] = field(default_factory=dict)


def linear_fits(directions: np.ndarray, intercepts: np.ndarray, **details: np.ndarray) -> Fits:
    """Return probes that score ``x @ direction + intercept``."""
    return Fits(lambda x: directions @ x.T + intercepts[:, None], directions, intercepts, details)


def class_weights(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (draw, row) weights into those that average class 1, and class 0."""
    ones, zeros = weights * (y == 1), weights * (y == 0)
    return ones / ones.sum(axis=1, keepdims=True), zeros / zeros.sum(axis=1, keepdims=True)


class Learner(ABC):
    """A method bound to one layer's (row, feature) activations and to the sample's splits."""

    def __init__(self, x: np.ndarray, splits: Splits) -> None:
        self.x, self.splits = x, splits
        self.origin = x.mean(axis=0)

    @cached_property
    def centred32(self) -> np.ndarray:
        """The activations for resampling: centred first, so that float32 loses nothing of note."""
        centred = np.empty(self.x.shape, dtype=np.float32)
        np.subtract(self.x, self.origin, out=centred)
        return centred

    @abstractmethod
    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per (fit, row) mask, using nothing from rows outside it."""

    @abstractmethod
    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Return directions for (draw, row) weights, with the settings of ``full``'s first fit."""

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Return out-of-fold scores for each row of (draw, row) labels."""
        return np.stack(
            [self.splits.out_of_fold(self.fit(y, self.splits.train).score(self.x)) for y in labels]
        )


class MassMean(Learner):
    """The difference of the class means, with the threshold midway between them."""

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        centred = self.x - self.origin
        ones, zeros = (side @ centred for side in class_weights(y, masks))
        directions = ones - zeros
        midpoints = (ones + zeros) / 2 + self.origin
        return linear_fits(directions, -np.einsum("ij,ij->i", directions, midpoints))

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Return all resampled directions as one matrix product."""
        ones, zeros = class_weights(y, weights)
        return np.asarray((ones - zeros) @ self.centred32)

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations at once: a training sum is the total less the test fold's."""
        x, ones = self.centred32, labels.astype(np.float32)
        folds = [np.flatnonzero(test) for test in self.splits.test]
        sums = [ones[:, rows] @ x[rows] for rows in folds]
        total, overall = np.sum(sums, axis=0), x.sum(axis=0)
        scores = np.empty(labels.shape, dtype=np.float32)
        for rows, fold_sum in zip(folds, sums, strict=True):
            n_ones = (ones.sum(axis=1) - ones[:, rows].sum(axis=1))[:, None]
            sum_ones = total - fold_sum
            mean_ones = sum_ones / n_ones
            mean_zeros = (overall - x[rows].sum(axis=0) - sum_ones) / (len(x) - len(rows) - n_ones)
            directions = mean_ones - mean_zeros
            offsets = np.einsum("ij,ij->i", directions, mean_ones + mean_zeros) / 2
            scores[:, rows] = directions @ x[rows].T - offsets[:, None]
        return scores
