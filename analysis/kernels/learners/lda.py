"""Mass-mean corrected for the covariance: shrinkage linear discriminant analysis."""

from __future__ import annotations

import numpy as np

from ..inference.resampling import Splits
from ..linalg.covariance import Covariances, ShrunkCovariance
from .base import Fits, WholeLearner, class_weights, linear_fits
from .newton import conjugate_gradients


class ShrinkageLDA(WholeLearner):
    """The mass-mean direction times the inverse of the shrunk within-class covariance.

    That is parallel to the same product with the total covariance, which needs no labels. One
    factorisation per fold therefore serves every permutation.
    """

    def __init__(self, x: np.ndarray, splits: Splits, shrinkage: float | None = None) -> None:
        super().__init__(x, splits)
        self._covariance = Covariances(self.x, shrinkage)

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        parts = [self._solve(y[None], mask) for mask in masks]
        directions, intercepts = (np.concatenate(side) for side in zip(*parts, strict=True))
        shrinkage = np.array([self._covariance(mask).shrinkage for mask in masks])
        return linear_fits(directions, intercepts, shrinkage=shrinkage)

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Solve for all resampled covariances together, on the axes of the full one."""
        covariance = self._covariance(np.ones(len(y), dtype=bool))
        z = np.column_stack([(self.x - self.origin) @ covariance.axes, np.ones(len(y))])
        ones, zeros = class_weights(y, weights)
        # The unpenalised last column re-centres each resample.
        gaps = np.pad((ones - zeros) @ z[:, :-1], ((0, 0), (0, 1)))
        shares = weights / weights.sum(axis=1, keepdims=True)
        curvature = (1 - covariance.shrinkage) * shares
        ridge = np.append(np.full(z.shape[1] - 1, covariance.ridge), 0)[None]
        solved = conjugate_gradients(z, curvature, ridge, gaps, curvature @ z**2 + ridge, 1e-4)
        scale = _within_scale(solved, gaps, shares @ y, covariance)
        return np.asarray(scale * solved[:, :-1] @ covariance.axes.T)

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Take the lost rows out of one factorisation, by Woodbury's identity.

        The directions keep the scale of the total covariance, which no label moves.
        """
        mean = self.x[masks[0]].mean(axis=0)
        covariance, centred = self._covariance(masks[0]), self.x - mean
        ones, zeros = (side @ centred for side in class_weights(y, masks))
        directions = covariance.solve_without(centred, masks, (ones - zeros)[:, None])[:, 0]
        midpoints = (ones + zeros) / 2 + mean
        return linear_fits(directions, -np.vecdot(directions, midpoints))

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit all labellings with one factorisation."""
        return linear_fits(*self._solve(labels, mask))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations at once."""
        scores = np.empty(labels.shape)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            scores[:, test] = self.relabel(labels, train).score(self.x[test])
        return scores

    def _solve(self, labels: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariance = self._covariance(mask)
        ones, zeros = (side @ (self.x - self.origin) for side in class_weights(labels, mask[None]))
        solved = covariance.power(ones - zeros, -1)
        directions = solved * _within_scale(
            solved, ones - zeros, labels[:, mask].mean(axis=1), covariance
        )
        return directions, -np.einsum("ij,ij->i", directions, (ones + zeros) / 2 + self.origin)


def _within_scale(
    solved: np.ndarray, gaps: np.ndarray, prevalence: np.ndarray, covariance: ShrunkCovariance
) -> np.ndarray:
    """Return the Sherman-Morrison factor from the total to the within-class covariance."""
    between = (1 - covariance.shrinkage) * prevalence * (1 - prevalence)
    return np.asarray(1 / np.maximum(1 - between * np.einsum("ij,ij->i", solved, gaps), 1e-12))[
        :, None
    ]
