"""Notice a few features or statements that are so large that they decide an analysis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.text.messages import listing
from ..kernels.linalg.out_of_core import Matrix, strips
from .sample import StoreSample

#: Massive is this many times the median variance, which is ten times the usual size.
_TIMES_MEDIAN = 100
#: They count if they hold these shares of all variance. In real models a few features often hold
#: half of it, and probes still work; a few rows never should.
_OF_FEATURES, _OF_ROWS = 0.95, 0.5
_MOST_FEATURES = 8


class Massive(NamedTuple):
    """The positions of one layer's massive features and rows, the largest first."""

    features: list[int]
    rows: list[int]


def find_massive(x: Matrix, datasets: np.ndarray) -> Massive:
    """Measure one layer, given each row's data set.

    A data set can be far out as a whole, as when it ends in another token. That is no fault, so
    its rows are then measured among themselves.
    """
    features, rows = _measure(x)
    sizes = np.bincount(datasets)
    for code in np.flatnonzero(np.bincount(datasets[rows], minlength=len(sizes)) > sizes / 2):
        own = np.flatnonzero(datasets == code)
        rows = [row for row in rows if datasets[row] != code] + own[_measure(x[own]).rows].tolist()
    return Massive(features, rows)


def _measure(x: Matrix) -> Massive:
    by_feature, by_row = np.empty(x.shape[1]), np.zeros(len(x))
    for columns, strip in strips(x):
        # A median, because massive rows would drag the mean away from all the others.
        offsets = strip - np.median(strip[:: len(x) // 32 + 1], axis=0)
        by_feature[columns] = np.einsum("ij,ij->j", offsets, offsets)
        by_row += np.einsum("ij,ij->i", offsets, offsets)
    rows = _dominant(by_row, _OF_ROWS, len(by_row))
    return Massive([] if rows else _dominant(by_feature, _OF_FEATURES, _MOST_FEATURES), rows)


def _dominant(squares: np.ndarray, share: float, most: int) -> list[int]:
    varying = squares[squares > 0]
    largest = np.argsort(-squares)[:most]
    largest = largest[squares[largest] > _TIMES_MEDIAN * np.median(varying if len(varying) else 0)]
    return list(largest.tolist()) if squares[largest].sum() > share * squares.sum() else []


def caution_about_massive(sample: StoreSample, layers: Sequence[Massive], scaled: bool) -> None:
    """Name what was found in any layer. If ``scaled``, the features' sizes do not matter."""
    features = dict.fromkeys(feature for layer in layers for feature in layer.features)
    sample.caution_about_layers(
        [bool(layer.features) and not scaled for layer in layers],
        f"the features {listing(features)} hold over {_OF_FEATURES:.0%} of the variance, and can "
        "hide what the others show. Probes take standardize=True (--standardize); elsewhere leave "
        "them out with store.drop_isel(feature=...).",
    )
    rows = list(dict.fromkeys(row for layer in layers for row in layer.rows))
    sample.caution_about_layers(
        [bool(layer.rows) for layer in layers],
        f"{len(rows)} statements, such as {listing(sample.table['text'][rows[:3]])}, are over ten "
        "times as far out as the others, and hold most of the variance. They may have been read "
        "at an attention sink. Leave them out, or extract them at another token.",
    )
