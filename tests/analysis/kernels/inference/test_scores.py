import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from probestats.analysis.kernels.inference.scores import METRICS, Scorer, many_aurocs, many_scores
from probestats.analysis.kernels.inference.units import Units

#: Labels and scores, with many ties and extreme values, and both classes present.
TIED_SCORES = st.lists(
    st.tuples(st.integers(0, 1), st.sampled_from([-2.5, -0.0, 0.0, 1e-30, 1.0, 3e30])),
    max_size=30,
).map(lambda rows: tuple(map(np.array, zip(*rows, (0, 1.0), (1, -2.5), strict=True))))


@given(TIED_SCORES)
def test_metrics_equal_scikit_learns_with_ties(labelled_scores):
    y, scores = labelled_scores
    by_metric = Scorer(y, Units(np.arange(len(y))))(scores)
    expected = {
        "auroc": metrics.roc_auc_score(y, scores),
        "accuracy": metrics.accuracy_score(y, scores > 0),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, scores > 0),
    }
    assert {name: score.value for name, score in by_metric.items()} == pytest.approx(expected)
    assert many_aurocs(y[None], scores[None])[0] == pytest.approx(expected["auroc"])


@given(TIED_SCORES)
def test_intervals_have_a_width_and_hold_the_score_within_0_and_1(labelled_scores):
    y, scores = labelled_scores
    by_metric = Scorer(y, Units(np.arange(len(y))))(scores)
    for name in ("auroc", "accuracy", "balanced_accuracy"):
        low, high = by_metric[name].interval(0.95)
        assert 0 <= low <= by_metric[name].value <= high <= 1
        assert low < high


def clustered_scores(rng):
    """Return labels, scores and groups: 300 groups of 4 rows, which share half their noise."""
    group = np.arange(1200) // 4
    y = group % 2
    return y, y - 0.5 + rng.standard_normal(300)[group] / 2 + rng.standard_normal(1200) / 2, group


def test_the_error_of_accuracy_agrees_with_cluster_robust_regression():
    y, scores, group = clustered_scores(np.random.default_rng(0))
    error = np.linalg.norm(Scorer(y, Units(group))(scores)["accuracy"].influence)
    robust = sm.OLS(((scores > 0) == y).astype(float), np.ones(1200)).fit(
        cov_type="cluster", cov_kwds={"groups": group}
    )
    assert error == pytest.approx(robust.bse[0], rel=0.005)


def test_the_error_of_the_auroc_agrees_with_a_bootstrap_of_groups():
    rng = np.random.default_rng(0)
    y, scores, group = clustered_scores(rng)
    error = np.linalg.norm(Scorer(y, Units(group))(scores)["auroc"].influence)
    draws = (np.arange(1200).reshape(300, 4)[rng.integers(300, size=(1000, 300))]).reshape(1000, -1)
    # A standard deviation from 1,000 draws is good to 2.2%.
    assert error == pytest.approx(many_aurocs(y[draws], scores[draws]).std(), rel=0.08)


def test_a_perfect_score_gets_wilsons_interval_on_the_number_of_groups():
    y = np.arange(4000) // 4 % 2
    interval = Scorer(y, Units(np.arange(4000) // 4))(y - 0.5)["accuracy"].interval(0.95)
    assert interval == pytest.approx(proportion_confint(1000, 1000, method="wilson"), abs=2e-5)


def test_ties_stay_within_their_own_draw():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(40, 30))
    scores = rng.integers(-2, 2, size=(40, 30)) * 1.0
    scores[::3] = 1.0
    expected = list(map(metrics.roc_auc_score, labels, scores))
    np.testing.assert_allclose(many_aurocs(labels, scores), expected)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "auroc"])
def test_a_few_large_groups_cannot_rule_out_groups_that_fail(metric):
    y, units = np.arange(240) % 2, Units(np.arange(240) // 12)
    scores = 1.5 * (2 * y - 1) + np.random.default_rng(0).standard_normal(240)
    score = Scorer(y, units)(scores)[metric]
    # One sample of 20 groups in 20 lacks a kind of group that has this share.
    share = stats.binomtest(0, 20, alternative="less").proportion_ci().high
    expected = (1 - share) * score.value + share * (1 - score.value)
    assert score.interval(0.95)[0] == pytest.approx(expected)
    assert score.pvalue() >= stats.binomtest(20, 20, alternative="greater").pvalue


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize("balance", [0.3, 0.5])
def test_the_error_at_the_median_agrees_with_a_bootstrap_that_cuts_again(metric, balance):
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < balance).astype(int)
    scores = 2.5 * y + rng.standard_normal(3000)
    again = [
        many_scores(y[None, rows], scores[None, rows] - np.median(scores[rows]))
        for rows in rng.integers(3000, size=(1000, 3000))
    ]
    expected = np.std(again, axis=0)[METRICS.index(metric), 0]
    error = Scorer(y, Units(np.arange(3000))).at_median(scores)[metric].error
    assert error == pytest.approx(expected, rel=0.1)
