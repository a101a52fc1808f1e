"""Permute numbers or classes by letting like groups trade all their values."""

from __future__ import annotations

import numpy as np

from ..inference.resampling import Splits, morsels
from ..inference.units import Units


def traded(
    y: np.ndarray,
    units: Units,
    datasets: np.ndarray,
    splits: Splits,
    n_draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (draw, row) values that keep the design and break any link to the activations.

    Groups trade within their fold, which keeps folds stratified. One with a single value in each
    data set trades with any such group that has the same data sets. Any other trades row by row,
    with a group that has as many rows in each. No rows of a group are taken to be exchangeable.
    Units must not be crossed.
    """
    if all(np.ptp(y[datasets == code]) == 0 for code in np.unique(datasets)):
        datasets = np.zeros_like(datasets)  # The target is a property of the data set.
    group = units.codes[:, 0]
    order = np.lexsort([datasets, group])
    group, datasets, values = group[order], datasets[order], y[order]
    opens_cell = (np.diff(group, prepend=-1) != 0) | (np.diff(datasets, prepend=-1) != 0)
    changes = ~opens_cell & (values != np.roll(values, 1))
    varies = np.bincount(group, changes) > 0
    # A slot holds one value to be traded: that of a row, or that of a whole cell.
    opens_slot = opens_cell | varies[group]
    slot, given = np.cumsum(opens_slot) - 1, values[opens_slot]
    first_slot = slot[np.searchsorted(group, np.arange(units.n_units))]
    place = np.empty(len(y), dtype=int)
    place[order] = slot - first_slot[group]

    make_up = np.zeros((units.n_units, datasets.max() + 3), dtype=int)
    np.add.at(make_up, (group[opens_slot], datasets[opens_slot]), 1)
    make_up[group, -1], make_up[:, -2] = splits.fold[order], varies
    kind = np.unique(make_up, axis=0, return_inverse=True)[1]
    by_kind = np.argsort(kind, kind="stable")
    position = np.argsort(by_kind)[units.codes[:, 0]]

    draws = np.empty((n_draws, len(y)), dtype=y.dtype)
    for some in morsels(n_draws, len(y)):
        lots = kind[by_kind] + rng.random((some.stop - some.start, units.n_units)) / 2
        donors = first_slot[by_kind][lots.argsort(axis=1)]
        draws[some] = given[donors[:, position] + place]
    return draws
