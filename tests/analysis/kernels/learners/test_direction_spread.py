import numpy as np
import pytest
from kernel_problems import all_rows, problem
from scipy import stats

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.learners.direction_spread import bootstrap_spread, confidence_cone
from probestats.analysis.kernels.learners.mass_mean import MassMean


def test_feature_intervals_agree_with_scipys_bootstrap():
    x, y, _, splits, rng = problem(600, 4)
    learner = MassMean(x, splits)
    bootstrap = resampling.Bootstrap.draw(Units(np.arange(600)), 2000, rng)
    spread = bootstrap_spread(learner, y, learner.fit(y, all_rows(y)), bootstrap, 0.95)
    reference = stats.bootstrap(
        (x[y == 1], x[y == 0]),
        lambda ones, zeros, axis: ones.mean(axis) - zeros.mean(axis),
        n_resamples=2000,
        method="percentile",
        rng=rng,
    )
    np.testing.assert_allclose(spread.margins, 1.96 * reference.standard_error, rtol=0.08)


def jackknifed_mean(rows):
    return np.vstack([rows.mean(axis=0), (rows.sum(axis=0) - rows) / (len(rows) - 1)])


def test_in_two_dimensions_the_cone_is_students_interval_across_the_direction():
    across = np.random.default_rng(0).standard_normal(30)
    rows = np.column_stack([np.full(30, 2.0), across - across.mean()])
    margin = stats.t.ppf(0.975, 29) * stats.sem(across)
    assert confidence_cone(jackknifed_mean(rows), 0.95) == pytest.approx(
        np.degrees(np.arcsin(margin / 2))
    )


def test_error_along_the_direction_hardly_widens_the_cone():
    noise = np.random.default_rng(0).standard_normal((40, 2)) * [1, 0.2]
    cones = [confidence_cone(jackknifed_mean([5, 0] + noise * [k, 1]), 0.95) for k in (0, 1)]
    assert cones[1] == pytest.approx(cones[0], rel=0.1)


def test_a_direction_of_length_0_may_point_anywhere():
    assert confidence_cone(np.zeros((11, 3)), 0.95) == 180
