"""Contrast-consistent search (Burns et al., 2022): a probe from pairs; labels give its sign."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..inference.resampling import Splits
from ..linalg.covariance import principal_axes
from .base import Fits, WholeLearner, class_weights, linear_fits

_PENALTY = 1e-4
#: A constant probability of 0.4 reaches a loss of 0.2, so a fit this bad has found nothing.
_COLLAPSED_LOSS = 0.19
#: Projecting out a direction at this cosine takes a quarter of a difference's squared length.
_MOST_OVERLAP = 0.5


@dataclass(frozen=True)
class _Solution:
    direction: np.ndarray
    intercept: float
    loss: float
    agreement: float


class CCS(WholeLearner):
    """Seeks probabilities that add up to 1 over each pair and are far from one half.

    Parameters
    ----------
    pairs
        (pair, 2) row numbers of statements of which exactly one is true.
    sided
        Whether the two columns are kinds of statement, such as plain and negated. Telling those
        apart would satisfy the loss, so the difference of their means is projected out.
    """

    def __init__(
        self,
        x: np.ndarray,
        splits: Splits,
        pairs: np.ndarray,
        *,
        sided: bool,
        n_restarts: int,
        seed: int,
    ) -> None:
        super().__init__(x, splits)
        self._pairs, self._sided = pairs, sided
        self._axes = principal_axes(x - self.origin)[0]
        self._z = (x - self.origin) @ self._axes
        # Drawn in the features' own basis, which unlike the axes depends on no row.
        self._starts = np.random.default_rng(seed).standard_normal((n_restarts, x.shape[1]))
        self._solutions: dict[bytes, _Solution] = {}

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Keep each mask's restart of lowest loss, signed by its training labels."""
        for mask in masks:
            if mask.tobytes() not in self._solutions:
                self._solutions[mask.tobytes()] = self._search(mask, self._starts, restart=True)
        solutions = [self._solutions[mask.tobytes()] for mask in masks]
        directions = np.array([one.direction for one in solutions])
        signs = self._signs(y, masks, directions)
        losses = np.array([one.loss for one in solutions])
        return linear_fits(
            directions * signs[:, None],
            np.array([one.intercept for one in solutions]) * signs,
            loss=losses,
            restart_agreement=np.array([one.agreement for one in solutions]),
            collapsed=losses > _COLLAPSED_LOSS,
            sides_overlap=np.array([self._overlap(y, mask) > _MOST_OVERLAP for mask in masks]),
        )

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Search again on each resample, from the full fit."""
        start = np.asarray(full.directions)[:1]
        directions = np.array(
            [self._search(row, start, restart=False).direction for row in weights]
        )
        return np.asarray(directions * self._signs(y, weights, directions)[:, None])

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Search again from the fitted probe, and scale each by the labels' slope on its scores.

        The search ignores the labels, so without that scale random labels would teach as much.
        """
        start = np.asarray(fitted.directions)[[number]]
        solutions = [self._search(mask, start, restart=False, sides_of=masks[0]) for mask in masks]
        directions = np.array([one.direction for one in solutions])
        variances = np.var(directions @ self.x.T, axis=1, where=masks)
        gaps = self._gaps(y, masks, directions) / np.where(variances > 0, variances, 1)
        return linear_fits(directions * gaps[:, None], gaps * [one.intercept for one in solutions])

    def _overlap(self, y: np.ndarray, mask: np.ndarray) -> float:
        """Return the absolute cosine between what is projected out and what parts the classes."""
        pairs = self._pairs[mask[self._pairs].all(axis=1)]
        if not (self._sided and len(pairs)):
            return 0.0
        steps = self._z[pairs[:, 0]] - self._z[pairs[:, 1]]
        sides = steps.mean(axis=0)
        classes = y[pairs[:, 0]] @ (steps - sides)
        return float(abs(sides @ classes) / (np.linalg.norm(sides) * np.linalg.norm(classes) or 1))

    def _signs(self, y: np.ndarray, weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.where(self._gaps(y, weights, directions) < 0, -1.0, 1.0)

    def _gaps(self, y: np.ndarray, weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
        ones, zeros = class_weights(y, weights)
        return np.asarray(np.einsum("ij,ij->i", ones - zeros, directions @ self.x.T))

    def _search(
        self,
        row_weights: np.ndarray,
        starts: np.ndarray,
        *,
        restart: bool,
        sides_of: np.ndarray | None = None,
    ) -> _Solution:
        """Search on weighted rows; the sides' difference is theirs, or that of the mask given."""
        weights = row_weights[self._pairs].min(axis=1).astype(float)
        sides = self._z[self._pairs[weights > 0].T]
        if not sides.size:
            return _Solution(np.zeros(self.x.shape[1]), 0.0, np.inf, np.nan)
        weights = weights[weights > 0] / weights.sum()
        means = weights @ sides
        if sides_of is not None:
            apart = self._z[self._pairs[sides_of[self._pairs].all(axis=1)].T].mean(axis=1)
        gap = np.subtract(*(means if sides_of is None else apart)) * self._sided
        gap /= np.linalg.norm(gap) or 1.0
        sides = sides - means.mean(axis=0)
        sides -= (sides @ gap)[..., None] * gap
        scale = float(np.sqrt((weights @ sides**2).sum() / 2)) or 1.0
        flat = (sides / scale).reshape(-1, sides.shape[2])
        points = starts @ self._axes * (1 if restart else scale)
        if restart:
            # Within the span of the training rows, so that nothing else leaves a trace.
            points = (points @ flat.T) @ flat
            points /= np.maximum((points @ flat.T).std(axis=1, keepdims=True), 1e-300)
        runs = [
            minimize(_loss, np.append(point, 0), (flat, weights), "L-BFGS-B", jac=True, tol=1e-7)
            for point in points
        ]
        best = min(runs, key=lambda run: run.fun)
        votes = np.array([flat @ run.x[:-1] + run.x[-1] > 0 for run in runs])
        same = (votes == (flat @ best.x[:-1] + best.x[-1] > 0)).mean(axis=1)
        inner = (best.x[:-1] - (best.x[:-1] @ gap) * gap) / scale
        direction = self._axes @ inner
        intercept = best.x[-1] - inner @ means.mean(axis=0) - direction @ self.origin
        return _Solution(direction, float(intercept), best.fun, float(np.abs(2 * same - 1).mean()))


def _loss(point: np.ndarray, flat: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    direction = point[:-1]
    p = expit(flat @ direction + point[-1]).reshape(2, -1)
    inconsistency, doubt = p.sum(axis=0) - 1, p.min(axis=0)
    value = weights @ (inconsistency**2 + doubt**2) + _PENALTY * direction @ direction / 2
    lesser = np.arange(2)[:, None] == p.argmin(axis=0)
    slopes = (2 * weights * (inconsistency + lesser * doubt) * p * (1 - p)).ravel()
    return float(value), np.append(slopes @ flat + _PENALTY * direction, slopes.sum())
