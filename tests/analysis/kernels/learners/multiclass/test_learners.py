"""The methods for many classes equal scikit-learn's, and their shortcuts equal plain refits."""

from functools import partial

import numpy as np
import pytest
from kernel_problems import SHAPES, all_rows, problem
from scipy.special import softmax
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.learners.multiclass.class_means import ClassLDA, ClassMeans
from probestats.analysis.kernels.learners.multiclass.softmax import Softmax

K = 4
LEARNERS = [ClassMeans, ClassLDA, partial(Softmax, penalty=0.01)]


def classes(shape, signal=0.5):
    x, _, units, splits, rng = problem(*shape)
    y = rng.choice(K, len(x), p=[0.4, 0.25, 0.2, 0.15]).astype(np.int8)
    return x + signal * rng.standard_normal((K, shape[1]))[y], y, units, splits, rng


@pytest.mark.parametrize("shape", SHAPES)
def test_class_means_equal_the_nearest_centroid(shape):
    x, y, _, splits, _ = classes(shape)
    scores = ClassMeans(x, splits, K).fit(y, splits.train).score(x)
    expected = [NearestCentroid().fit(x[rows], y[rows]).predict(x) for rows in splits.train]
    np.testing.assert_array_equal(scores.argmax(axis=2), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_lda_equals_the_textbook_formula_with_scikit_learns_shrinkage(shape):
    x, y, _, splits, _ = classes(shape)
    means, shrinkage = (
        np.array([x[y == k].mean(axis=0) for k in range(K)]),
        ledoit_wolf_shrinkage(x),
    )
    within = np.cov((x - means[y]).T, bias=True)
    shrunk = (1 - shrinkage) * within + shrinkage * x.var(axis=0).mean() * np.eye(shape[1])
    gaps = x[:, None] - means
    distances = np.vecdot(gaps @ np.linalg.inv(shrunk), gaps)
    scores = ClassLDA(x, splits, K).fit(y, all_rows(y)).score(x)[0]
    np.testing.assert_allclose(softmax(scores, axis=1), softmax(-distances / 2, axis=1), atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_equals_scikit_learns(shape):
    x, y, _, splits, _ = classes(shape)
    fits = Softmax(x, splits, K).fit(y, all_rows(y))
    weights = 1 / (K * np.bincount(y)[y] * fits.details["penalty"][0])
    centred = x - x.mean(axis=0)
    model = LogisticRegression(solver="newton-cg", tol=1e-10).fit(centred, y, sample_weight=weights)
    np.testing.assert_allclose(fits.directions[0], model.coef_, atol=1e-4)
    np.testing.assert_allclose(
        softmax(fits.score(x)[0], axis=1), model.predict_proba(centred), atol=1e-4
    )


def test_logistic_stays_finite_on_classes_that_lie_far_apart():
    x, y, _, splits, _ = classes(SHAPES[1], signal=300)
    scores = Softmax(x, splits, K).fit(y, splits.train).score(x)
    assert (splits.out_of_fold(scores).argmax(axis=1) == y).all()


@pytest.mark.parametrize("make", LEARNERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_permutations_equal_refits(make, shape):
    x, y, _, splits, rng = classes(shape)
    learner, labels = make(x, splits, K), rng.permuted(np.tile(y, (3, 1)), axis=1)
    refits = [splits.out_of_fold(learner.fit(own, splits.train).score(x)) for own in labels]
    # Permutations are solved in float32, so a near tie may fall the other way.
    assert (learner.null_scores(labels) == np.argmax(refits, axis=2)).mean() > 0.98


@pytest.mark.parametrize("make", LEARNERS)
def test_the_jackknife_is_near_plain_refits(make):
    x, y, units, splits, rng = classes(SHAPES[0])
    learner = make(x, splits, K)
    masks = np.vstack([all_rows(y), resampling.jackknife(units, y, rng, 20)])
    fast = learner.leave_out(y, masks, learner.fit(y, masks[:1]), 0).directions
    plain = learner.fit(y, masks).directions
    np.testing.assert_allclose(fast[0], plain[0], atol=2e-3)
    moves = [(one[1:] - one[1:].mean(axis=0)).ravel() for one in (fast, plain)]
    assert np.corrcoef(moves)[0, 1] > 0.97
