"""Named unions, and leaving each topic out."""

from functools import partial

import numpy as np
import pytest
from analysis_cases import TOPICS, any_targets, assert_close, value, with_column

from probestats import analysis
from probestats.stores import ProbestatsError, ProbestatsWarning

STORE = any_targets()
APART = with_column(STORE, dataset=STORE["topic"])
transfer = partial(analysis.transfer, layers=1, n_resamples=0, center="train")


@pytest.mark.parametrize("target", ["label", "size", "colour"])
def test_leaving_out_equals_a_loop_over_the_topics(target):
    result = transfer(STORE, target=target, leave_out="topic")
    assert result["estimate"].dims == ("metric", "layer", "test")
    for name in TOPICS:
        others = [[other for other in TOPICS if other != name]]
        alone = transfer(APART, target=target, train=others, test=name).squeeze(["train", "test"])
        assert_close(result["estimate"].sel(test=name), alone["estimate"])
    assert (result["pvalue_adjusted"].min("metric") < 0.001).all()


def test_a_reversed_topic_is_shown_to_point_the_wrong_way():
    result = transfer(APART, target="flipped", train="art", n_resamples=20).squeeze()
    cells = result.sel(metric="spearman")
    assert np.sign(cells["estimate"]).values.tolist() == [1, 1, -1]
    assert (cells["pvalue_adjusted"] < 0.001).all()
    assert (cells["shuffled_low"] < 0).all()
    assert (cells["shuffled_high"] > 0).all()


def test_r2_is_bounded_only_for_the_probes_that_were_fitted():
    result = transfer(APART, target="size", train="art", test="law").squeeze()
    assert (result["ci_low"] < result["fitted_low"]).values.tolist() == [False, True]
    assert ["these very probes" in words for words in result["estimand"].values] == [True, False]


def test_the_confusions_of_a_transfer_give_its_accuracies():
    result = transfer(
        APART, target="colour", train="art", method="logistic", n_resamples=5
    ).squeeze()
    counts = result["confusion"].values
    assert_close(np.trace(counts, axis1=1, axis2=2) / 60, value(result, "accuracy"))


def test_groups_that_span_topics_are_held_out_of_training():
    spanning = with_column(STORE, topic=TOPICS[np.arange(180) % 3])
    assert transfer(spanning, leave_out="topic")["cross_fitted"].all()


def test_a_topic_too_small_to_score_still_trains():
    topics = np.where(np.arange(180) < 4, "tiny", STORE["topic"])
    with pytest.warns(ProbestatsWarning, match="'tiny' helped to train"):
        result = transfer(with_column(STORE, topic=topics), leave_out="topic")
    assert sorted(result["test"].values) == list(TOPICS)


@pytest.mark.parametrize(
    "given", [{"land": ["art", "law"]}, {"land": "art+law"}, "land=art+law", ["land=art+law"]]
)
def test_a_union_takes_its_name_on_either_side(given):
    named = transfer(APART, train=given, test="sea")
    assert named["train"].values.tolist() == ["land"]
    assert_close(named["estimate"], transfer(APART, train="art+law", test="sea")["estimate"])
    assert transfer(APART, train="sea", test=given)["n_statements"].sel(test="land") == 120


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"leave_out": "topic", "train": "art"}, "sets both train and test"),
        ({"leave_out": "absent"}, "no column 'absent'"),
        ({"leave_out": "topic", "datasets": "art"}, "2 to 200 values"),
        ({"leave_out": "label"}, "No value of 'label' can be left out"),
        ({"train": {"art": "law"}}, "'art' names both"),
        ({"train": {"land": ["art", "air"]}}, "no data set 'air'"),
        ({"train": {}}, "must each name"),
    ],
)
def test_sets_that_make_no_sense_are_refused(options, words):
    with pytest.raises(ProbestatsError, match=words):
        transfer(APART, **options)


def test_shuffled_labels_keep_no_pattern_from_the_order_within_groups():
    ordered = with_column(APART, it=STORE["label"] + STORE["flipped"] / 50)
    result = transfer(ordered, target="it", train="art", test="law", n_resamples=40)
    assert value(result, "spearman", "shuffled_low") < -0.1
