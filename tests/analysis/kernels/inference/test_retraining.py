import numpy as np
import pytest
from scipy import stats

from probestats.analysis.kernels.inference.resampling import jackknife_within
from probestats.analysis.kernels.inference.retraining import TrainingBlocks, retrained
from probestats.analysis.kernels.inference.scores import Scorer
from probestats.analysis.kernels.inference.units import Units
from probestats.analysis.kernels.learners.base import class_weights

Y = np.arange(240) % 2
UNITS, TRAIN = Units(np.arange(240) // 2), np.arange(240) < 40


@pytest.fixture(scope="module")
def blocks():
    return TrainingBlocks.draw(UNITS, TRAIN, Y, np.random.default_rng(0))


def transfer(x, blocks):
    """A mass-mean probe from the first 20 pairs, on the other 100."""
    weights = np.subtract(*class_weights(Y, jackknife_within(TRAIN, blocks.kept, Y)))
    scorer, replicates = Scorer(Y[~TRAIN], UNITS.subset(~TRAIN)), weights @ x @ x[~TRAIN].T
    return retrained(scorer(replicates[0]), replicates, blocks, ~TRAIN, scorer, 0.95)


def test_each_training_group_is_in_one_block_and_no_other_group_in_any(blocks):
    assert ((~blocks.kept).sum(axis=0) == TRAIN).all()


def test_crossed_rows_are_lost_with_either_of_their_units():
    codes = np.argwhere(~np.eye(8, dtype=bool))
    everything = np.ones(len(codes), dtype=bool)
    drawn = TrainingBlocks.draw(Units(codes), everything, codes[:, 0] * 0, np.random.default_rng(0))
    assert ((~drawn.kept).sum(axis=0) == 2).all()


def test_the_mixtures_have_the_moments_of_standard_normal_ones(blocks):
    np.testing.assert_allclose(blocks.mixtures.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(np.cov(blocks.mixtures.T, bias=True), np.eye(20), atol=1e-12)


def test_with_a_noiseless_test_set_the_test_is_students_on_the_training_pairs(blocks):
    x = np.where(TRAIN, np.random.default_rng(0).standard_normal(240) + Y / 2, Y)[:, None]
    expected = stats.ttest_rel(x[1:40:2, 0], x[:40:2, 0]).pvalue
    assert transfer(x, blocks).pvalue == pytest.approx(expected)


def test_with_a_noiseless_training_set_the_intervals_are_those_of_the_fitted_probe(blocks):
    x = np.where(TRAIN, Y - 0.5, np.random.default_rng(0).standard_normal(240) + Y - 0.5)[:, None]
    cell = transfer(x, blocks)
    for name, score in cell.fitted.items():
        assert cell.expected[name].interval == pytest.approx(score.interval(0.95), abs=1e-9)


def test_an_auroc_near_1_from_a_doubtful_direction_has_an_interval_down_to_chance(blocks):
    noise = np.random.default_rng(0).standard_normal(240)
    noise[TRAIN] += Y[TRAIN] * (0.3 - np.subtract(noise[1:40:2], noise[:40:2]).mean())
    cell = transfer((noise + 10 * Y * ~TRAIN)[:, None], blocks)
    assert cell.fitted["auroc"].interval(0.95)[0] > 0.95
    assert cell.expected["auroc"].low < 0.5


def of_clean_scores(blocks, offsets=0.0, rivals=None):
    """A probe that parts the classes widely, and whose refits differ by ``offsets`` alone."""
    scorer = Scorer(Y[~TRAIN], UNITS.subset(~TRAIN))
    replicates = np.tile(Y[~TRAIN] - 0.5, (21, 1))
    replicates[1:] += offsets
    return retrained(scorer(replicates[0]), replicates, blocks, ~TRAIN, scorer, 0.95, rivals)


def test_a_doubtful_threshold_widens_the_accuracy_and_not_the_auroc(blocks):
    error = 0.2
    cell = of_clean_scores(blocks, error / np.sqrt(19) * np.resize([1, -1], (20, 1)))
    # At the end of the offset's interval, this share of probes puts all rows on one side.
    lost = stats.norm.sf(0.5 / error + 0.25 - stats.t.ppf(0.975, 19))
    assert cell.expected["accuracy"].low < 1 - lost / 2 < cell.fitted["accuracy"].interval(0.95)[0]
    assert cell.expected["auroc"].interval == of_clean_scores(blocks).expected["auroc"].interval


def test_the_interval_reaches_the_score_of_a_rival_setting(blocks):
    rival = np.where(np.arange(200) < 40, 0.5 - Y[~TRAIN], Y[~TRAIN] - 0.5)
    alone, contested = (of_clean_scores(blocks, rivals=one) for one in (None, rival[None]))
    assert alone.expected["accuracy"].low > 0.95
    assert 0.79 < contested.expected["accuracy"].low < 0.8
