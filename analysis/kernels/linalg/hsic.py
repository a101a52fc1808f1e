"""The linear HSIC between all pairs of layers, from pairs of rows that share no group.

The HSIC of two layers is the squared norm of their cross-covariance, which is also the mean product
of their centred Gram matrices. Pairs of related rows bias that product, so it is taken without
them. Each Gram matrix is then centred by least squares on the pairs that are left, and each entry
is scaled up by the share of it that centring took away: its leverage.

With groups of one size, this is exactly the U-statistic over quadruples of distinct groups, and
the replicates are exactly those that leave out one group. For single rows, it is the estimator of
Song et al. (2012, JMLR 13). To see it for larger groups, rotate each group's rows into their sum
and their contrasts. Centring touches only the sums. Among G groups it takes 2 / (G - 1) of an entry
between two sums, 1 / (G - 1) of one between a sum and a contrast, and nothing of the others.

Each Gram matrix is made once, and all pairs of layers come from one matrix product for each row.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..inference.units import Units
from .held_rows import RowHolder, side_by_side
from .out_of_core import Matrix, Strips, strips

#: Up to this many rows, all pairs are used. More are dealt at random into batches that have about
#: as many pairs in all, but are no smaller than the second number. So the time is linear in rows.
WHOLE_ROWS, _LEAST_BATCH = 2500, 500
#: More groups than this are left out several at a time.
_MOST_REPLICATES = 1000
_LEAST_GROUPS = 5
#: The cells of all layers' Gram matrices that are worked on at once, to stay in the cache.
_TILE_CELLS = 2**19


@dataclass(frozen=True)
class Hsic:
    """Sums over pairs of rows, for each (layer, layer). Each has a scale of its own."""

    #: (replicate, layer, layer): the whole sample's is first, then the jackknife's.
    replicates: np.ndarray
    #: The plug-in sum, which includes related rows and each row with itself.
    plug_in: np.ndarray
    #: The variance that the whole sample's sum would have if the two layers were unrelated.
    chance: np.ndarray
    #: For each layer, how many directions of equal variance it is worth: (tr C)² / tr C².
    ranks: np.ndarray


class HsicPlan:
    """What all layers share: the batches of rows, and the groups that each replicate leaves out."""

    def __init__(self, units: Units, rng: np.random.Generator, n_batches: int = 0) -> None:
        n_rows, self._units = units.n_rows, units
        n_batches = n_batches or math.ceil(min((n_rows / WHOLE_ROWS) ** 2, n_rows / _LEAST_BATCH))
        self.batch_rows = math.ceil(n_rows / n_batches)
        self._order = rng.permutation(n_rows) if n_batches > 1 else np.arange(n_rows)
        self._whole = _Batch(units) if n_batches == 1 else None
        n_replicates = min(units.n_units, _MOST_REPLICATES)
        replicate = rng.permutation(units.n_units) % n_replicates
        joined = sparse.csr_array((np.ones(units.n_units), (replicate, np.arange(units.n_units))))
        #: (row, replicate): 1 where the replicate leaves the row out.
        self._left_out = sparse.csr_array(((joined @ units.incidence) > 0).T.astype(float))

    def hold(self, x: Matrix, on_disk: bool) -> Strips:
        """Keep a centred layer for `sums`."""
        holder = RowHolder(len(x), self.batch_rows, on_disk)
        return holder.hold((strip[self._order] for _, strip in strips(x)), x.shape[1])

    def sums(self, layers: Sequence[Strips], on_disk: bool) -> Hsic:
        """Compare all held layers. Their Gram matrices can be kept ``on_disk`` too."""
        size, n_rows = len(layers), self._units.n_rows
        total, weighted, plug_in, own, chance = np.zeros((5, size, size))
        lost, n_pairs = np.zeros((self._left_out.shape[1], size, size)), 0
        traces = np.zeros(size)
        for cut in layers[0].cuts:
            rows = self._order[cut]
            batch = self._whole or _Batch(self._units.subset(rows))
            tile = RowHolder(len(rows), max(_TILE_CELLS // (size * len(rows)), 1), on_disk)
            grams, offsets, squares = zip(
                *(batch.gram(layer.read(cut).T, tile) for layer in layers), strict=True
            )
            own += np.array(squares) @ np.array(squares).T
            traces += np.sum(squares, axis=1)
            n_pairs += len(rows) * (len(rows) - 1)
            left_out = self._left_out[rows[batch.rows]]
            for part in batch.products(grams, np.array(offsets)):
                plug_in += part.plain
                total += part.centred
                chance += part.chance
                weighted += part.leaving.sum(axis=0)
                for row, replicate in zip(*_entries(left_out, part.rows), strict=True):
                    lost[replicate] += part.leaving[row]
        # A group takes its pairs with it, in both orders. The last term keeps the replicates' mean.
        shares = self._left_out.sum(axis=0)[:, None, None] / n_rows
        replicates = total - 2 * lost + 2 * shares * (weighted - total)
        plug_in = own + (plug_in - own) * (n_rows * (n_rows - 1) / n_pairs)
        ranks = traces**2 / np.maximum(plug_in.diagonal(), 1e-300)
        return Hsic(np.concatenate([total[None], replicates]), plug_in, chance, ranks)


def _entries(matrix: sparse.csr_array, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return ``matrix[rows].nonzero()``, without the cost of making that matrix."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    places = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return places, matrix.indices[starts[0] : starts[-1]]


class _Products(NamedTuple):
    """What some rows of the Gram matrices add to each (layer, layer) of `Hsic`."""

    rows: slice
    plain: np.ndarray
    centred: np.ndarray
    chance: np.ndarray
    #: (row, layer, layer): what is lost with each row when its group is left out.
    leaving: np.ndarray


class _Batch:
    """Centres the Gram matrices of some rows, which are rotated so that the groups' sums lead.

    Crossed groups have no such rotation. Each of their rows stands as a sum.
    """

    def __init__(self, units: Units) -> None:
        self._n_groups = units.n_units
        group = np.arange(units.n_rows) if units.crossed else units.codes[:, 0]
        _, first, sizes = np.unique(group, return_index=True, return_counts=True)
        #: The row in whose place each rotated row stands.
        self.rows = np.concatenate([first, np.setdiff1d(np.arange(len(group)), first)])
        self._n_sums, self._group = len(first), group[self.rows]
        self._roots = np.sqrt(sizes, dtype=np.float32)
        self._summing = (sparse.diags_array(1 / self._roots) @ Units(group).incidence).astype(
            np.float32
        )
        members = units.incidence[:, self.rows]
        unrelated = (members.T @ members).toarray() == 0
        # An offset a, for each row, adds a[i] * root[j] + root[i] * a[j]; a contrast's root is 0.
        roots, n_sums = np.sqrt(sizes), self._n_sums
        self._loads = (unrelated[:, :n_sums] * self._roots).astype(np.float32)
        diagonal = np.maximum(unrelated[:, :n_sums] @ sizes, 1e-9)
        normal = np.outer(roots, roots) * unrelated[:n_sums, :n_sums]
        normal[np.diag_indices(n_sums)] = diagonal[:n_sums] * (1 + 1e-12)
        self._inverse, self._diagonal = np.linalg.inv(normal), diagonal[n_sums:]
        leverage = np.zeros(unrelated.shape)
        leverage[:, :n_sums] = np.outer(
            np.append(self._inverse.diagonal(), 1 / self._diagonal), sizes
        )
        leverage[:n_sums, :n_sums] += np.outer(roots, roots) * self._inverse
        kept = 1 - leverage - leverage.T
        usable = unrelated & (kept > 1e-6) & (self._n_groups >= _LEAST_GROUPS)
        self._weights = (usable / np.sqrt(np.maximum(kept, 1e-6))).astype(np.float32)

    def gram(self, x: np.ndarray, holder: RowHolder) -> tuple[Strips, np.ndarray, np.ndarray]:
        """Return a layer's Gram matrix, the offsets that centre it, and its rows' squares."""
        n_sums, rotated = self._n_sums, x[self.rows]
        if n_sums < len(x):
            # Householder's reflection, which turns a group's first row into its sum.
            sums = self._summing @ x
            pivots = (sums + rotated[:n_sums]) / (self._roots[:, None] + 1)
            rotated[n_sums:] -= pivots[self._group[n_sums:]]
            rotated[:n_sums] = sums
        gram = rotated @ rotated.T
        totals = np.vecdot(gram[:, :n_sums], self._loads)
        offsets = np.append(self._inverse @ totals[:n_sums], totals[n_sums:] / self._diagonal)
        return (
            holder.hold([gram], len(x)),
            offsets.astype(np.float32),
            np.vecdot(x, x).astype(float),
        )

    def products(self, grams: Sequence[Strips], offsets: np.ndarray) -> Iterator[_Products]:
        """Multiply the layers' Gram matrices, a few rows at a time.

        A group that is left out also changes the others' centring. The factors allow for that.
        """
        n_sums, n = self._n_sums, max(self._n_groups, _LEAST_GROUPS)
        is_sum = (np.arange(len(self.rows)) < n_sums)[:, None, None]
        with_sums = (n - 2) ** 2 / (n - 1) / np.where(is_sum, n - 4, n - 3)
        with_contrasts = np.where(is_sum, (n - 2) / (n - 3), 1)
        for rows, tile in side_by_side(grams):
            plain = _row_products(tile).sum(axis=0, dtype=float)
            tile[:, :, :n_sums] -= offsets.T[rows, :, None] * self._roots
            roots = self._roots[rows]
            tile[: len(roots)] -= roots[:, None, None] * offsets
            tile *= self._weights[rows, None]
            sums, contrasts = _row_products(tile[:, :, :n_sums]), _row_products(tile[:, :, n_sums:])
            centred = sums.sum(axis=0, dtype=float) + contrasts.sum(axis=0, dtype=float)
            chance = _chance(sums, n_sums) + _chance(contrasts, len(self.rows) - n_sums)
            leaving = with_sums[rows] * sums + with_contrasts[rows] * contrasts
            yield _Products(rows, plain, centred, chance, leaving)


def _chance(products: np.ndarray, n_columns: int) -> np.ndarray:
    """Return the variance of summed row products, if each row's entries were paired at random."""
    squares = products.diagonal(axis1=1, axis2=2).astype(float)
    return np.asarray(2 * squares.T @ squares / max(n_columns - 1, 1))


def _row_products(tile: np.ndarray) -> np.ndarray:
    return np.asarray(tile @ tile.transpose(0, 2, 1))
