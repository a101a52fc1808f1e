"""The quick refits of transfer and of cones equal plain fits."""

import numpy as np
import pytest
from kernel_problems import SHAPES, problem, sklearn_logistic

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.learners.lda import ShrinkageLDA
from probestats.analysis.kernels.learners.logistic import Logistic
from probestats.analysis.kernels.learners.mass_mean import MassMean


def jackknife(shape, n_blocks=4):
    x, y, units, splits, rng = problem(*shape)
    kept = resampling.jackknife(units, y, rng, n_blocks)
    return x, y, splits, resampling.jackknife_within(splits.train[1], kept, y)


def test_mass_mean_without_a_block_equals_a_plain_fit():
    x, y, splits, masks = jackknife(SHAPES[0])
    learner = MassMean(x, splits)
    quick = learner.leave_out(y, masks, learner.fit(y, splits.train), 1)
    np.testing.assert_allclose(quick.score(x), learner.fit(y, masks).score(x), atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_lda_without_a_block_solves_the_smaller_problem(shape):
    x, y, splits, masks = jackknife(shape)
    learner = ShrinkageLDA(x, splits, 0.3)
    fits = learner.leave_out(y, masks, learner.fit(y, splits.train), 1)
    ridge = 0.3 * x[masks[0]].var(axis=0).mean() * np.eye(shape[1])
    for mask, direction, intercept in zip(masks, fits.directions, fits.intercepts, strict=True):
        scatter = np.cov(x[mask].T, bias=True) * mask.sum() / masks[0].sum()
        ones, zeros = (x[mask & (y == label)].mean(axis=0) for label in (1, 0))
        expected = np.linalg.solve(0.7 * scatter + ridge, ones - zeros)
        np.testing.assert_allclose(direction, expected, atol=1e-9)
        assert intercept == pytest.approx(-expected @ (ones + zeros) / 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_without_a_block_equals_scikit_learn_at_the_same_penalty(shape):
    x, y, splits, masks = jackknife(shape)
    learner = Logistic(x, splits)
    fitted = learner.fit(y, splits.train)
    scores = learner.leave_out(y, masks, fitted, 1).score(x)
    for mask, own in zip(masks, scores, strict=True):
        expected = sklearn_logistic(x[mask], y[mask], fitted.details["penalty"][1])
        np.testing.assert_allclose(own, expected.decision_function(x), atol=0.005 * own.std())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "make", [MassMean, ShrinkageLDA, lambda x, splits: Logistic(x, splits, 0.01)]
)
def test_many_labellings_at_once_equal_each_alone(make, shape):
    x, y, _, splits, rng = problem(*shape)
    labels, learner = rng.permuted(np.tile(y, (3, 1)), axis=1), make(x, splits)
    expected = np.vstack([learner.fit(one, splits.train[:1]).score(x) for one in labels])
    together = learner.relabel(labels, splits.train[0]).score(x)
    np.testing.assert_allclose(together, expected, atol=0.01 * expected.std())


def test_a_jackknife_never_takes_the_last_row_of_a_class():
    y, kept = np.array([1, 0, 0]), ~np.eye(3, dtype=bool)
    masks = resampling.jackknife_within(np.ones(3, dtype=bool), kept, y)
    assert masks.sum(axis=1).tolist() == [3, 3, 2, 2]
