"""What a probing method must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..inference.resampling import Splits
from ..linalg.out_of_core import Matrix, per_feature


@dataclass(frozen=True)
class Fits:
    """Probes fitted to several sets of rows. Only linear ones have directions."""

    #: From (row, feature) activations to (fit, row) scores: of two classes, positive predicts 1.
    #: More classes have a score, a direction and an intercept each, on the axis after these.
    score: Callable[[Matrix], np.ndarray]
    directions: np.ndarray | None = None
    intercepts: np.ndarray | None = None
    #: One value per fit of whatever the method chose or noticed.
    details: dict[str, np.ndarray] = field(default_factory=dict)


def linear_fits(directions: np.ndarray, intercepts: np.ndarray, **details: np.ndarray) -> Fits:
    """Return probes that score ``x @ direction + intercept``."""

    def score(x: Matrix) -> np.ndarray:
        flat = x @ directions.reshape(-1, directions.shape[-1]).T
        return np.ascontiguousarray(
            (flat.reshape(-1, *intercepts.shape) + intercepts).swapaxes(0, 1)
        )

    return Fits(score, directions, intercepts, details)


def joined(parts: Sequence[Fits]) -> Fits:
    """Return the probes of several fits as one set, so that linear ones score in one pass."""
    if any(part.directions is None for part in parts):
        return Fits(lambda x: np.concatenate([part.score(x) for part in parts]))
    directions = np.concatenate([np.asarray(part.directions) for part in parts])
    return linear_fits(directions, np.concatenate([np.asarray(part.intercepts) for part in parts]))


def class_weights(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (draw, row) weights into those that average class 1, and class 0."""
    ones, zeros = weights * (y == 1), weights * (y == 0)
    return ones / ones.sum(axis=1, keepdims=True), zeros / zeros.sum(axis=1, keepdims=True)


class Learner(ABC):
    """A method bound to one layer's (row, feature) activations and to the sample's splits."""

    def __init__(self, x: Matrix, splits: Splits) -> None:
        self.x, self.splits = x, splits

    @cached_property
    def origin(self) -> np.ndarray:
        """The mean of all rows."""
        return per_feature(self.x, lambda strip: strip.mean(axis=0))

    @abstractmethod
    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per (fit, row) mask, using nothing from rows outside it."""

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Return directions for (draw, row) weights, with the settings of ``full``'s first fit.

        This is asked only of probes for two classes.
        """
        raise NotImplementedError

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Fit a jackknife: ``masks[0]`` gave probe ``number`` of ``fitted``; the rest lack rows.

        A method that chooses settings keeps those of that probe. Its scores may be on another
        scale than `fit` gives, if that scale shrinks when the labels teach less.
        """
        return self.fit(y, masks)

    def rivals(self, y: np.ndarray, mask: np.ndarray) -> list[Fits]:
        """Fit a mask that `fit` has seen, under settings that another sample might have chosen."""
        return []

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit one probe to the rows of a mask for each row of (draw, row) labels."""
        return joined([self.fit(y, mask[None]) for y in labels])

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Return out-of-fold scores for each row of (draw, row) labels."""
        return np.stack(
            [self.splits.out_of_fold(self.fit(y, self.splits.train).score(self.x)) for y in labels]
        )


class WholeLearner(Learner):
    """A method that needs the whole layer in memory."""

    x: np.ndarray
