import numpy as np
import pandas as pd
import pytest
from analysis_cases import assert_close, interval, mean_difference, quick_probe, rows_of, value
from sklearn.metrics import roc_auc_score

from probestats import analysis
from probestats.analysis import World, simulate
from probestats.stores import ProbestatsError, ProbestatsWarning


@pytest.fixture(scope="module")
def on_topic1(topics):
    return analysis.probe(topics, datasets="topic1", layers=[2])


def test_the_direction_is_the_difference_of_the_class_means(on_topic1, topics):
    assert_close(on_topic1["direction"][0], mean_difference(rows_of(topics, "topic1"), 2))


def test_folds_keep_groups_whole(on_topic1, topics):
    folds = pd.Series(on_topic1["fold"].values)
    assert set(folds) == set(range(5))
    assert set(folds.groupby(rows_of(topics, "topic1")["group"].values).nunique()) == {1}


def test_held_out_scores_and_their_auroc_equal_plain_numpy(on_topic1, topics):
    store = rows_of(topics, "topic1")
    x = store["activations"].sel(layer=2).values.astype(float)
    y = store["label"].values
    expected = np.empty(len(y))
    for number in range(5):
        test = on_topic1["fold"].values == number
        ones, zeros = (x[~test & (y == label)].mean(axis=0) for label in (1, 0))
        expected[test] = (x[test] - (ones + zeros) / 2) @ (ones - zeros)
    assert_close(on_topic1["score"][:, 0], expected)
    assert value(on_topic1, "auroc") == pytest.approx(roc_auc_score(y, expected))


@pytest.fixture(scope="module")
def on_unbalanced_noise():
    return analysis.probe(simulate(World(600, 300, "flat", balance=0.1, signal=0)), n_resamples=200)


def test_noise_has_no_identified_direction(on_unbalanced_noise):
    assert on_unbalanced_noise["cone"] == 180


def test_unequal_classes_flatter_accuracy_but_not_balanced_accuracy(on_unbalanced_noise):
    low, high = interval(on_unbalanced_noise, "balanced_accuracy")
    assert value(on_unbalanced_noise, "accuracy") > 0.6
    assert low < 0.5 < high


@pytest.fixture(scope="module")
def auroc_by_layer():
    """The AUROC in three layers, of which only the middle one has a signal."""
    store = simulate(World(400, 16, "flat", signal=0.8), n_layers=3)
    store["activations"][:, [0, 2]] = np.random.default_rng(0).standard_normal((400, 2, 16))
    return analysis.probe(store, n_resamples=99).sel(metric="auroc")


def test_only_the_layer_with_a_signal_is_tied_for_best(auroc_by_layer):
    assert auroc_by_layer["tied_for_best"].values.tolist() == [False, True, False]


def test_only_the_layer_with_a_signal_is_significant(auroc_by_layer):
    first, middle, last = auroc_by_layer["pvalue_adjusted"].values
    assert middle < 0.05 <= first
    assert last >= 0.05


def test_every_fold_chooses_the_layer_with_a_signal(auroc_by_layer):
    assert set(auroc_by_layer["chosen_layer"].values) == {1}


def test_the_band_for_all_layers_is_wider_than_each_interval(auroc_by_layer):
    assert (auroc_by_layer["band_low"] < auroc_by_layer["ci_low"]).all()


def test_shuffled_labels_score_at_chance(auroc_by_layer):
    assert auroc_by_layer["shuffled_baseline"].values == pytest.approx(0.5, abs=0.02)


@pytest.fixture(scope="module")
def on_negation(topics):
    return analysis.probe(topics, target="negated", layers=0, n_resamples=39)


def test_any_binary_column_can_be_the_target(on_negation):
    assert value(on_negation, "auroc", "pvalue") == 1 / 40


def test_a_target_of_two_words_is_the_same_as_one_of_numbers(on_negation, topics):
    mood = topics["negated"].copy(data=np.where(topics["negated"], "sad", "glad"))
    result = analysis.probe(
        topics.assign_coords(mood=mood), target="Mood", layers=0, n_resamples=39
    )
    assert_close(result["estimate"], on_negation["estimate"], rtol=0)
    assert result.attrs["parameters"]["positive"] == "sad"


@pytest.mark.parametrize("target", ["n_tokens", "minus_one_to_one"])
def test_a_target_of_a_few_whole_numbers_needs_its_kind(target, topics):
    store = topics.assign_coords(minus_one_to_one=topics["label"] - topics["negated"])
    with pytest.raises(ProbestatsError, match="classes or amounts"):
        analysis.probe(store, target=target)


def test_centring_that_would_erase_the_target_is_refused(topics):
    with pytest.raises(ProbestatsError, match="center='train'"):
        analysis.probe(topics, target="negated", center="dataset")


def test_pooling_data_sets_with_unlike_class_shares_is_warned_of(topics):
    skewed = (topics["label"] == 1) | (topics["dataset"] == "topic0") | (np.arange(480) % 8 == 0)
    with pytest.warns(ProbestatsWarning, match="just by telling them apart"):
        quick_probe(topics.isel(statement=skewed.values), datasets=["topic0", "topic1"])


def test_too_few_permutations_are_warned_of(small_store):
    with pytest.warns(ProbestatsWarning, match="nothing can be significant. Raise n_resamples"):
        analysis.probe(small_store, n_resamples=9)


def test_too_few_groups_that_can_trade_labels_are_warned_of():
    store = simulate(World(20, 4, signal=3))
    rank = np.argsort(np.argsort(store["label"].values, kind="stable"))
    with pytest.warns(ProbestatsWarning) as caught:
        quick_probe(store.assign_coords(dataset=("statement", rank % 10)), n_resamples=200)
    assert any("Few groups can trade labels" in str(warning.message) for warning in caught)
