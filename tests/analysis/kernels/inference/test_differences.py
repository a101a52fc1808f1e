import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from probestats.analysis.kernels.inference.differences import Difference
from probestats.analysis.kernels.inference.scores import proportion
from probestats.analysis.kernels.inference.units import Units

OUTCOMES = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=6, max_size=60)


def sides(outcomes, groups=None):
    units = Units(np.arange(len(outcomes)) if groups is None else groups)
    return [proportion(column, units) for column in np.array(outcomes, dtype=float).T]


@given(OUTCOMES, st.booleans())
def test_the_test_rejects_where_the_interval_excludes_0(outcomes, fitted):
    gap = Difference(*sides(outcomes), fitted=fitted).tested(0.95)
    assert -1 <= gap.low <= gap.value <= gap.high <= 1
    assert (gap.pvalue < 0.05) == (gap.low * gap.high > 0)


@given(OUTCOMES)
def test_swapping_the_sides_mirrors_the_result(outcomes):
    first, second = sides(outcomes)
    forward, backward = (
        Difference(*pair).tested(0.95) for pair in ((first, second), (second, first))
    )
    np.testing.assert_allclose(forward, -backward, atol=1e-7)


def test_in_a_large_sample_fixed_predictors_get_the_paired_t_interval():
    rng = np.random.default_rng(0)
    outcomes = rng.standard_normal((20_000, 1)) + rng.standard_normal((20_000, 2)) > [-1, -0.9]
    expected = stats.ttest_rel(*outcomes.T.astype(float)).confidence_interval()
    bounds = Difference(*sides(outcomes), fitted=False).interval(0.95)
    assert bounds == pytest.approx(expected, abs=0.02 * (expected.high - expected.low))


def test_probes_that_never_disagreed_may_still_differ_on_a_few_groups():
    low, high = Difference(*sides([(1, 1)] * 160, np.arange(160) // 4)).interval(0.95)
    # One sample of 40 groups in 20 lacks a kind of group that makes up 7%.
    assert low < -0.07 < 0.07 < high


def test_one_huge_group_leaves_the_test_a_number():
    groups = np.repeat(range(6), [24, 2, 2, 2, 2, 2])
    assert 0 < Difference(*sides([(1, 0)] * 34, groups)).pvalue() < 1
