"""The resampling engine. Every scheme yields labels or weights shaped (draw, row).

A fold is a row of zeros and ones, a bootstrap resample a row of counts, and a permutation a row
of labels, so each method is written once, for many rows at a time. Draws are made before any
layer is read; all layers then share them, whatever the number of workers.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..slices import cuts
from .units import Units

N_FOLDS = 5
_BATCH_CELLS, _LEAST_BATCH = 2**22, 128
_MORSEL_CELLS = 2**16
_JACKKNIFE_BLOCKS = 40


@dataclass(frozen=True)
class Splits:
    """Boolean (split, row) masks. Each row is tested once, and shares no unit with its training."""

    train: np.ndarray
    test: np.ndarray
    #: The share of units that each split holds out.
    held_out: np.ndarray

    @property
    def fold(self) -> np.ndarray:
        """For each row, the split that tests it."""
        return np.asarray(self.test.argmax(axis=0))

    def used_by(self, rows: np.ndarray) -> np.ndarray:
        """Mark the splits that test any row of a mask."""
        return np.asarray(self.test[:, rows].any(axis=1))

    def within(self, rows: np.ndarray) -> Splits:
        """Return the same splits on the rows of a mask, leaving out those that test none."""
        used = self.used_by(rows)
        return Splits(self.train[used][:, rows], self.test[used][:, rows], self.held_out[used])

    def out_of_fold(self, values: np.ndarray) -> np.ndarray:
        """From (split, row, ...) values, pick for each row those of the split that tests it."""
        return np.asarray(values[self.fold, np.arange(self.test.shape[1])])

    def inside(self, masks: np.ndarray, y: np.ndarray) -> InnerSplits:
        """Split each training mask again, for choices that must not see its test rows."""
        train = masks[:, None] & self.train
        test = masks[:, None] & self.test
        usable = test.any(axis=2) & can_fit(train, y)
        owner = np.nonzero(usable)[0]
        # Leaving out folds a then b, or b then a, is one fit.
        keys = [np.packbits(mask).tobytes() for mask in train[usable]]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        fit = np.array([numbers[key] for key in keys], dtype=int)
        return InnerSplits(
            train[usable][np.unique(fit, return_index=True)[1]], fit, owner, test[usable]
        )


@dataclass(frozen=True)
class InnerSplits:
    """Check i belongs to the mask ``owner[i]``, and scores ``test[i]`` with ``train[fit[i]]``."""

    train: np.ndarray
    fit: np.ndarray
    owner: np.ndarray
    test: np.ndarray


def can_fit(masks: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark the (..., row) masks that have every class of ``y``; or, of floats, two values.

    The two are broadcast against each other.
    """
    if y.dtype.kind == "f":
        own = np.broadcast_to(y, np.broadcast_shapes(y.shape, masks.shape))
        least = own.min(axis=-1, where=masks, initial=np.inf)
        return np.asarray(least < own.max(axis=-1, where=masks, initial=-np.inf))
    classes = range(max(int(y.max()), 1) + 1)
    return np.asarray(np.all([(masks & (y == code)).any(axis=-1) for code in classes], axis=0))


