"""Name the class whose mean is nearest: plainly, or under the within-class covariance (LDA)."""

from __future__ import annotations

import numpy as np

from ...inference.resampling import Splits, morsels
from ...linalg.covariance import Covariances
from ..base import Fits, WholeLearner, linear_fits

#: Permutations are fitted in pieces this many times as large as a morsel.
_MORSELS = 32


class ClassMeans(WholeLearner):
    """Scores class k by ``(x - m / 2) @ m``, with its mean m and x taken from the middle."""

    def __init__(self, x: np.ndarray, splits: Splits, n_classes: int) -> None:
        super().__init__(x, splits)
        self._n_classes, self._centred = n_classes, x - self.origin

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        parts = [self._solve(y[None], mask) for mask in masks]
        return linear_fits(*(np.concatenate(side) for side in zip(*parts, strict=True)))

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit all labellings together."""
        parts = [self._solve(labels[some], mask) for some in self._pieces(labels)]
        return linear_fits(*(np.concatenate(side) for side in zip(*parts, strict=True)))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations, and return only the (draw, row) classes that are named."""
        named = np.empty_like(labels)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            z = self._whitened(train).astype(np.float32)
            trained, tested = z[train], z[test]
            for some in self._pieces(labels):
                means, shares = self._means(labels[some][:, train], trained)
                directions = self._within(means, means, shares, train)
                scores = directions.reshape(-1, z.shape[1]) @ tested.T
                scores = scores.reshape(*shares.shape, -1)
                named[some, test] = (scores - np.vecdot(directions, means)[..., None] / 2).argmax(1)
        return named

    def _solve(self, labels: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._centred[mask]
        middle = rows.mean(axis=0)
        means, shares = self._means(labels[:, mask], rows - middle)
        directions = self._within(self._solved(means, mask), means, shares, mask)
        return directions, -np.vecdot(directions, means / 2 + middle + self.origin)

    def _means(self, labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (draw, class, feature) means, and the (draw, class) shares of the rows."""
        members = (labels[:, None] == np.arange(self._n_classes)[:, None]).astype(rows.dtype)
        sizes = members.sum(axis=2)
        sums = (members.reshape(-1, len(rows)) @ rows).reshape(*sizes.shape, -1)
        return sums / sizes[..., None], sizes / len(rows)

    def _pieces(self, labels: np.ndarray) -> list[slice]:
        return list(morsels(len(labels), max(labels.shape[1] * self._n_classes // _MORSELS, 1)))

    def _whitened(self, mask: np.ndarray) -> np.ndarray:
        """Return all rows, in coordinates in which `_solved` changes nothing."""
        return np.asarray(self._centred - self._centred[mask].mean(axis=0))

    def _solved(self, means: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return means

    def _within(
        self, solved: np.ndarray, means: np.ndarray, shares: np.ndarray, mask: np.ndarray
    ) -> np.ndarray:
        return solved


class ClassLDA(ClassMeans):
    """The same, under the shrunk within-class covariance. All classes count as equally likely.

    That covariance is the total one, which needs no labels, less that of the class means. So one
    factorisation per fold, and Woodbury's identity, serve every permutation.
    """

    def __init__(
        self, x: np.ndarray, splits: Splits, n_classes: int, shrinkage: float | None = None
    ) -> None:
        super().__init__(x, splits, n_classes)
        self._covariance = Covariances(self.x, shrinkage)

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        fits = super().fit(y, masks)
        fits.details["shrinkage"] = np.array([self._covariance(mask).shrinkage for mask in masks])
        return fits

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Keep the shrinkage, and take the lost rows out of one factorisation."""
        whole = masks[0]
        centred = self._centred - self._centred[whole].mean(axis=0)
        # Rows that a mask lacks belong to no class.
        means, shares = self._means(np.where(masks, y, -1)[:, whole], centred[whole])
        middles = np.einsum("ik,ikj->ij", shares, means) / shares.sum(axis=1, keepdims=True)
        means -= middles[:, None]
        solved = self._covariance(whole).solve_without(centred, masks, means)
        directions = self._within(solved, means, shares, whole)
        origins = middles + self._centred[whole].mean(axis=0) + self.origin
        return linear_fits(directions, -np.vecdot(directions, means / 2 + origins[:, None]))

    def _whitened(self, mask: np.ndarray) -> np.ndarray:
        covariance = self._covariance(mask)
        scales = np.sqrt(covariance.variances + covariance.ridge)
        return np.asarray(super()._whitened(mask) @ (covariance.axes / scales))

    def _solved(self, means: np.ndarray, mask: np.ndarray) -> np.ndarray:
        flat = means.reshape(-1, means.shape[-1])
        return self._covariance(mask).power(flat, -1).reshape(means.shape)

    def _within(
        self, solved: np.ndarray, means: np.ndarray, shares: np.ndarray, mask: np.ndarray
    ) -> np.ndarray:
        between = (1 - self._covariance(mask).shrinkage) * shares[:, None]
        products = (solved @ means.swapaxes(1, 2)).astype(float)
        mixing = np.linalg.inv(np.eye(self._n_classes) - products * between)
        return np.asarray(mixing.astype(solved.dtype) @ solved)
