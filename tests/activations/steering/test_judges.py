"""Classifiers against their pipeline, and the forms that a function may take."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
import transformers
from elicited import TOKENIZER

from probestats.activations.runtime.loading import Loading
from probestats.activations.steering.judges import load_judge
from probestats.stores import ProbestatsError, ProbestatsWarning

PROMPTS, REPLIES = ["It is", "Iron", "Gold", "Why?"], [" so", " is not so", "", "No"]


def classifier(labels, **changes):
    config = tiny.model("distilbert").config
    config.update({"id2label": dict(enumerate(labels)), **changes})
    torch.manual_seed(0)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    return transformers.TextClassificationPipeline(model=network, tokenizer=TOKENIZER, device="cpu")


def scores(source, label=None, prompt=None, in_chat=True, replies=REPLIES):
    judge = load_judge(source, label, prompt, Loading(), in_chat=in_chat)
    return judge.score(PROMPTS, replies, lambda _: None), judge.bounds


def piped(pipeline, texts, label, **options):
    results = pipeline(texts, top_k=None, **options)
    return [next(one["score"] for one in result if one["label"] == label) for result in results]


def test_a_saved_classifier_gives_the_probability_of_its_second_label(tmp_path):
    pipeline = classifier(["sad", "glad"])
    pipeline.model.save_pretrained(tmp_path)
    TOKENIZER.save_pretrained(tmp_path)
    given, bounds = scores(tmp_path)
    np.testing.assert_allclose(given, piped(pipeline, REPLIES, "glad"), atol=1e-5)
    assert bounds == (0, 1)


def test_outside_a_chat_the_classifier_reads_the_whole_text():
    pipeline, texts = classifier(["a", "b", "c"]), ["It is so", "Iron is not so", "Gold", "Why? No"]
    given, _ = scores(pipeline, "A", in_chat=False)
    np.testing.assert_allclose(given, piped(pipeline, texts, "a"), atol=1e-5)


def test_labels_that_exclude_no_other_are_scored_each_alone():
    pipeline = classifier(["a", "b"], problem_type="multi_label_classification")
    np.testing.assert_allclose(scores(pipeline)[0], piped(pipeline, REPLIES, "b"), atol=1e-5)


def test_a_single_output_is_an_unbounded_score():
    pipeline = classifier(["reward"])
    given, bounds = scores(pipeline)
    expected = piped(pipeline, REPLIES, "reward", function_to_apply="none")
    np.testing.assert_allclose(given, expected, atol=1e-5)
    assert bounds is None


def test_a_text_is_not_cut_silently():
    with pytest.warns(ProbestatsWarning, match="only the start of 1 texts"):
        scores(classifier(["a", "b"]), replies=[*REPLIES[:3], "so " * 200])


def test_one_of_three_labels_must_be_named():
    with pytest.raises(ProbestatsError, match=r"judge_label.* 'a', 'b', 'c'"):
        scores(classifier(["a", "b", "c"]))


def test_a_model_with_no_trained_head_is_no_judge(tmp_path):
    with pytest.raises(ProbestatsError, match="not a trained classifier"):
        scores(tiny.save(tmp_path))


def test_a_function_may_read_the_prompt_and_decline():
    given, bounds = scores(lambda prompt, reply: np.float32(len(prompt)) if reply else None)
    np.testing.assert_array_equal(given, [5, 4, np.nan, 4])
    assert bounds is None


@pytest.mark.parametrize("judge", [lambda: 1, lambda reply: [1], lambda reply: np.inf, 3])
def test_another_kind_of_judge_is_refused(judge):
    with pytest.raises(ProbestatsError, match="must"):
        scores(judge)
