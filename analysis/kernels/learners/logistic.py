"""Logistic regression with balanced classes and a ridge penalty chosen on training rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import expit

from ..inference.resampling import Splits
from ..linalg.covariance import principal_axes
from .base import Fits, WholeLearner, class_weights, linear_fits
from .newton import softplus, solve_logistic
from .penalties import FIXED_PENALTY, near_best, untuned_penalty

#: Penalties as multiples of the training rows' total variance, which frees them of units.
PENALTIES = 10.0 ** -np.arange(8)
_CLEARLY_WORSE = 0.05
_NEGLIGIBLE = 0.02


class Logistic(WholeLearner):
    """Minimises the class-balanced mean log loss plus ``penalty * |direction|**2 / 2``.

    Fits are made on principal axes. That is only a change of basis, so it leaks nothing.
    """

    #: How many scores a probe gives each row.
    _n_outputs = 1

    def __init__(
        self,
        x: np.ndarray,
        splits: Splits,
        penalty: float | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(x, splits)
        self._penalty = penalty
        #: How much each row counts in `fit`, which is all that is asked of a probe on tokens.
        self._counts = 1 if weights is None else weights
        centred = x - self.origin
        self._scale = float(np.sqrt(np.vecdot(centred, centred).mean())) or 1.0
        centred /= self._scale
        self._axes = principal_axes(centred)[0]
        self._z = np.column_stack([centred @ self._axes, np.ones(len(x))])
        self._z32 = self._z.astype(np.float32)
        self._rotated: tuple[Fits, np.ndarray, np.ndarray, np.ndarray] | None = None
        #: By mask, the penalties next to the chosen one that tuning could not tell from it.
        self._rivals: dict[bytes, np.ndarray] = {}

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Choose each mask's penalty by cross-validation inside it, then fit."""
        if self._penalty is None:
            relative, start = self._tune(y, masks)
        else:
            relative = np.full(len(masks), self._penalty)
            start = np.zeros((len(masks), self._n_outputs * self._z.shape[1]))
        penalties = relative * self._variances(masks)
        weights, ridge = self._balanced(y, masks * self._counts), self._ridge(penalties)
        solution = self._solve(self._z, y, weights, ridge, start, tolerance=1e-9)
        return self._fits(solution, penalty=penalties * self._scale**2)

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Solve all resamples together, from the full fit and on the axes of its curvature."""
        if self._rotated is None or self._rotated[0] is not full:
            self._rotated = (full, *self._around(y, full))
        _, z, axes, start = self._rotated
        ridge = self._ridge(full.details["penalty"][:1] / self._scale**2)
        solution = solve_logistic(
            z,
            y,
            self._balanced(y, weights),
            ridge,
            start[None],
            tolerance=1e-4,
            negligible=_NEGLIGIBLE,
        )
        return np.asarray(solution[:, :-1] @ axes.T)

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Keep the fitted probe's penalty, and start from it."""
        direction, rows = np.asarray(fitted.directions)[number], masks[0]
        offset = np.asarray(fitted.intercepts)[number] + direction @ self.origin
        along = np.atleast_2d(direction @ self._axes * self._scale)
        start = np.column_stack([along, offset]).reshape(1, -1)
        ridge = self._ridge(fitted.details["penalty"][[number]] / self._scale**2)
        weights = self._balanced(y, masks)[:, rows]
        return self._fits(self._solve(self._z32[rows], y[rows], weights, ridge, start, 1e-5))

    def rivals(self, y: np.ndarray, mask: np.ndarray) -> list[Fits]:
        """Fit at the neighbouring penalties that did nearly as well as the chosen one."""
        relative = self._rivals.get(mask.tobytes(), PENALTIES[:0])
        if not len(relative):
            return []
        ridge = self._ridge(relative * self._variances(mask[None]))
        weights = self._balanced(y[mask], np.ones((len(ridge), mask.sum())))
        solution = self._solve(self._z32[mask], y[mask], weights, ridge, 0 * ridge, 1e-4)
        return [self._fits(solution)]

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit all labellings together."""
        return self._fits(self._solve_labels(labels, mask))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations at once."""
        scores = np.empty(labels.shape, dtype=np.float32)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            scores[:, test] = self._solve_labels(labels, train) @ self._z32[test].T
        return scores

    def _solve_labels(self, labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Solve with a fixed penalty: one tuned on the real labels would favour them."""
        y = labels[:, mask]
        ridge = self._ridge(np.repeat(self._untuned * self._variances(mask[None]), len(y)))
        weights, start = self._balanced(y, np.ones(y.shape, dtype=np.float32)), np.zeros_like(ridge)
        return self._solve(self._z32[mask], y, weights, ridge, start, tolerance=1e-4)

    def _solve(
        self,
        z: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        ridge: np.ndarray,
        start: np.ndarray,
        tolerance: float,
    ) -> np.ndarray:
        return solve_logistic(z, y, weights, ridge, start, tolerance)

    def _losses(self, y: np.ndarray, solution: np.ndarray) -> np.ndarray:
        """Return the (problem, row) log losses."""
        return softplus((1 - 2 * y) * (solution @ self._z32.T))

    def _balanced(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Scale (problem, row) weights so that the classes have equal shares of 1."""
        ones, zeros = class_weights(y, weights)
        return np.asarray((ones + zeros) / 2)

    @cached_property
    def _untuned(self) -> float:
        return self._penalty or untuned_penalty(self._z[:, :-1].var(axis=0))

    def _fits(self, solution: np.ndarray, **details: np.ndarray) -> Fits:
        directions = solution[:, :-1] @ self._axes.T / self._scale
        return linear_fits(directions, solution[:, -1] - directions @ self.origin, **details)

    def _tune(self, y: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Walk down the penalties, and return each mask's best with a point to start from."""
        inner = self.splits.inside(masks, y)
        chosen = np.full(len(masks), FIXED_PENALTY)
        starts = np.zeros((len(masks), self._n_outputs * self._z.shape[1]))
        best = np.full(len(masks), np.inf)
        owns = (inner.owner == np.arange(len(masks))[:, None]).astype(float)
        searching = owns.any(axis=1)
        weights, variances = (
            self._balanced(y, inner.train * self._counts),
            self._variances(inner.train),
        )
        tested = self._balanced(y, masks * self._counts)[inner.owner] * inner.test
        solution = np.zeros((len(inner.train), starts.shape[1]), dtype=np.float32)
        by_row = np.full((len(PENALTIES), *masks.shape), np.nan)
        for step, relative in enumerate(PENALTIES):
            live = np.unique(inner.fit[searching[inner.owner]])
            if not len(live):
                break
            ridge = self._ridge(relative * variances[live])
            solution[live] = self._solve(
                self._z32, y, weights[live], ridge, solution[live], tolerance=1e-3
            )
            losses = self._losses(y, solution)
            by_row[step, searching] = owns[searching] @ (tested * losses[inner.fit])
            loss = by_row[step].sum(axis=1)
            better = searching & (loss < best)
            chosen[better], best[better] = relative, loss[better]
            starts[better] = owns[better] @ solution[inner.fit] / owns[better].sum(axis=1)[:, None]
            searching &= loss < best + _CLEARLY_WORSE
        for number, mask in enumerate(masks):
            step = int(np.argmax(chosen[number] == PENALTIES))
            self._rivals[mask.tobytes()] = PENALTIES[near_best(by_row[:, number, mask], step)]
        return chosen, starts

    def _around(self, y: np.ndarray, full: Fits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a design whose columns are orthogonal under the full fit's curvature."""
        fitted = full.score(self.x)[0]
        curvature = self._balanced(y, np.ones((1, len(y))))[0] * expit(fitted) * expit(-fitted)
        centred = self._z[:, :-1] - curvature @ self._z[:, :-1] / curvature.sum()
        centred = centred.astype(np.float32)
        weighted = centred * np.sqrt(curvature / curvature.max()).astype(np.float32)[:, None]
        # Any rotation leaves the optimum as it is, so float32 will do.
        rotation = linalg.eigh(weighted.T @ weighted, driver="evd", overwrite_a=True)[1]
        axes = (self._axes / self._scale).astype(np.float32) @ rotation
        direction = np.asarray(full.directions)[0] * self._scale
        start = np.append(direction @ self._axes @ rotation, np.average(fitted, weights=curvature))
        return np.column_stack([centred @ rotation, np.ones(len(y), np.float32)]), axes, start

    def _variances(self, masks: np.ndarray) -> np.ndarray:
        shares = masks / masks.sum(axis=1, keepdims=True)
        variances = shares @ np.vecdot(self._z, self._z) - ((shares @ self._z) ** 2).sum(axis=1)
        return np.asarray(np.maximum(variances, 1e-12))

    def _ridge(self, penalties: np.ndarray) -> np.ndarray:
        penalised = np.append(np.ones(self._z.shape[1] - 1), 0)
        return np.outer(penalties, np.tile(penalised, self._n_outputs))
