"""Training of truth and polarity directions (Bürger, Hamprecht and Nadler, 2024)."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..inference.resampling import Splits
from .base import Fits, WholeLearner, class_weights, linear_fits
from .logistic import Logistic
from .newton import solve_logistic
from .penalties import FIXED_PENALTY

#: Only keeps the two-feature fit finite when the classes are separable.
_FINAL_PENALTY = 1e-4


class TTPD(WholeLearner):
    """Logistic regression on two projections: the general truth and the polarity direction.

    The general direction is the coefficient of truth when the activations are regressed on truth
    and truth times polarity, with one intercept per data set.
    """

    def __init__(
        self, x: np.ndarray, splits: Splits, negated: np.ndarray, datasets: np.ndarray
    ) -> None:
        super().__init__(x, splits)
        self._negated = negated
        self._intercepts = np.eye(datasets.max() + 1)[datasets]
        self._centred = x - self.origin
        self._polarities: dict[bytes, np.ndarray] = {}

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        polarities = np.array([self._polarity_of(mask) for mask in masks])
        return linear_fits(*self._combine(y, masks, polarities)[:2])

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Keep the polarity direction, and refit the rest on the scale of the general direction.

        The last step's own scale swings widely when the training classes are separable.
        """
        polarities = np.tile(self._polarity_of(masks[0]), (len(masks), 1))
        directions, intercepts, scales = self._combine(y, masks, polarities)
        scales = np.where(scales > 0, scales, 1)
        return linear_fits(directions / scales[:, None], intercepts / scales)

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Refit all three steps on each resample."""
        return self._combine(y, weights, self._polarity(weights))[0]

    @cached_property
    def _logistic(self) -> Logistic:
        return Logistic(self.x, self.splits, FIXED_PENALTY)

    def _polarity_of(self, mask: np.ndarray) -> np.ndarray:
        if mask.tobytes() not in self._polarities:
            self._polarities[mask.tobytes()] = self._polarity(mask[None])[0]
        return self._polarities[mask.tobytes()]

    def _polarity(self, weights: np.ndarray) -> np.ndarray:
        directions = np.zeros((len(weights), self.x.shape[1]))
        mixed = (weights * self._negated).any(axis=1) & (weights * (1 - self._negated)).any(axis=1)
        if mixed.any():
            directions[mixed] = self._logistic.fit(self._negated, weights[mixed]).directions
        return directions

    def _combine(
        self, y: np.ndarray, weights: np.ndarray, polarities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the directions, the intercepts, and the weights of the general directions."""
        truth = 2.0 * y - 1
        design = np.column_stack([truth, truth * (1 - 2 * self._negated), self._intercepts])
        weighted = weights[:, None] * design.T
        generals = (np.linalg.pinv(weighted @ design, hermitian=True)[:, :1] @ weighted)[:, 0]
        bases = np.stack([generals @ self._centred, polarities], axis=1)
        projections = (bases.reshape(-1, bases.shape[2]) @ self._centred.T).reshape(
            len(bases), 2, -1
        )
        shares = np.add(*class_weights(y, weights)) / 2
        ridge, start = np.array([[_FINAL_PENALTY, _FINAL_PENALTY, 0]]), np.zeros((1, 3))
        directions, (intercepts, scales) = np.empty_like(polarities), np.empty((2, len(bases)))
        for number, (plane, share) in enumerate(zip(projections, shares, strict=True)):
            means = plane @ share
            spreads = np.sqrt((plane - means[:, None]) ** 2 @ share)
            spreads[spreads == 0] = 1
            z = np.column_stack([(plane.T - means) / spreads, np.ones(len(y))])
            solution = solve_logistic(z, y, share[None], ridge, start, tolerance=1e-5)[0]
            slopes = solution[:2] / spreads
            directions[number], scales[number] = slopes @ bases[number], slopes[0]
            intercepts[number] = solution[2] - slopes @ means
        return directions, intercepts - directions @ self.origin, scales
