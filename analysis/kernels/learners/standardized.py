"""Any probing method, on features that are scaled to the same variance."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from .base import Fits, Learner, WholeLearner


class Standardized(WholeLearner):
    """Fits on scaled features, and gives probes of the activations as they are stored.

    The scale comes from all of the learner's rows, and from no label.
    """

    def __init__(self, x: np.ndarray, make: Callable[[np.ndarray], Learner]) -> None:
        # A constant feature's deviation is rounding, which must not be magnified.
        self._scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        self._inner = make(x / self._scale)
        self._scaled: WeakKeyDictionary[object, Fits] = WeakKeyDictionary()
        super().__init__(x, self._inner.splits)

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        return self._unscaled(self._inner.fit(y, masks))

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Refit on each resample, at the same scale."""
        return np.asarray(self._inner.refit(y, weights, self._scaled[full.score]) / self._scale)

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Fit a jackknife, at the same scale."""
        return self._unscaled(self._inner.leave_out(y, masks, self._scaled[fitted.score], number))

    def rivals(self, y: np.ndarray, mask: np.ndarray) -> list[Fits]:
        """Fit under other settings, at the same scale."""
        return [self._unscaled(fits) for fits in self._inner.rivals(y, mask)]

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit one probe for each row of labels."""
        return self._unscaled(self._inner.relabel(labels, mask))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Return out-of-fold scores for each row of labels."""
        return self._inner.null_scores(labels)

    def _unscaled(self, fits: Fits) -> Fits:
        scale, score = self._scale, fits.score
        directions = None if fits.directions is None else fits.directions / scale
        unscaled = Fits(
            lambda x: score(np.asarray(x) / scale), directions, fits.intercepts, fits.details
        )
        self._scaled[unscaled.score] = fits
        return unscaled
