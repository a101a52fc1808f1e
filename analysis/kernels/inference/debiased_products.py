"""Inner products between regression directions, free of estimation noise.

The activations are regressed on all columns at once. The plug-in inner product of two fitted
directions exceeds the true one by the trace of their covariance, which is estimated from the
groups and subtracted. A jackknife over blocks of groups then gives the uncertainty.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..linalg.held_rows import RowHolder, side_by_side
from ..linalg.out_of_core import Matrix, Strips, strips
from .resampling import jackknife
from .units import Units

#: The clusters whose scores, in all layers, are multiplied at once.
_CLUSTERS_AT_ONCE = 64


@dataclass(frozen=True)
class InnerProducts:
    """Debiased inner products, with the two sources of their variance."""

    #: (replicate, column, column); the full sample's is first, then the jackknife's.
    replicates: np.ndarray
    #: (term, column, column): products of two blocks' errors. Their squares add up to the variance
    #: that remains even for directions of length 0, which the jackknife can miss by chance.
    crossings: np.ndarray

    def combined(self, contrasts: np.ndarray) -> InnerProducts:
        """Return the inner products of (combination, column) sums of the directions."""
        return InnerProducts(
            *(contrasts @ a @ contrasts.T for a in (self.replicates, self.crossings))
        )


@dataclass(frozen=True)
class _Clusters:
    """Turns residuals into each cluster's scores, for the few columns that it touches."""

    #: (cluster * slot, row).
    weights: sparse.csr_array
    #: (cluster, slot): the design column of each slot.
    columns: np.ndarray
    signs: np.ndarray

    def take(self, clusters: np.ndarray, rows: np.ndarray) -> _Clusters:
        slots = np.repeat(clusters, self.columns.shape[1])
        kept = self.weights[slots] @ sparse.diags_array(rows.astype(float))
        return _Clusters(kept.tocsr(), self.columns[clusters], self.signs[clusters])

    def products(self, residuals: np.ndarray, size: int) -> np.ndarray:
        """Return each cluster's signed (column, column) products, flattened."""
        scores = (self.weights @ residuals).reshape(*self.columns.shape, residuals.shape[1])
        products = np.zeros((len(scores), size, size))
        cells = (
            np.arange(len(scores))[:, None, None],
            self.columns[..., None],
            self.columns[:, None],
        )
        products[cells] = self.signs[:, None, None] * (scores @ scores.transpose(0, 2, 1))
        return products.reshape(len(scores), size * size)


