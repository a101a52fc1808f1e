import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from probestats.analysis.kernels.inference.means import Mean, Shift, mean_between
from probestats.analysis.kernels.inference.units import Units


@given(st.integers(0, 1000))
def test_a_means_pvalue_is_the_level_at_which_its_interval_reaches_0(seed):
    skewed = np.random.default_rng(seed).exponential(size=30) * (-1) ** seed
    mean = Mean.of(skewed - 0.1 * (seed % 25) + 1.2, np.ones(30, dtype=bool), Units(np.arange(30)))
    pvalue = mean.pvalue()
    assert 0 <= pvalue <= 1
    if 1e-8 < pvalue < 0.5:
        assert np.abs(mean.estimate(1 - pvalue).interval).min() == pytest.approx(0, abs=1e-6)
    low, high = mean.estimate(0.95).interval
    assert (pvalue < 0.05) == (low * high > 0)


def within_one(moves):
    size = len(moves)
    limits = np.array([[-1.0], [1.0]]) * np.ones(size)
    return Mean.within(moves, np.ones(size, dtype=bool), Units(np.arange(size)), limits)


def test_where_nothing_moves_the_bounds_are_wilsons_on_the_share_that_may():
    quantile = stats.t.ppf(0.975, 11)
    share = quantile**2 / (12 + quantile**2)
    assert within_one(np.zeros(12)).estimate(0.95).interval == pytest.approx((-share, share))


@given(st.integers(0, 1000))
def test_limits_only_widen_an_interval_and_never_change_whether_it_excludes_0(seed):
    moves = np.random.default_rng(seed).normal(seed % 7 / 20 - 0.15, 0.1, 20).clip(-1, 1)
    plain = Mean.of(moves, None, Units(np.arange(20))).estimate(0.95)
    bounded = within_one(moves).estimate(0.95)
    assert bounded.low <= plain.low
    assert plain.high <= bounded.high
    assert (plain.low * plain.high > 0) == (bounded.low * bounded.high > 0)


@pytest.mark.parametrize(("size", "could"), [(0.01, True), (0.6, False)])
def test_only_a_small_shift_could_be_cancelled_by_unseen_groups(size, could):
    assert within_one(size + np.linspace(0, 0.002, 20)).could_be_cancelled(0.95) == could


def turned(up, down, size=20):
    moves = np.repeat([1.0, -1.0, 0.0], [up, down, size - up - down])
    return Shift.of_moves(moves, Units(np.arange(size)), room=1, largest=1)


@given(st.integers(0, 15), st.integers(0, 5))
def test_a_binary_shifts_interval_is_possible_and_agrees_with_its_test(up, down):
    shift = turned(up, down).tested(0.95)
    assert -1 <= shift.low <= shift.value <= shift.high <= 1
    assert (shift.pvalue < 0.05) == (shift.low * shift.high > 0)


def test_one_group_that_turns_back_does_not_hide_all_the_others():
    wilson = 2 * np.array(proportion_confint(19, 20, method="wilson")) - 1
    assert turned(19, 1).estimate(0.95).interval == pytest.approx(wilson)
    assert turned(19, 1).pvalue() < 1e-4


def test_a_mean_at_an_end_of_its_range_has_wilsons_bound():
    quantile = stats.t.ppf(0.975, 11)
    mean = mean_between(np.ones(12), Units(np.arange(12)), np.array([1, 5]), 0.95)
    assert mean.interval == pytest.approx((1, 1 + 4 * quantile**2 / (12 + quantile**2)))
