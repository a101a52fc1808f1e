"""A user's own scikit-learn estimator as a probing method."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from ..inference.resampling import Splits
from ..linalg.out_of_core import Matrix
from .base import Fits, WholeLearner, linear_fits


class ForeignEstimator(WholeLearner):
    """Fits a fresh clone for every set of rows. Unseeded randomness gets ``seed``."""

    def __init__(self, x: np.ndarray, splits: Splits, estimator: Any, seed: int) -> None:
        super().__init__(x, splits)
        unseeded = {
            name: seed
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        }
        self._estimator = clone(estimator).set_params(**unseeded)

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one clone per mask; those with ``coef_`` also give their direction."""
        models = [clone(self._estimator).fit(self.x[mask], y[mask]) for mask in masks]

        def score(x: Matrix) -> np.ndarray:
            return np.array([_decision(model, np.asarray(x)) for model in models])

        at_origin = score(self.origin[None])[:, 0]
        if np.size(getattr(models[0], "coef_", ())) != at_origin[0].size * self.x.shape[1]:
            return Fits(score)
        directions = np.reshape([model.coef_ for model in models], (*at_origin.shape, -1))
        fits = linear_fits(directions.astype(float), at_origin - directions @ self.origin)
        if is_regressor(self._estimator) or at_origin.ndim > 1:
            # A link function, or a vote among pairs of classes, has coefficients and is not linear.
            own = score(self.x)
            if not np.allclose(fits.score(self.x), own, rtol=0, atol=1e-6 * np.ptp(own)):
                return Fits(score)
        return replace(fits, score=score)

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Repeat each row as often as it was drawn, since not every estimator takes weights."""
        resamples = (np.repeat(np.arange(len(y)), row.astype(int)) for row in weights)
        models = (clone(self._estimator).fit(self.x[rows], y[rows]) for rows in resamples)
        return np.array([np.ravel(model.coef_) for model in models])


def _decision(model: Any, x: np.ndarray) -> np.ndarray:
    if is_regressor(model):
        return np.ravel(model.predict(x))
    if len(getattr(model, "classes_", ())) > 2:
        return _by_class(model, x)
    if hasattr(model, "decision_function"):
        return np.ravel(model.decision_function(x))
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(x)[:, 1] - 0.5)
    return np.asarray(model.predict(x) - 0.5)


def _by_class(model: Any, x: np.ndarray) -> np.ndarray:
    """Return (row, class) scores whose highest is the class that the model predicts."""
    named = np.eye(len(model.classes_))[model.predict(x)]
    for method in ("decision_function", "predict_proba"):
        scores = np.asarray(getattr(model, method)(x)) if hasattr(model, method) else named[:0]
        if scores.shape == named.shape and (scores.argmax(axis=1) == named.argmax(axis=1)).all():
            return scores
    return np.asarray(named)