class JointDesign:
    """The part of the fit that all layers share.

    Parameters
    ----------
    columns
        (row, column) features, of full rank once centred.
    blocks
        Each row's intercept, as a code from 0.
    """

    def __init__(
        self, columns: np.ndarray, blocks: np.ndarray, units: Units, rng: np.random.Generator
    ) -> None:
        self.centred = centre_within(columns, blocks)
        self._size = columns.shape[1]
        self._design = np.column_stack([self.centred, np.eye(blocks.max() + 1)[blocks]])
        gram = self._design.T @ self._design
        self._kept = np.vstack([np.ones(len(columns), dtype=bool), jackknife(units, blocks, rng)])
        lost = [self._design[~kept].T @ self._design[~kept] for kept in self._kept]
        self._inverses = np.linalg.pinv(gram - np.array(lost), hermitian=True, rtol=1e-12)
        self._solver = self._inverses[0] @ self._design.T
        #: Degrees of freedom for what involves each column.
        self.df = np.minimum(
            [units.degrees_of_freedom(row) for row in self._solver[: self._size]],
            len(self._kept) - 2,
        )
        members, signs = _cluster_members(units)
        self._clusters = _Clusters(*self._score_weights(members, gram), signs)
        self._whole = (members @ (~self._kept).T.astype(float)).T == 0
        partial = ~self._whole & ((members @ self._kept.T.astype(float)).T > 0)
        self._cut = {
            number: self._clusters.take(some, kept)
            for number, (some, kept) in enumerate(zip(partial, self._kept, strict=True))
            if some.any()
        }
        #: For each replicate, the rows left out and how their residuals move the directions.
        self._lost = [
            (np.flatnonzero(~kept), inverse[: self._size] @ self._design[~kept].T)
            for kept, inverse in zip(self._kept, self._inverses, strict=True)
        ]

    def directions(self, x: Matrix) -> np.ndarray:
        """Return the jointly fitted (column, feature) directions."""
        return np.asarray(self._solver[: self._size] @ x)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        """Return what the columns and intercepts leave unexplained."""
        fitted = self._design @ (self._solver @ x)
        return np.asarray(np.subtract(x, fitted, out=fitted))

    def inner_products(self, x: Matrix) -> InnerProducts:
        """Return the debiased inner products of all columns' directions."""
        size, n_replicates = self._size, len(self._kept)
        directions = np.empty((size, x.shape[1]))
        shifts = np.empty((n_replicates, *directions.shape))
        noise = np.zeros((len(self._clusters.signs), size * size))
        meat = np.zeros((n_replicates, size * size))
        for features, strip in strips(x):
            directions[:, features], residuals = self.directions(strip), self.residuals(strip)
            noise += self._clusters.products(residuals, size)
            for number, (rows, moves) in enumerate(self._lost):
                shifts[number, :, features] = moves @ residuals[rows]
            for number, cut in self._cut.items():
                meat[number] += cut.products(residuals, size).sum(axis=0)
        meat = (meat + self._whole @ noise).reshape(-1, size, size)
        refitted, bread = directions - shifts, self._inverses[:, :size, :size]
        inner = refitted @ refitted.transpose(0, 2, 1) - bread @ meat @ bread
        return InnerProducts(inner, _crossings(shifts[1:]))

    def _score_weights(
        self, members: sparse.csr_array, gram: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Weigh rows by Bell and McCaffrey's correction (CR2) for the shrinking of residuals.

        With many features, even a bias of one part in the number of groups would be significant.
        """
        root = np.linalg.cholesky(gram)
        white = np.linalg.solve(root, self._design.T).T
        n_clusters, width = members.shape[0], white.shape[1]
        leverage = members @ (white[:, :, None] * white[:, None]).reshape(len(white), -1)
        values, vectors = np.linalg.eigh(leverage.reshape(n_clusters, width, width))
        gains = np.where(values < 1 - 1e-9, np.maximum(1 - values, 1e-9) ** -0.5, 0)
        adjust = (vectors * gains[:, None]) @ vectors.transpose(0, 2, 1) @ root.T[:, : self._size]
        cluster, row = members.nonzero()
        weights = np.einsum("iq,iqp->ip", white[row], adjust[cluster])
        entry, column = np.nonzero(np.abs(weights) > 1e-10 * np.abs(weights).max(axis=0))
        touched = np.zeros((n_clusters, self._size), dtype=bool)
        touched[cluster[entry], column] = True
        n_slots = int(touched.sum(axis=1).max())
        place = cluster[entry] * n_slots + (touched.cumsum(axis=1) - 1)[cluster[entry], column]
        matrix = sparse.csr_array(
            (weights[entry, column], (place, row[entry])), shape=(n_clusters * n_slots, len(white))
        )
        return matrix, np.argsort(~touched, axis=1, kind="stable")[:, :n_slots]


class LayerDirection(NamedTuple):
    """What `AcrossLayers` keeps of one layer."""

    #: (replicate, feature); the full sample's is first.
    refitted: np.ndarray
    #: Each cluster's share of the direction's error.
    scores: Strips


class AcrossLayers(JointDesign):
    """The direction of one column in several layers of one width, on the same rows.

    A statement that is odd in one layer is odd in the next, so the directions' errors are alike.
    Their covariance is taken off each inner product, as it is for two columns in one layer.
    """

    def __init__(
        self, column: np.ndarray, blocks: np.ndarray, units: Units, rng: np.random.Generator
    ) -> None:
        super().__init__(column[:, None], blocks, units, rng)
        replicates = np.arange(len(self._kept))[:, None]
        cut = [(replicates == number) * part.signs for number, part in self._cut.items()]
        #: (replicate, cluster): how each replicate adds up the products of scores.
        self._sums = np.hstack([self._whole * self._clusters.signs, *cut])
        self._sums *= self._inverses[:, :1, 0] ** 2
        parts = (self._clusters, *self._cut.values())
        self._scoring = sparse.vstack([part.weights for part in parts], format="csr")
        self.n_clusters: int = self._scoring.shape[0]

    def fit(self, x: Matrix, on_disk: bool) -> LayerDirection:
        """Fit one layer."""
        refitted = np.empty((len(self._kept), x.shape[1]))

        def scores(features: slice, strip: np.ndarray) -> np.ndarray:
            residuals = self.residuals(strip)
            shifts = np.vstack([moves @ residuals[rows] for rows, moves in self._lost])
            refitted[:, features] = self.directions(strip) - shifts
            return np.asarray(self._scoring @ residuals)

        holder = RowHolder(self.n_clusters, _CLUSTERS_AT_ONCE, on_disk)
        held = holder.hold((scores(*strip) for strip in strips(x)), x.shape[1])
        return LayerDirection(refitted, held)

    def between(self, layers: Sequence[LayerDirection]) -> InnerProducts:
        """Return the debiased inner products, with each layer where a column would be."""
        refitted = np.stack([layer.refitted for layer in layers], axis=1)
        inner = refitted @ refitted.transpose(0, 2, 1)
        for clusters, scores in side_by_side([layer.scores for layer in layers]):
            inner -= np.tensordot(self._sums[:, clusters], scores @ scores.transpose(0, 2, 1), 1)
        return InnerProducts(inner, _crossings(refitted[0] - refitted[1:]))


def _crossings(shifts: np.ndarray) -> np.ndarray:
    """Return `InnerProducts.crossings` from the (block, column, feature) errors of directions."""
    n_blocks, size, width = shifts.shape
    errors = shifts.reshape(-1, width)
    gram = (errors @ errors.T).reshape(n_blocks, size, -1, size)
    first, second = np.triu_indices(n_blocks, 1)
    crossings = gram[first, :, second] + gram[second, :, first]
    return np.asarray((1 - 1 / n_blocks) * (crossings - crossings.mean(axis=0)))


def centre_within(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Subtract each block's mean from (row, column) values."""
    members = np.eye(blocks.max() + 1)[blocks]
    means = (members.T @ values / members.sum(axis=0)[:, None])[blocks]
    return np.asarray(np.subtract(values, means, out=means))


def _cluster_members(units: Units) -> tuple[sparse.csr_array, np.ndarray]:
    """Return (cluster, row) membership and signs, so that each related pair of rows counts once."""
    if not units.crossed:
        return units.incidence, np.ones(units.n_units)
    _, first, cell = np.unique(units.codes, axis=0, return_index=True, return_inverse=True)
    repeats = units.distinct[first].sum(axis=1) - 1
    cells = Units(cell).incidence[repeats > 0]
    signs = np.concatenate([np.ones(units.n_units), -repeats[repeats > 0]])
    return sparse.vstack([units.incidence, cells], format="csr"), signs
