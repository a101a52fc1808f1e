"""Ridge regression, with a penalty that is chosen on training rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..inference.resampling import Splits
from ..linalg.covariance import ShrunkCovariance, principal_axes
from .base import Fits, WholeLearner, linear_fits
from .penalties import near_best, untuned_penalty

#: Penalties as multiples of the training rows' total variance, which frees them of units.
PENALTIES = 10.0 ** np.arange(1, -7.5, -0.5)


class Ridge(WholeLearner):
    """Minimises the mean squared error plus ``penalty * |direction|**2``.

    One factorisation of a mask's covariance serves every penalty, permutation and jackknife.
    """

    def __init__(self, x: np.ndarray, splits: Splits, penalty: float | None = None) -> None:
        super().__init__(x, splits)
        self._penalty, self._centred = penalty, x - self.origin
        self._kept: dict[bytes, ShrunkCovariance] = {}
        #: By mask, the probes at penalties that tuning could not tell from the chosen one.
        self._rivals: dict[bytes, np.ndarray] = {}

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Choose each mask's penalty by cross-validation inside it, then fit."""
        grid = PENALTIES if self._penalty is None else np.array([self._penalty])
        # The first mask and the folds' are needed again; a nested choice brings ten more.
        again = {mask.tobytes() for mask in masks[: 1 + len(self.splits.train)]}
        paths: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

        def path(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if (key := mask.tobytes()) not in paths:
                paths[key] = self._path(y, mask, grid, self._covariance(mask, keep=key in again))
            return paths[key]

        inner = self.splits.inside(masks[: len(masks) * (len(grid) > 1)], y)
        solutions, penalties = [], []
        for number, mask in enumerate(masks):
            losses = np.zeros((len(grid), len(y)))
            checks = np.flatnonzero(inner.owner == number)
            for rows, train in zip(inner.test[checks], inner.train[inner.fit[checks]], strict=True):
                fitted = path(train)[0]
                predicted = fitted[:, :-1] @ self._centred[rows].T + fitted[:, -1:]
                losses[:, rows] = (y[rows] - predicted) ** 2
            own, sizes = path(mask)
            best = int(losses.sum(axis=1).argmin()) if len(checks) else len(grid) // 3
            self._rivals[mask.tobytes()] = own[near_best(losses[:, mask], best)]
            solutions.append(own[best])
            penalties.append(sizes[best])
        return self._fits(np.array(solutions), penalty=np.array(penalties))

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Keep the fitted probe's penalty, and take the lost rows out of one factorisation."""
        rows, shares = masks[0], masks / masks.sum(axis=1, keepdims=True)
        covariance = replace(self._covariance(rows), ridge=fitted.details["penalty"][number])
        means = shares @ y
        cross = (masks * (y - means[:, None])) @ self._centred / rows.sum()
        centred = self._centred - shares[0] @ self._centred
        directions = covariance.solve_without(centred, masks, cross[:, None])[:, 0]
        offsets = means - np.vecdot(directions, shares @ self._centred)
        return self._fits(np.column_stack([directions, offsets]))

    def rivals(self, y: np.ndarray, mask: np.ndarray) -> list[Fits]:
        """Return the fits at the neighbouring penalties that did nearly as well."""
        solutions = self._rivals.get(mask.tobytes(), np.empty(0))
        return [self._fits(solutions)] if len(solutions) else []

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit all permutations together."""
        covariance, own = self._covariance(mask), labels[:, mask].astype(float)
        means, middle = own.mean(axis=1), self._centred[mask].mean(axis=0)
        cross = (own - means[:, None]) @ self._centred[mask] / mask.sum()
        directions = replace(covariance, ridge=self._untuned(covariance)).power(cross, -1)
        return self._fits(np.column_stack([directions, means - directions @ middle]))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations at once."""
        scores = np.empty(labels.shape, dtype=labels.dtype)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            covariance = self._covariance(train)
            z = self._centred.astype(np.float32) @ covariance.axes.astype(np.float32)
            z -= z[train].mean(axis=0)
            z /= np.sqrt((covariance.variances + self._untuned(covariance)) * train.sum())
            own = np.compress(train, labels, axis=1)
            means = own.mean(axis=1, keepdims=True)
            centred = (own - means).astype(np.float32, copy=False)
            scores[:, test] = means + np.linalg.multi_dot([centred, z[train], z[test].T])
        return scores

    def _untuned(self, covariance: ShrunkCovariance) -> float:
        """Return the penalty for permutations: one tuned on the real values would favour them."""
        if self._penalty is None:
            return untuned_penalty(covariance.variances)
        return self._penalty * float(covariance.variances.sum()) or 1.0

    def _covariance(self, mask: np.ndarray, *, keep: bool = True) -> ShrunkCovariance:
        if (covariance := self._kept.get(mask.tobytes())) is None:
            rows = self._centred[mask]
            rows -= rows.mean(axis=0)
            covariance = ShrunkCovariance(*principal_axes(rows), ridge=0.0, shrinkage=0.0)
        if keep:
            self._kept[mask.tobytes()] = covariance
        return covariance

    def _path(
        self, y: np.ndarray, mask: np.ndarray, grid: np.ndarray, covariance: ShrunkCovariance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (penalty, feature + 1) directions with their offsets, and the penalties."""
        mean, shares = y[mask].mean(), mask / mask.sum()
        cross, middle = np.array([shares * (y - mean), shares]) @ self._centred
        penalties = grid * (covariance.variances.sum() or 1.0)
        along = cross @ covariance.axes / (covariance.variances + penalties[:, None])
        directions = along @ covariance.axes.T
        return np.column_stack([directions, mean - directions @ middle]), penalties

    def _fits(self, solutions: np.ndarray, **details: np.ndarray) -> Fits:
        directions = solutions[:, :-1]
        return linear_fits(directions, solutions[:, -1] - directions @ self.origin, **details)
