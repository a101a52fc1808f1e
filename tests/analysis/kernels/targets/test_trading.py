"""Permutations of numbers and classes keep the design."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from probestats.analysis.kernels.inference.resampling import cross_validation
from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.targets.trading import traded


def draws_of(y, group, datasets, rng):
    units = Units(group)
    splits = cross_validation(units, datasets, rng)
    return traded(y, units, datasets, splits, 20, rng), splits.fold


@given(st.integers(0, 10**6))
def test_every_group_gets_all_the_values_of_one_group_of_its_fold(seed):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 4, 30)))
    y, datasets = rng.standard_normal(len(group)), rng.integers(2, size=len(group))
    draws, fold = draws_of(y, group, datasets, rng)
    order = np.argsort(y)
    for values in draws[:5]:
        donor = order[np.searchsorted(y[order], values)]
        assert sorted(donor) == list(range(len(y)))
        assert (fold[donor] == fold).all()
        assert (datasets[donor] == datasets).all()
        assert len({*zip(group, group[donor], strict=True)}) == 30


def test_groups_of_one_value_trade_whatever_their_sizes():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), np.arange(1, 41))
    draws, _ = draws_of(group * 1.0, group, np.zeros_like(group), rng)
    assert (draws != group).mean() > 0.8
    assert all(len({*zip(group, values, strict=True)}) == 40 for values in draws)