def batches(n_draws: int, n_rows: int) -> list[slice]:
    """Cut draws into batches of bounded memory, each worth a pass over a layer."""
    return cuts(n_draws, max(_LEAST_BATCH, _BATCH_CELLS // n_rows))


def morsels(n_draws: int, n_rows: int) -> list[slice]:
    """Cut draws into pieces that stay in the processor's cache through many small steps."""
    return cuts(n_draws, max(1, _MORSEL_CELLS // n_rows))


def cross_validation(units: Units, strata: np.ndarray, rng: np.random.Generator) -> Splits:
    """Deal units into folds that are alike in ``strata``.

    A crossed row is tested by a fit that has seen none of the folds that its units lie in.
    """
    shuffled = rng.permutation(units.n_units)
    fold = np.empty(units.n_units, dtype=int)
    is_crossed = units.sums(units.distinct[:, 1:].any(axis=1)) > 0
    plain_rows = ~is_crossed[units.codes[:, 0]]
    dealt = shuffled
    if (~is_crossed).sum() >= N_FOLDS and np.bincount(strata[plain_rows]).max() >= N_FOLDS:
        dealt = shuffled[is_crossed[shuffled]]
        groups, kinds = units.codes[plain_rows, 0], strata[plain_rows]
        fold[groups] = _stratified_folds(tuple(kinds.tolist()), tuple(shuffled[groups].tolist()))
    fold[dealt] = np.arange(len(dealt)) % N_FOLDS
    touched = np.bitwise_or.reduce(1 << fold[units.codes], axis=1)
    keys = np.unique(touched)[:, None]
    held_out = np.bitwise_count(keys[:, 0]) / N_FOLDS
    return Splits((touched & keys) == 0, touched == keys, held_out)


@lru_cache(maxsize=16)
def _stratified_folds(kinds: tuple[int, ...], groups: tuple[int, ...]) -> np.ndarray:
    """Return each row's fold. It is slow, and the analyses of one store ask for the same ones."""
    fold = np.empty(len(kinds), dtype=int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, rows) in enumerate(
            StratifiedGroupKFold(N_FOLDS).split(kinds, kinds, groups)
        ):
            fold[rows] = number
    return fold


@dataclass(frozen=True)
class Bootstrap:
    """How often each unit was drawn in each resample."""

    units: Units
    counts: np.ndarray

    @classmethod
    def draw(cls, units: Units, n_resamples: int, rng: np.random.Generator) -> Bootstrap:
        """Draw units with replacement."""
        size = units.n_units
        counts = np.empty((n_resamples, size), dtype=np.uint8)
        for some in morsels(n_resamples, size):
            drawn = rng.integers(size, size=(len(counts[some]), size))
            drawn += size * np.arange(len(drawn))[:, None]
            counts[some] = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        return cls(units, counts)

    def weights(self, y: np.ndarray) -> Iterator[np.ndarray]:
        """Yield row weights in batches, leaving out resamples that lack a class."""
        classes = np.stack([y == 0, y == 1], axis=1).astype(np.float32)
        for batch in batches(len(self.counts), self.units.n_rows):
            weights = self.units.row_weights(self.counts[batch])
            usable = (weights @ classes).all(axis=1)
            if usable.any():
                yield weights if usable.all() else weights[usable]


def halves(units: Units, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return (draw, 2, row) masks of two halves that share no unit."""
    first = rng.permuted(np.tile(np.arange(units.n_units) % 2, (n_draws, 1)), axis=1)
    return np.stack([units.row_weights(first), units.row_weights(1 - first)], axis=1) > 0


def permutations(
    y: np.ndarray,
    units: Units,
    datasets: np.ndarray,
    splits: Splits,
    n_draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (draw, row) labels that keep the design and break any link to the activations.

    One draw serves a group's rows in all data sets, so twins stay twins. A group with one label
    per data set trades labels with a like group of its fold, which keeps folds stratified. A
    balanced group swaps its two labels or not, which stays valid however its rows depend on each
    other. Any other group is shuffled inside. Units must not be crossed.
    """
    datasets, size, ones = _class_counts(y, units, datasets)
    group, n_datasets = units.codes[:, 0], size.shape[1]
    cell = group * n_datasets + datasets
    single, balanced = _kinds_of_group(size, ones)

    flips = rng.integers(2, size=(n_draws, units.n_units), dtype=np.int8)
    flips *= balanced
    labels = np.take(flips, group, axis=1)
    labels ^= y.astype(np.int8)

    fold = np.empty(units.n_units, dtype=int)
    fold[group] = splits.fold
    _, kind = np.unique(np.column_stack([fold, size > 0]), axis=0, return_inverse=True)
    for number in np.unique(kind[single]):
        traders = single & (kind == number)
        members, rows = np.flatnonzero(traders), np.flatnonzero(traders[group])
        given = (ones[members] > 0).astype(np.int8).ravel()
        place, traded = np.searchsorted(members, group[rows]), np.arange(len(members)) * n_datasets
        for some in morsels(n_draws, len(rows)):
            donors = rng.permuted(np.tile(traded, (some.stop - some.start, 1)), axis=1)
            labels[some, rows] = given[np.take(donors, place, axis=1) + datasets[rows]]

    by_cell = np.argsort(cell, kind="stable")
    starts = np.searchsorted(cell[by_cell], np.arange(size.size + 1))
    for number in np.flatnonzero(~single & ~balanced):
        keys = rng.random((n_draws, int(size[number].max())))
        for own in number * n_datasets + np.flatnonzero(size[number]):
            rows = by_cell[starts[own] : starts[own + 1]]
            labels[:, rows] = y[rows][keys[:, : len(rows)].argsort(axis=1)]
    return np.asarray(labels)


def trainable(labels: np.ndarray, splits: Splits) -> np.ndarray:
    """Mark the (draw, row) labels that leave both classes in the training rows of every split."""
    train = splits.train.T.astype(np.float32)
    ones = np.concatenate([labels[some] @ train for some in morsels(*labels.shape)])
    return np.asarray(((ones > 0) & (ones < splits.train.sum(axis=1))).all(axis=1))


def shuffles_inside(y: np.ndarray, units: Units, datasets: np.ndarray) -> bool:
    """Say whether `permutations` takes the rows of some group to be exchangeable."""
    return not np.logical_or(*_kinds_of_group(*_class_counts(y, units, datasets)[1:])).all()


def _class_counts(y: np.ndarray, units: Units, datasets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the data sets to permute within, and the (group, data set) counts of rows and ones."""
    if all(np.ptp(y[datasets == dataset]) == 0 for dataset in np.unique(datasets)):
        datasets = np.zeros_like(datasets)  # The target is a property of the data set.
    members = np.eye(datasets.max() + 1)[datasets]
    return datasets, units.sums(members), units.sums(members * y[:, None])


def _kinds_of_group(size: np.ndarray, ones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the groups with one label in each data set, and those balanced in each."""
    single = np.asarray(((ones == 0) | (ones == size)).all(axis=1))
    return single, np.asarray((2 * ones == size).all(axis=1))


def jackknife(
    units: Units, strata: np.ndarray, rng: np.random.Generator, n_blocks: int = _JACKKNIFE_BLOCKS
) -> np.ndarray:
    """Return (replicate, row) masks that each leave out one block of units."""
    stratum = np.empty(units.n_units, dtype=int)
    stratum[units.codes] = strata[:, None]
    order = np.lexsort([rng.permutation(units.n_units), stratum])
    n_blocks = min(units.n_units, n_blocks)
    block = np.argsort(order) % n_blocks
    return units.row_weights(block != np.arange(n_blocks)[:, None]) > 0


def jackknife_within(mask: np.ndarray, kept: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a training mask, and then that less each block; a class is never left without rows."""
    masks = mask & kept
    return np.vstack([mask, np.where(can_fit(masks, y)[:, None], masks, mask)])


def jackknife_covariance(replicates: np.ndarray) -> np.ndarray:
    """Return the covariance of estimates from their (estimate, replicate) leave-out values."""
    deviations = replicates - replicates.mean(axis=1, keepdims=True)
    return np.asarray((1 - 1 / replicates.shape[1]) * deviations @ deviations.T)
