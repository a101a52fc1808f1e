import itertools

import numpy as np
import pytest
from analysis_cases import assert_close
from scipy.linalg import block_diag, helmert

from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.linalg.hsic import HsicPlan

EVEN = {"rows": np.arange(9), "threes": np.random.default_rng(0).permutation(18) // 3}
UNEVEN = np.repeat(np.arange(8), [1, 2, 5, 1, 3, 3, 4, 2])
CROSSED = np.argwhere(~np.eye(7, dtype=bool))


def layers(codes, seed=0):
    rng, first = np.random.default_rng(seed), codes.reshape(len(codes), -1)[:, 0]
    x = rng.normal(size=(len(codes), 4)) + rng.normal(size=(len(codes), 4))[first]
    y = x @ rng.normal(size=(4, 3)) + rng.normal(size=(len(codes), 3))
    return x - x.mean(axis=0), y - y.mean(axis=0)


def sums(codes, x, y, on_disk=False, **options):
    plan = HsicPlan(Units(codes), np.random.default_rng(0), **options)
    return plan.sums([plan.hold(x, on_disk), plan.hold(y, on_disk)], on_disk)


def ratio(products):
    return products[..., 0, 1] / np.sqrt(products[..., 0, 0] * products[..., 1, 1])


def by_quadruples(x, y, groups):
    """CKA from the mean, over all rows of four distinct groups, of the products of differences."""
    rows = np.indices((len(groups),) * 4).reshape(4, -1)
    distinct = [groups[a] != groups[b] for a, b in itertools.combinations(rows, 2)]
    i, j, k, m = rows[:, np.all(distinct, axis=0)]
    a, b = (np.vecdot(z[i] - z[j], z[k] - z[m]) for z in (x, y))
    return a @ b / np.sqrt((a @ a) * (b @ b))


@pytest.mark.parametrize("groups", EVEN.values(), ids=EVEN)
def test_even_groups_give_the_u_statistic(groups):
    x, y = layers(groups)
    assert_close(ratio(sums(groups, x, y).replicates[0]), by_quadruples(x, y, groups), rtol=1e-5)


@pytest.mark.parametrize("groups", EVEN.values(), ids=EVEN)
def test_each_replicate_leaves_out_one_group(groups):
    x, y = layers(groups)
    kept = groups != np.unique(groups)[:, None]
    expected = [by_quadruples(x[rows], y[rows], groups[rows]) for rows in kept]
    assert_close(np.sort(ratio(sums(groups, x, y).replicates[1:])), np.sort(expected), rtol=1e-5)


def by_regression(x, y, codes, rotation):
    """Regress each Gram matrix on an effect for each row, and scale residuals by their leverage."""
    codes = codes.reshape(len(codes), -1)
    i, j = np.nonzero(np.triu(~(codes[:, None, :, None] == codes[:, None]).any(axis=(2, 3))))
    ones, own = rotation.sum(axis=1), np.eye(len(codes))
    design = own[i] * ones[j, None] + own[j] * ones[i, None]
    residual = np.eye(len(i)) - design @ np.linalg.pinv(design)
    a, b = (
        residual @ (rotation @ z @ z.T @ rotation.T)[i, j] / np.sqrt(residual.diagonal())
        for z in (x, y)
    )
    return a @ b / np.sqrt((a @ a) * (b @ b))


def test_uneven_groups_equal_the_regression():
    rotation = block_diag(*(helmert(size, full=True) for size in np.bincount(UNEVEN)))
    x, y = layers(UNEVEN)
    expected = by_regression(x, y, UNEVEN, rotation)
    assert_close(ratio(sums(UNEVEN, x, y).replicates[0]), expected, rtol=1e-5)


def test_uneven_groups_are_near_the_u_statistic():
    x, y = layers(UNEVEN)
    assert_close(ratio(sums(UNEVEN, x, y).replicates[0]), by_quadruples(x, y, UNEVEN), atol=0.01)


def test_crossed_groups_equal_the_regression():
    x, y = layers(CROSSED)
    expected = by_regression(x, y, CROSSED, np.eye(len(x)))
    assert_close(ratio(sums(CROSSED, x, y).replicates[0]), expected, rtol=1e-5)


def test_the_plug_in_is_the_squared_norm_of_the_cross_products():
    x, y = layers(UNEVEN)
    assert_close(sums(UNEVEN, x, y).plug_in[0, 1], np.square(x.T @ y).sum(), rtol=1e-5)


def test_batches_estimate_what_all_pairs_give():
    groups = np.arange(900) // 2
    x, y = layers(groups)
    whole, batched = sums(groups, x, y), sums(groups, x, y, n_batches=4)
    # Leaving out three quarters of the pairs moves a ratio by about 2 / 900.
    assert_close(ratio(batched.replicates[0]), ratio(whole.replicates[0]), atol=0.01)
    assert_close(ratio(batched.plug_in), ratio(whole.plug_in), atol=0.01)
    assert_close(ratio(batched.replicates[1:]).std(), ratio(whole.replicates[1:]).std(), rtol=0.1)


def test_files_give_what_memory_gives():
    x, y = layers(UNEVEN)
    on_disk, in_memory = (sums(UNEVEN, x, y, on_disk).replicates for on_disk in (True, False))
    assert_close(on_disk, in_memory, rtol=1e-5)


@pytest.mark.parametrize("n_rows", [10_000, 100_000])
def test_the_pairs_for_each_row_do_not_grow_with_the_rows(n_rows):
    assert HsicPlan(Units(np.arange(n_rows)), np.random.default_rng(0)).batch_rows <= 625
