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
#: Larger groups are left out in folds, since the cost of one grows with its square.
_SMALL_GROUP = 16


class Ridge(WholeLearner):
    """Minimises the mean squared error plus ``penalty * |direction|**2``.

    One factorisation of a mask's covariance serves every penalty, permutation and jackknife. If
    the rows' ``groups`` are given and small, it also serves the choice of the penalty.
    """

    def __init__(
        self,
        x: np.ndarray,
        splits: Splits,
        penalty: float | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        super().__init__(x, splits)
        self._penalty, self._centred = penalty, x - self.origin
        self._grid = PENALTIES if penalty is None else np.array([penalty])
        are_small = groups is not None and np.bincount(groups).max() <= _SMALL_GROUP
        self._groups = groups if are_small else None
        self._kept: dict[bytes, ShrunkCovariance] = {}
        #: By mask, the probes at penalties that tuning could not tell from the chosen one.
        self._rivals: dict[bytes, np.ndarray] = {}

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Choose each mask's penalty by cross-validation inside it, then fit."""
        solutions, penalties = [], []
        inner_paths: dict[bytes, np.ndarray] = {}
        for number, mask in enumerate(masks):
            # The first mask and the folds' are needed again; a nested choice brings ten more.
            covariance = self._covariance(mask, keep=number <= len(self.splits.train))
            path, sizes = self._path(y, mask, covariance)
            if len(sizes) == 1:
                losses = np.zeros((1, 1))
            elif self._groups is None:
                losses = self._by_fold(y, mask, inner_paths)
            else:
                losses = self._by_group(y[mask], mask, self._groups[mask], covariance, sizes)
            totals = losses.sum(axis=1)
            best = int(totals.argmin()) if totals.any() else len(sizes) // 3
            self._rivals[mask.tobytes()] = path[near_best(losses, best)]
            solutions.append(path[best])
            penalties.append(sizes[best])
        return self._fits(np.array(solutions), penalty=np.array(penalties))

    def _by_group(
        self,
        y: np.ndarray,
        mask: np.ndarray,
        groups: np.ndarray,
        covariance: ShrunkCovariance,
        penalties: np.ndarray,
    ) -> np.ndarray:
        """Return the (penalty, row) squared errors of fits that each leave one group out.

        With the hat matrix H of the fit on all rows, a group's errors without it are its residuals
        times the inverse of its block of I - H. For single rows that is scikit-learn's `RidgeCV`.
        """
        losses, rows = np.zeros((len(penalties), len(y))), self._centred[mask]
        if not np.ptp(groups):
            return losses
        z = (rows - rows.mean(axis=0)) @ covariance.axes / np.sqrt(len(y))
        inverses = 1 / (covariance.variances + penalties[:, None])
        residuals = y - y.mean() - ((y - y.mean()) @ z * inverses) @ z.T
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes):
            members = order[sizes == size].reshape(-1, size)
            own, rest = z[members.T], np.empty((len(penalties), *members.shape, size))
            for row, column in zip(*np.triu_indices(size), strict=True):
                hat = inverses @ (own[row] * own[column]).T + 1 / len(y)
                rest[..., row, column] = rest[..., column, row] = (row == column) - hat
            losses[:, members] = np.linalg.solve(rest, residuals[:, members, None])[..., 0] ** 2
        return losses

    def _by_fold(
        self, y: np.ndarray, mask: np.ndarray, paths: dict[bytes, np.ndarray]
    ) -> np.ndarray:
        """Return the (penalty, row) squared errors in inner folds, whose ``paths`` are shared."""
        inner, losses = self.splits.inside(mask[None], y), np.zeros((len(self._grid), len(y)))
        for rows, train in zip(inner.test, inner.train[inner.fit], strict=True):
            if (key := train.tobytes()) not in paths:
                keep = any(np.array_equal(train, fold) for fold in self.splits.train)
                paths[key] = self._path(y, train, self._covariance(train, keep=keep))[0]
            predicted = paths[key][:, :-1] @ self._centred[rows].T + paths[key][:, -1:]
            losses[:, rows] = (y[rows] - predicted) ** 2
        return losses[:, mask]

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
        scores, x = np.empty(labels.shape, dtype=labels.dtype), self._centred.astype(np.float32)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            covariance = self._covariance(train)
            z = x @ covariance.axes.astype(np.float32)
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
        self, y: np.ndarray, mask: np.ndarray, covariance: ShrunkCovariance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (penalty, feature + 1) directions with their offsets, and the penalties."""
        mean, shares = y[mask].mean(), mask / mask.sum()
        cross, middle = np.array([shares * (y - mean), shares]) @ self._centred
        penalties = self._grid * (covariance.variances.sum() or 1.0)
        along = cross @ covariance.axes / (covariance.variances + penalties[:, None])
        directions = along @ covariance.axes.T
        return np.column_stack([directions, mean - directions @ middle]), penalties

    def _fits(self, solutions: np.ndarray, **details: np.ndarray) -> Fits:
        directions = solutions[:, :-1]
        return linear_fits(directions, solutions[:, -1] - directions @ self.origin, **details)
