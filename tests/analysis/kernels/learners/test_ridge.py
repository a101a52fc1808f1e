"""Ridge regression equals scikit-learn's, and its shortcuts equal plain refits."""

import numpy as np
import pytest
from kernel_problems import SHAPES, all_rows, problem
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV

from probestats.analysis.kernels.inference import resampling
from probestats.analysis.kernels.learners.ridge import PENALTIES, Ridge


def numbers(shape):
    x, _, units, splits, rng = problem(*shape)
    return x, x[:, :3].sum(axis=1) + rng.standard_normal(len(x)), units, splits, rng


def by_sklearn(x, y, penalty):
    return linear_model.Ridge(alpha=penalty * len(y), solver="svd").fit(x, y)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_fit_equals_scikit_learns(shape):
    x, y, _, splits, _ = numbers(shape)
    fits = Ridge(x, splits).fit(y, splits.train)
    for number, rows in enumerate(splits.train):
        expected = by_sklearn(x[rows], y[rows], fits.details["penalty"][number])
        np.testing.assert_allclose(fits.directions[number], expected.coef_, atol=1e-8)
        np.testing.assert_allclose(fits.score(x)[number], expected.predict(x), rtol=1e-8)


def test_in_folds_the_penalty_is_that_of_a_grid_search():
    x, y, _, splits, _ = numbers((120, 60))
    total, folds = x.var(axis=0).sum(), zip(splits.train, splits.test, strict=True)
    search = GridSearchCV(
        linear_model.Ridge(),
        {"alpha": PENALTIES * total * 0.8 * len(y)},
        scoring="neg_mean_squared_error",
        cv=[tuple(map(np.flatnonzero, pair)) for pair in folds],
    ).fit(x, y)
    chosen = Ridge(x, splits).fit(y, all_rows(y)).details["penalty"]
    assert 0 < search.best_index_ < len(PENALTIES) - 1
    assert chosen == pytest.approx(PENALTIES[search.best_index_] * total)


@pytest.mark.parametrize("shape", [(120, 60), (60, 70)])
def test_with_single_rows_the_fit_is_that_of_ridge_cv(shape):
    x, y, _, splits, _ = numbers(shape)
    fits = Ridge(x, splits, groups=np.arange(len(y))).fit(y, all_rows(y))
    expected = linear_model.RidgeCV(PENALTIES * x.var(axis=0).sum() * len(y)).fit(x, y)
    assert fits.details["penalty"] * len(y) == pytest.approx(expected.alpha_)
    np.testing.assert_allclose(fits.directions[0], expected.coef_, atol=1e-7)


@pytest.mark.parametrize("width", [20, 90])
def test_uneven_groups_choose_the_penalty_that_leaving_each_out_does(width):
    x, y, _, splits, rng = numbers((60, width))
    groups = rng.integers(15, size=len(y))
    x, y = x + 2 * rng.standard_normal((15, width))[groups], y + 2 * rng.standard_normal(15)[groups]
    alphas, losses = PENALTIES * x.var(axis=0).sum() * len(y), 0
    for held in groups == np.unique(groups)[:, None]:
        model = linear_model.Ridge(alphas).fit(x[~held], np.tile(y[~held, None], len(alphas)))
        losses += ((model.predict(x[held]) - y[held, None]) ** 2).sum(axis=0)
    chosen = Ridge(x, splits, groups=groups).fit(y, all_rows(y)).details["penalty"]
    assert chosen * len(y) == pytest.approx(alphas[losses.argmin()])


@pytest.mark.parametrize("groups", [None, np.arange(120) // 2])
def test_a_fit_uses_nothing_of_its_test_rows(groups):
    x, y, _, splits, rng = numbers(SHAPES[0])
    fits, test = Ridge(x, splits, groups=groups).fit(y, splits.train[:1]), splits.test[0]
    x[test], y[test] = 9 * rng.standard_normal(x[test].shape), 0
    again = Ridge(x, splits, groups=groups).fit(y, splits.train[:1])
    np.testing.assert_allclose(again.directions, fits.directions, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_permutations_equal_refits(shape):
    x, y, _, splits, rng = numbers(shape)
    learner, labels = Ridge(x, splits, 0.01), rng.permuted(np.tile(y, (3, 1)), axis=1)
    expected = [splits.out_of_fold(learner.fit(own, splits.train).score(x)) for own in labels]
    np.testing.assert_allclose(learner.null_scores(labels), expected, atol=1e-3)
    one = learner.fit(labels[0], splits.train[:1])
    np.testing.assert_allclose(learner.relabel(labels, splits.train[0]).score(x)[:1], one.score(x))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_jackknife_equals_refits_with_the_same_alpha(shape):
    x, y, units, splits, rng = numbers(shape)
    learner = Ridge(x, splits)
    full = learner.fit(y, all_rows(y))
    kept = resampling.jackknife(units, np.zeros(len(y), dtype=int), rng, 5)
    masks, alpha = np.vstack([all_rows(y), kept]), full.details["penalty"][0] * len(y)
    expected = [by_sklearn(x[rows], y[rows], alpha / rows.sum()).predict(x) for rows in masks]
    np.testing.assert_allclose(learner.leave_out(y, masks, full, 0).score(x), expected, rtol=1e-7)


def test_constant_activations_predict_the_mean():
    x, y, _, splits, _ = numbers(SHAPES[0])
    fits = Ridge(np.ones_like(x), splits).fit(y, all_rows(y))
    np.testing.assert_allclose(fits.score(x), y.mean())
