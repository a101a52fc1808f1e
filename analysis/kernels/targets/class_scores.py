"""Accuracy and balanced accuracy among several classes, and the confusion matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..inference.resampling import Splits
from ..inference.scores import Gap, Score, Scorer, weighted_score
from ..inference.units import Units

#: The factor on the variance of a cross-validated score. docs/methods.md measures it.
_CROSS_FITTED = 1.5


@dataclass(frozen=True)
class ClassScore(Score):
    """A share of rows whose class is named rightly."""

    def cross_fitted(self, noise: float = 1.0) -> Score:
        """Allow for folds that train on each other."""
        return replace(self, inflation=_CROSS_FITTED)


def count_confusions(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Count the rows of (row, class) scores by their (true, predicted) class."""
    size = scores.shape[1]
    cells = y.astype(int) * size + scores.argmax(axis=1)
    return np.bincount(cells, minlength=size**2).reshape(size, size)


class ClassScorer(Scorer):
    """Scores (row, class) predictions of codes from 0; the highest score names the class."""

    metrics = ("accuracy", "balanced_accuracy")
    tested = ("balanced_accuracy", "accuracy")
    has_threshold = False

    def __init__(self, y: np.ndarray, units: Units, n_classes: int) -> None:
        self.y, self.units, self._n_classes = y, units, n_classes
        self._sizes = np.bincount(y, minlength=n_classes)
        #: The classes that these rows have. Only they count in the balanced accuracy.
        self._present = self._sizes > 0
        self.weights = 1 / (self._sizes[y] * self._present.sum())

    def __call__(self, scores: np.ndarray, splits: Splits | None = None) -> dict[str, Score]:
        """Score one probe's predictions, or with ``splits`` their (split, row, class) ones."""
        if splits is not None:
            return self._out_of_fold(scores, splits)
        correct, even = (scores.argmax(axis=1) == self.y) * 1.0, np.full(len(self.y), 1.0)
        even /= len(even)
        n_present = int(self._present.sum())
        parts = {
            # A probe that knows nothing does best by always naming the largest class.
            "accuracy": (correct - correct.mean(), even, self._sizes.max() / len(even)),
            "balanced_accuracy": (self.less_class_means(correct), self.weights, 1 / n_present),
        }
        named: dict[str, Score] = {}
        for name, (residuals, weights, chance) in parts.items():
            value = min(float(weights @ correct), 1.0)
            plain = weighted_score(self.units, value, residuals, weights)
            # In a unit that fails, the probe names the right class as seldom as a wrong one.
            own = replace(plain, chance=chance, reversed_value=(1 - value) / max(n_present - 1, 1))
            named[name] = ClassScore(**vars(own))
        return named

    def many(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return (metric, draw) values; ``scores`` may also be the (draw, row) classes named."""
        correct = (scores.argmax(axis=2) if scores.ndim == 3 else scores) == labels
        cells = (labels + self._n_classes * np.arange(len(labels))[:, None]).ravel()
        hits, sizes = (
            np.bincount(cells, counted, len(labels) * self._n_classes).reshape(len(labels), -1)
            for counted in (correct.ravel(), None)
        )
        balanced = (hits / np.maximum(sizes, 1)).sum(axis=1) / (sizes > 0).sum(axis=1)
        return np.array([correct.mean(axis=1), balanced])

    def less_class_means(self, values: np.ndarray) -> np.ndarray:
        """Subtract from (row,) values the mean of each row's class."""
        return np.asarray(values - np.bincount(self.y, values)[self.y] / self._sizes[self.y])

    def contrasted(self, scores: np.ndarray) -> np.ndarray:
        """Weigh how far each row's score for its own class lies above its mean for all."""
        return np.asarray(np.vecdot(scores, self._own_less_mean) * self.weights)

    def gap(self, scores: np.ndarray) -> Gap:
        """Return the classes' mean lead of their own score."""
        leads = np.vecdot(scores, self._own_less_mean)
        terms = self.less_class_means(leads) * self.weights
        influence = self.units.influence(terms, self.weights)
        df = self.units.degrees_of_freedom(self.weights)
        return Gap(float(leads @ self.weights), math.sqrt(influence @ influence), df, terms)

    @cached_property
    def _own_less_mean(self) -> np.ndarray:
        return np.asarray(np.eye(self._n_classes)[self.y] - self._present / self._present.sum())
