"""A layer that is too large for memory, worked on a few features at a time.

Means, regressions and inner products treat each feature alone or add up over features, so a
strip of all rows and a few features is all that they need at once. The functions here take an
array or `Strips`, so that a kernel is written once for both.
"""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import slices

#: Arrays are cut up too, which keeps temporary copies small.
_STRIP_CELLS, _LEAST_WIDTH = 2**21, 256


class Strips:
    """A (row, feature) matrix of which ``read(columns)`` gives each of ``cuts`` in turn."""

    # Makes ``array @ strips`` defer to __rmatmul__, and other arithmetic fail.
    __array_ufunc__ = None

    def __init__(self, n_rows: int, cuts: list[slice], read: Callable[[slice], np.ndarray]) -> None:
        self.shape, self.cuts, self.read = (n_rows, cuts[-1].stop), cuts, read

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[np.ndarray], shape: tuple[int, int], width: int, dtype: DTypeLike
    ) -> Strips:
        """Turn successive blocks of rows into strips of ``width`` features, in a temporary file."""
        cuts, file, row = slices.cuts(shape[1], width), _File(shape[0], dtype), 0
        for block in blocks:
            for columns in cuts:
                file.write(columns, block[:, columns], row)
            row += len(block)
        return cls(shape[0], cuts, file.read)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> Strips:
        return Strips(len(np.arange(len(self))[rows]), self.cuts, lambda at: self.read(at)[rows])

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(sum(strip @ vectors[columns] for columns, strip in strips(self)))

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        return per_feature(self, lambda strip: weights @ strip)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(per_feature(self, lambda strip: strip), dtype=dtype)


Matrix = np.ndarray | Strips


def strips(x: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each strip with the features that it holds."""
    if isinstance(x, Strips):
        return ((columns, x.read(columns)) for columns in x.cuts)
    width = max(_LEAST_WIDTH, _STRIP_CELLS // max(len(x), 1))
    return ((columns, x[:, columns]) for columns in slices.cuts(x.shape[1], width))


def per_feature(x: Matrix, function: Callable[[np.ndarray], Any]) -> np.ndarray:
    """Join the (..., feature) values of a function that treats each feature alone."""
    return np.concatenate([function(strip) for _, strip in strips(x)], axis=-1)


def transformed(x: Matrix, function: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    """Apply a function that treats each feature alone and keeps the shape; to `Strips`, on use."""
    if isinstance(x, Strips):
        return Strips(len(x), x.cuts, lambda columns: function(x.read(columns)))
    return function(x)


def centred(x: Matrix, dtype: DTypeLike, rows: np.ndarray | None = None) -> Matrix:
    """Copy some ``rows`` less their mean, for many products: into memory, or into a file."""
    n_rows = len(x) if rows is None else int(rows.sum())

    def centre(strip: np.ndarray, out: np.ndarray) -> np.ndarray:
        chosen = strip if n_rows == len(x) else strip[rows]
        return np.asarray(np.subtract(chosen, chosen.mean(axis=0), out=out))

    if isinstance(x, Strips):
        file = _File(n_rows, dtype)
        for columns, strip in strips(x):
            file.write(columns, centre(strip, np.empty((n_rows, strip.shape[1]), dtype)))
        return Strips(n_rows, x.cuts, file.read)
    copy = np.empty((n_rows, x.shape[1]), dtype)
    for columns, strip in strips(x):
        centre(strip, copy[:, columns])
    return copy


def as_index(mask: np.ndarray) -> slice | np.ndarray:
    """Return the rows of a mask; as a slice, which copies nothing, if they lie together."""
    return slices.run_or_rows(np.flatnonzero(mask))


def take_rows(x: Matrix, mask: np.ndarray) -> Matrix:
    """Return the rows of a mask, to be read only."""
    return x[as_index(mask)]


class _File:
    """Strips, one after another, in a nameless file that goes with this object or its process."""

    def __init__(self, n_rows: int, dtype: DTypeLike) -> None:
        self._n_rows, self._dtype = n_rows, np.dtype(dtype)
        self._file = tempfile.TemporaryFile(prefix="probestats-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, columns: slice, values: np.ndarray, row: int = 0) -> None:
        self._seek(columns, row)
        self._file.write(np.ascontiguousarray(values, dtype=self._dtype).data)

    def read(self, columns: slice) -> np.ndarray:
        strip = np.empty((self._n_rows, columns.stop - columns.start), self._dtype)
        self._seek(columns, 0)
        if self._file.readinto(strip.data) != strip.nbytes:
            raise OSError("The temporary copy of a layer was cut short.")
        return strip

    def _seek(self, columns: slice, row: int) -> None:
        cells = columns.start * self._n_rows + row * (columns.stop - columns.start)
        self._file.seek(cells * self._dtype.itemsize)
