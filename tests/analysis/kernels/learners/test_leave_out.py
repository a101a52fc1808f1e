"""The quick refits of transfer and of cones equal plain fits."""

import numpy as np
import pytest
from kernel_problems import SHAPES, problem, sklearn_logistic

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.inference.units import Units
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


def test_logistic_rivals_are_plain_fits_at_the_neighbouring_penalties():
    x, y, splits, _ = jackknife(SHAPES[0])
    learner, checked = Logistic(x, splits), 0
    penalties = learner.fit(y, splits.train).details["penalty"]
    for mask, penalty in zip(splits.train, penalties, strict=True):
        plain = [sklearn_logistic(x[mask], y[mask], penalty * step).coef_[0] for step in (0.1, 10)]
        for direction in (row for fits in learner.rivals(y, mask) for row in fits.directions):
            errors = np.linalg.norm(direction - plain, axis=1) / np.linalg.norm(plain, axis=1)
            assert errors.min() < 0.01
            checked += 1
    assert checked


def test_a_penalty_that_is_given_or_clearly_best_has_no_rival():
    rng = np.random.default_rng(0)
    y, everything = np.arange(400) % 2, np.ones((1, 400), dtype=bool)
    x = rng.standard_normal((400, 2)) + 20 * y[:, None]
    splits = resampling.cross_validation(Units(np.arange(400)), y, rng)
    for penalty in (None, 0.1):
        learner = Logistic(x, splits, penalty)
        learner.fit(y, everything)
        assert learner.rivals(y, everything[0]) == []
