"""The independent units of a sample: what folds, resamples and variances must keep whole."""

from __future__ import annotations

import numpy as np
from scipy import sparse


class Units:
    """Maps each row to one unit or, in a crossed design, to several.

    Parameters
    ----------
    codes
        Integers shaped (row,) or (row, slot). A row that has fewer units than slots repeats one.
    """

    def __init__(self, codes: np.ndarray) -> None:
        given = np.sort(np.reshape(codes, (len(codes), -1)), axis=1)
        names, compact = np.unique(given, return_inverse=True)
        self.codes: np.ndarray = compact.reshape(given.shape)
        self.n_rows, self.n_units = len(given), len(names)
        #: False where a slot repeats a unit of its row.
        self.distinct = np.diff(self.codes, axis=1, prepend=-1) != 0
        self.crossed = bool(self.distinct[:, 1:].any())
        rows = np.nonzero(self.distinct)[0]
        self.incidence = sparse.csr_array(
            (np.ones(len(rows)), (self.codes[self.distinct], rows)),
            shape=(self.n_units, self.n_rows),
        )

    def subset(self, rows: np.ndarray) -> Units:
        """Return the units of some rows, renumbered."""
        return Units(self.codes[rows])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up, for each unit, the values of the rows that it is in."""
        return np.asarray(self.incidence @ values)

    def count(self, rows: np.ndarray) -> int:
        """Count the units that have a row in the mask ``rows``."""
        return int(np.count_nonzero(self.sums(rows)))

    def typical_size(self, weights: np.ndarray | None = None) -> float:
        """Return the size of a random row's unit, where rows count by their weights, or 1 each."""
        sizes = self.sums(np.ones(self.n_rows) if weights is None else weights)
        return float(sizes @ sizes / sizes.sum())

    def link(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Say whether any unit has rows in both masks."""
        return bool((self.sums(first) * self.sums(second)).any())

    def row_weights(self, unit_weights: np.ndarray) -> np.ndarray:
        """Turn (draw, unit) weights into (draw, row) ones; crossed units multiply."""
        weights = np.take(unit_weights, self.codes[:, 0], axis=1).astype(np.float32)
        for slot in range(1, self.codes.shape[1]):
            weights *= np.where(self.distinct[:, slot], unit_weights[:, self.codes[:, slot]], 1)
        return np.asarray(weights)

    def degrees_of_freedom(self, weights: np.ndarray) -> float:
        """Return Satterthwaite's degrees of freedom for a weighted mean; uneven units give few."""
        shares = self.sums(weights**2)
        return max(float(shares.sum() ** 2 / (shares**2).sum()) - 1, 1.0)

    def influence(self, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return per-unit terms whose squares add up to the variance of a weighted mean.

        ``residuals`` are already weighted. Each unit is scaled up by its leverage, as in a
        jackknife. Crossed units count a row's own noise twice, which errs on the wide side.
        """
        leverage = np.minimum(self.sums(weights) / weights.sum(), 0.9)
        return np.asarray(self.sums(residuals) / (1 - leverage))
