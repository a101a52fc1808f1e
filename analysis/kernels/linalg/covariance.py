"""Covariance with more features than rows: its axes, its shrinkage, whitening and erasure."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LEAST_SHRINKAGE = 1e-6


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal (feature, axis) columns that span the rows, and the variance on each."""
    wide = centred.shape[1] > len(centred)
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = values > max(values[-1], 0) * 1e-12
    axes = centred.T @ (vectors[:, kept] / np.sqrt(values[kept])) if wide else vectors[:, kept]
    # Constant features get a weight of exactly 0, not of rounding error.
    return axes * np.reshape(centred.any(axis=0), (-1, 1)), values[kept] / len(centred)


@dataclass(frozen=True)
class ShrunkCovariance:
    """``axes @ diag(variances) @ axes.T + ridge * I``: the Ledoit-Wolf estimate, kept factored.

    scikit-learn forms the feature-by-feature matrix; the spectrum gives the same for less.
    """

    axes: np.ndarray
    variances: np.ndarray
    ridge: float
    shrinkage: float

    @classmethod
    def fit(cls, centred: np.ndarray, shrinkage: float | None = None) -> ShrunkCovariance:
        """Estimate from centred rows, choosing the shrinkage unless it is given."""
        axes, variances = principal_axes(centred)
        n_rows, width = centred.shape
        mean, squares = variances.sum() / width, (variances**2).sum()
        if shrinkage is None:
            noise = ((np.einsum("ij,ij->i", centred, centred) ** 2).mean() - squares) / n_rows
            spread = squares - width * mean**2
            shrinkage = min(noise / spread, 1.0) if spread > 0 else 1.0
        shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
        return cls(axes, (1 - shrinkage) * variances, float(shrinkage * mean) or 1.0, shrinkage)

    def power(self, vectors: np.ndarray, exponent: float) -> np.ndarray:
        """Multiply (vector, feature) rows by a power of the covariance: -1 solves, -1/2 whitens."""
        excess = (self.variances + self.ridge) ** exponent - self.ridge**exponent
        return np.asarray(
            vectors * self.ridge**exponent + (vectors @ self.axes * excess) @ self.axes.T
        )

    def solve_without(
        self, centred: np.ndarray, masks: np.ndarray, vectors: np.ndarray
    ) -> np.ndarray:
        """Solve for (mask, vector, feature) rows, with the rows that each mask lacks taken out.

        The covariance is that of the first mask's rows of ``centred``, and keeps their count as
        its divisor. Woodbury's identity spares a new factorisation.
        """
        flat = vectors.reshape(-1, vectors.shape[-1])
        solutions = self.power(flat, -1).reshape(vectors.shape)
        weight = np.sqrt((1 - self.shrinkage) / masks[0].sum())
        for own, mask in zip(solutions, masks, strict=True):
            lost = centred[masks[0] & ~mask]
            # The extra row moves the scatter to the mean of the rows that stay.
            lost = weight * np.vstack([lost, lost.sum(axis=0) / np.sqrt(mask.sum())])
            if len(lost) > lost.shape[1]:
                lost = np.linalg.qr(lost, mode="r")
            solved = self.power(lost, -1)
            capacitance = np.eye(len(lost)) - solved @ lost.T
            own += np.linalg.solve(capacitance, lost @ own.T).T @ solved
        return solutions


@dataclass(frozen=True)
class Eraser:
    """LEACE (Belrose et al., 2023), with a shrunk covariance.

    On the rows that it was fitted to, no feature covaries with the concept afterwards. Of all
    linear maps that achieve this, it moves the activations least.
    """

    origin: np.ndarray
    readers: np.ndarray
    writers: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, concept: np.ndarray) -> Eraser:
        """Fit to (row, feature) activations and a (row, column) concept."""
        origin = x.mean(axis=0)
        cross = (concept - concept.mean(axis=0)).T @ (x - origin)
        readers = ShrunkCovariance.fit(x - origin).power(cross, -1)
        return cls(origin, readers, np.linalg.pinv(cross @ readers.T, rtol=1e-10) @ cross)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Erase the concept from any rows."""
        return np.asarray(x - (x - self.origin) @ self.readers.T @ self.writers)


class Covariances:
    """The shrunk covariance of any mask of a matrix's rows, each factorised once."""

    def __init__(self, x: np.ndarray, shrinkage: float | None) -> None:
        self._x, self._shrinkage = x, shrinkage
        self._known: dict[bytes, ShrunkCovariance] = {}

    def __call__(self, mask: np.ndarray) -> ShrunkCovariance:
        """Return that of the rows of ``mask``."""
        if (key := mask.tobytes()) not in self._known:
            rows = self._x[mask]
            self._known[key] = ShrunkCovariance.fit(rows - rows.mean(axis=0), self._shrinkage)
        return self._known[key]
