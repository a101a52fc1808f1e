"""The mass-mean probe of Marks and Tegmark, refitted for many draws in a few matrix products."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..inference.resampling import Splits
from ..linalg.out_of_core import Matrix, centred, per_feature, strips
from .base import Fits, Learner, class_weights, linear_fits


class MassMean(Learner):
    """The difference of the class means, with the threshold midway between them."""

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask."""
        sides = np.concatenate(class_weights(y, masks))
        means = per_feature(self.x, lambda strip: sides @ (strip - strip.mean(axis=0)))
        ones, zeros = np.split(means, 2)
        directions = ones - zeros
        midpoints = (ones + zeros) / 2 + self.origin
        return linear_fits(directions, -np.einsum("ij,ij->i", directions, midpoints))

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Return all resampled directions as one matrix product."""
        classes = np.stack([y == 0, y == 1]).astype(weights.dtype)
        signed = np.array([-1, 1], dtype=weights.dtype) / (weights @ classes.T) @ classes
        signed *= weights
        return np.asarray(signed @ self._centred)

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Take each block's few rows off the class sums."""
        lost = masks[0] & ~masks
        parts = np.vstack([lost & (y == 1), lost & (y == 0)])
        parts[[0, len(masks)]] = masks[0] & (y == 1), masks[0] & (y == 0)
        adding = sparse.csr_array(parts, dtype=float)
        sums = per_feature(self.x, lambda strip: adding @ strip).reshape(2, len(masks), -1)
        sums[:, 1:] = sums[:, :1] - sums[:, 1:]
        ones, zeros = sums / np.array([(masks & (y == k)).sum(axis=1) for k in (1, 0)])[..., None]
        return linear_fits(ones - zeros, -np.vecdot(ones - zeros, ones + zeros) / 2)

    def relabel(self, labels: np.ndarray, mask: np.ndarray) -> Fits:
        """Fit all labellings in one matrix product."""
        weights = np.vstack([np.subtract(*class_weights(labels, mask[None])), mask / mask.sum()])
        means = (weights.astype(np.float32) @ self._centred).astype(float)
        directions, lean = means[:-1], 0.5 - labels[:, mask].mean(axis=1, keepdims=True)
        midpoints = self.origin + means[-1] + lean * directions
        return linear_fits(directions, -np.vecdot(directions, midpoints))

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations at once."""
        return self._permuted(labels)

    @cached_property
    def _centred(self) -> Matrix:
        """The activations for resampling: centred first, so that float32 loses nothing of note."""
        return centred(self.x, np.float32)

    @cached_property
    def _permuted(self) -> PermutedMeans:
        return PermutedMeans(self._centred, self.splits)


class PermutedMeans:
    """Out-of-fold mass-mean scores under many labellings at once.

    With s the sum of a fold's training rows of class 1, its scores need only the products of s
    with the test rows, and with itself. Those come from the features, or from the rows' Gram matrix
    where that takes fewer operations. ``x`` is centred float32, and the ``splits`` train on all the
    rows that they do not test.
    """

    def __init__(self, x: Matrix, splits: Splits) -> None:
        self._x, self._order = x, np.nonzero(splits.test)[1]
        ends = np.cumsum([0, *splits.test.sum(axis=1)])
        self._folds = [slice(start, stop) for start, stop in pairwise(ends)]
        train = splits.train.astype(np.float32)
        #: (row, fold): each row's product with the sum of the fold's training rows.
        self._with_totals = (x @ (train @ x).T)[self._order]
        self._train = train.T[self._order]
        self._gram: np.ndarray | None = None

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        """Return (draw, row) scores for (draw, row) labels."""
        ones = np.take(labels, self._order, axis=1).astype(np.float32)
        scores, squares = self._products(ones)
        trained = self._with_totals * self._train
        n_ones, shared = ones @ self._train, ones @ trained
        n_zeros = self._train.sum(axis=0) - n_ones
        other_squares = trained.sum(axis=0) - 2 * shared + squares
        offsets = (squares / n_ones**2 - other_squares / n_zeros**2) / 2
        for number, rows in enumerate(self._folds):
            own = scores[:, rows]
            own *= 1 / n_ones[:, [number]] + 1 / n_zeros[:, [number]]
            own -= self._with_totals[rows, number] / n_zeros[:, [number]]
            own -= offsets[:, [number]]
        return np.asarray(np.take(scores, np.argsort(self._order), axis=1))

    def _products(self, ones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (draw, row) products of s with the test rows, and its (draw, fold) squares."""
        (n_draws, n_rows), width = ones.shape, self._x.shape[1]
        # True only with fewer than twice as many rows as features, so the Gram matrix stays small.
        cheaper = n_rows * (width + 2 * n_draws) < 4 * n_draws * width
        if self._gram is None and cheaper and isinstance(self._x, np.ndarray):
            ordered = self._x[self._order]
            self._gram = ordered @ ordered.T
        return self._by_features(ones) if self._gram is None else self._by_gram(ones, self._gram)

    def _by_features(self, ones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = np.zeros_like(ones)
        squares = np.zeros((len(ones), len(self._folds)), dtype=np.float32)
        for _, strip in strips(self._x):
            x = strip[self._order]
            sums = [ones[:, rows] @ x[rows] for rows in self._folds]
            total = sum(sums)
            for number, rows in enumerate(self._folds):
                trained = total - sums[number]
                products[:, rows] += trained @ x[rows].T
                squares[:, number] += np.vecdot(trained, trained)
        return products, squares

    def _by_gram(self, ones: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products = np.empty_like(ones)
        across, within = np.empty((2, len(ones), len(self._folds)), dtype=np.float32)
        for number, rows in enumerate(self._folds):
            before, after = slice(rows.start), slice(rows.stop, None)
            own = ones[:, before] @ gram[before, rows]
            own += ones[:, after] @ gram[after, rows]
            products[:, rows] = own
            across[:, number] = np.vecdot(own, ones[:, rows])
            within[:, number] = np.vecdot(ones[:, rows] @ gram[rows, rows], ones[:, rows])
        return products, (across + within).sum(axis=1, keepdims=True) - 2 * across - within
