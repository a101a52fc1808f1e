"""The scores of numbers and of many classes equal their references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.targets.class_scores import ClassScorer, count_confusions
from probestats.analysis.kernels.targets.number_scores import NumberScorer

N = 240
GROUP = np.arange(N) // 3
UNITS = Units(GROUP)


def numbers(seed=0):
    """Targets and predictions with ties."""
    rng = np.random.default_rng(seed)
    y = rng.standard_normal(N).round(1)
    return y, (0.7 * y + 0.6 * rng.standard_normal(N)).round(1)


def jackknife_error(statistic, *columns):
    left = [statistic(*(column[group != GROUP] for column in columns)) for group in set(GROUP)]
    return np.sqrt((len(left) - 1) * np.var(left))


def spearman(y, predicted):
    return stats.spearmanr(y, predicted).statistic


@pytest.mark.parametrize(("name", "reference"), [("r2", metrics.r2_score), ("spearman", spearman)])
def test_a_score_of_numbers_and_its_error_equal_the_reference(name, reference):
    y, predicted = numbers()
    scorer = NumberScorer(y, UNITS)
    score = scorer(predicted)[name]
    assert score.value == pytest.approx(reference(y, predicted))
    assert scorer.values(predicted[None])[scorer.metrics.index(name)] == pytest.approx(score.value)
    assert score.error == pytest.approx(jackknife_error(reference, y, predicted), rel=0.03)


@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_the_targets_unit_changes_nothing(scale, shift):
    y, predicted = numbers()
    plain = NumberScorer(y, UNITS)(predicted)
    moved = NumberScorer(scale * (y + shift), UNITS)(scale * (predicted + shift))
    for name, score in plain.items():
        assert moved[name].interval(0.95) == pytest.approx(score.interval(0.95), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_test_agrees_with_the_interval(seed):
    y, predicted = numbers(seed)
    faint = predicted / 20 + np.random.default_rng(10 + seed).standard_normal(N) / 6
    for score in NumberScorer(y, UNITS)(faint).values():
        pvalue = score.pvalue(either_side=True)
        assert min(np.abs(score.interval(1 - pvalue))) == pytest.approx(0, abs=1e-6)


def test_perfect_and_constant_predictions_have_finite_intervals():
    y, _ = numbers()
    perfect, constant = (NumberScorer(y, UNITS)(own) for own in (y, np.full(N, y.mean())))
    for name in perfect:
        assert perfect[name].interval(0.95) == pytest.approx((1, 1), abs=1e-6)
        low, high = constant[name].interval(0.95)
        assert -0.2 < low <= 1e-9
        assert -1e-9 <= high < 0.2


def test_the_scores_of_classes_equal_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.choice(4, N, p=[0.5, 0.3, 0.1, 0.1])
    scores = np.eye(4)[y] + rng.standard_normal((N, 4))
    scorer, named = ClassScorer(y, UNITS, 4), scores.argmax(axis=1)
    references = metrics.accuracy_score, metrics.balanced_accuracy_score
    values = [reference(y, named) for reference in references]
    own = list(scorer(scores).values())
    assert [score.value for score in own] == pytest.approx(values)
    assert scorer.values(scores[None])[:, 0] == pytest.approx(values)
    errors = [jackknife_error(reference, y, named) for reference in references]
    assert [score.error for score in own] == pytest.approx(errors, rel=0.05)
    assert [score.chance for score in own] == [np.mean(y == 0), 0.25]
    np.testing.assert_array_equal(count_confusions(y, scores), metrics.confusion_matrix(y, named))
