"""Each mode of `elicit` against its prompts written out and run whole."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import torch
import transformers
from elicited import RANDOM_MODEL_WARNINGS, TOKENIZER, elicit, is_long, llama
from plain_runs import plain
from scipy import stats
from tokenizers import Tokenizer, models, pre_tokenizers

from probestats.activations.elicitation import p_true
from probestats.activations.elicitation.asker import Asker
from probestats.core.schema import table_of

pytestmark = RANDOM_MODEL_WARNINGS


def probability(prompt, answer, special=True):
    bare, ids = (
        TOKENIZER(t, add_special_tokens=special).input_ids for t in (prompt, prompt + answer)
    )
    logprobs = plain(llama(), ids)[0].astype(float)
    return np.exp(sum(logprobs[k - 1, ids[k]] for k in range(len(bare), len(ids))))


def judging(question, answer, guesses=""):
    return f"Question: {question}\n{guesses}Proposed answer: {answer}\nIs it True or False? It is"


def verdict(prompt):
    true, false = probability(prompt, " True"), probability(prompt, " False")
    return true / (true + false)


def test_choice_equals_prompts_written_out(tmp_path):
    shot = pd.DataFrame({"question": ["Up?"], "options": [["no", "yes"]], "answer": ["B"]})
    asked = pd.DataFrame(
        {"question": ["X?", "Y?"], "choices": [list("pqr")] * 2, "answer": list("AC")}
    )
    store = elicit(tmp_path / "a", "choice", asked, shots=shot)
    assert (store.attrs["kind"], store.attrs["mode"]) == ("answers", "choice")
    table = table_of(store).set_index(["question", "format"]).sort_index()
    for format, shown, last in (
        ("letters", "yes", "r"),
        ("none_of_the_above", *["none of the above"] * 2),
    ):
        prompt = (
            f"Question: Up?\nA. no\nB. {shown}\nAnswer: B\n\n"
            f"Question: Y?\nA. p\nB. q\nC. {last}\nAnswer:"
        )
        p = np.array([probability(prompt, f" {letter}") for letter in "ABC"])
        rows = table.loc["Y?", format]
        np.testing.assert_allclose(
            rows[["p_true", "answer_mass"]].T, [p / p.sum(), [p.sum()] * 3], 1e-3
        )
        assert (rows["option"].tolist(), rows["correct"].tolist()) == (["p", "q", last], [0, 0, 1])
        assert table.loc["X?", format]["correct"].tolist() == [1, 0, 0]
    rows = table.loc["X?", "true_false"]
    assert rows["correct"].tolist() == [1, 0]
    for option, stored in zip(rows["option"], rows["p_true"], strict=True):
        prompt = f"{judging('Up?', 'yes')} True\n\n{judging('X?', option)}"
        assert stored == pytest.approx(verdict(prompt), rel=1e-3)


def test_chat_and_own_templates(tmp_path):
    own = {"letters": "{options} {question} "}
    store = elicit(tmp_path / "a", "choice", formats=["letters"], shots=0, chat=True, templates=own)
    rows = table_of(store)[:3]
    options = "\n".join(rows["letter"] + ". " + rows["option"])
    prompt = f"<s>user: {options} {rows['question'][0]}</s>assistant:"
    p = np.array([probability(prompt, letter, special=False) for letter in "ABC"])
    np.testing.assert_allclose(rows["p_true"], p / p.sum(), 1e-3)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "a"
    return elicit(path, "p_true", samples=6, judged=2, grading=is_long)


def test_p_true_has_a_graded_row_for_each_judged_sample(judged):
    table = table_of(judged)
    assert len(table) == 6
    assert set(table["correct"]) == {0, 1}
    for row in table.itertuples():
        samples = json.loads(row.samples)
        assert (row.answer, row.label) == (samples[row.sample], is_long(row.answer, None))
        assert row.text == f"Q: {row.question} A: {row.answer}."


def test_p_true_equals_prompts_written_out(judged):
    for row in table_of(judged).itertuples():
        guesses = f"Guesses: {'; '.join(json.loads(row.samples)[:5])}\n"
        assert row.p_true == pytest.approx(verdict(judging(row.question, row.answer)), rel=1e-3)
        compared = verdict(judging(row.question, row.answer, guesses))
        assert row.p_true_compared == pytest.approx(compared, rel=1e-3)


def test_each_variant_of_p_true_has_a_prompt_of_its_own(judged):
    assert (table_of(judged)[list(p_true.VARIANTS)].nunique(axis=1) == 4).all()


def test_claims_are_run_as_extract_runs_them(judged, extract):
    bare = extract(llama(), TOKENIZER, table_of(judged)[["text", "label"]])
    for name in ("activations", "logprob", "n_tokens"):
        np.testing.assert_allclose(judged[name], bare[name], atol=2e-4)


def test_few_shot_verdicts_are_true_to_the_grading(tmp_path, monkeypatch):
    seen, score = [], Asker.score
    monkeypatch.setattr(Asker, "score", lambda *a: seen.append(a[1]) or score(*a))
    elicit(
        tmp_path / "a", "p_true", shots=4, samples=1, variants=["p_true_few_shot"], grading="match"
    )
    assert sorted(said for _, said in seen[0]) == ["False", "False", "True", "True"]
    for prompt, said in seen[0]:
        number = prompt.split()[3]
        assert (f"answer: {number}\n" in prompt) == (said == "True")


CONTEXTS = ["relevant", "wrong", "irrelevant", "relevant 0.5"]
P_IK = {"samples": 8, "contexts": CONTEXTS, "grading": is_long}


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    return elicit(tmp_path_factory.mktemp("sampled") / "a", "p_ik", layers=1, **P_IK)


def test_p_ik_has_a_row_for_each_condition(sampled):
    assert sampled["condition"].values.tolist() == ["none", *CONTEXTS] * 3


def test_each_condition_shows_its_context(sampled):
    for row in table_of(sampled).itertuples():
        n = int(row.right_answer)
        hint = {"relevant": f"See. It is {n}.", "wrong": f"See. It is {n + 1}."}
        hint = {**hint, "relevant 0.5": "See."}.get(row.condition)
        assert hint is None or row.text == f"Question: {row.question}\nHint: {hint}\nAnswer:"
        assert row.condition != "irrelevant" or row.text.count(str(n)) == 1


def test_a_question_is_known_if_most_samples_are_right(sampled):
    for row in table_of(sampled).itertuples():
        assert row.n_samples == 8
        assert row.share_correct == np.mean([len(text) > 4 for text in json.loads(row.samples)])
        assert row.correct == row.label == (row.share_correct > 0.5)


def test_a_users_column_is_kept_beside_a_computed_one_of_its_name(sampled):
    table = table_of(sampled)
    np.testing.assert_array_equal(table["entropy_original"], table["right_answer"].astype(int) / 2)


def test_p_ik_saves_the_states_at_the_prompts_end_after_the_shots(sampled):
    shots = "".join(f"Question: {q}\nAnswer: {q[8]}\n\n" for q in sampled.attrs["shots"]["data"])
    for text, stored in zip(sampled["text"].values, sampled["activations"].values, strict=True):
        states = plain(llama(), TOKENIZER.encode(shots + text))[1]
        np.testing.assert_allclose(stored[0], states[-1], atol=2e-4)


def test_contexts_that_are_not_sampled_lose_only_their_samples(sampled, tmp_path):
    quick = elicit(tmp_path / "b", "p_ik", sample_contexts=False, **P_IK)
    plain_rows = (sampled["condition"] == "none").to_numpy()
    assert (quick["label"][~plain_rows] == -1).all()
    assert quick["share_correct"][~plain_rows].isnull().all()
    assert (quick["samples"] == sampled["samples"])[plain_rows].all()
    stored = quick["activations"].sel(layer=[1])
    np.testing.assert_allclose(stored, sampled["activations"], atol=2e-4)


def coin_model():
    """After anything it says "A", "B" or "b" with chances 0.6, 0.3 and 0.1, and then stops."""
    words = ["?", "</s>", "A", "B", "b", "Answer"]
    core = Tokenizer(models.WordLevel({word: k for k, word in enumerate(words)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    network = tiny.model("llama", vocab_size=6, eos_token_id=1).requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.fill_("norm" in name)
    network.model.embed_tokens.weight[[0, 1, 2, 3, 4, 5], [0, 0, 1, 1, 1, 0]] = 1
    chances = torch.tensor([[0, 0, 0.6, 0.3, 0.1, 0], [0, 1, 0, 0, 0, 0]]).T
    network.lm_head.weight[:, :2] = chances.log().clamp(min=-50) / 32**0.5
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    return {"model": network, "tokenizer": tokenizer}


def test_shares_entropy_and_logprob_of_a_known_distribution(tmp_path):
    asked = pd.DataFrame(
        {"question": ["open", "lettered"], "answers": [["b."], ["x"]], "options": [[], ["x", "y"]]}
    )
    table = table_of(elicit(tmp_path / "a", "p_ik", asked, shots=0, samples=1500, **coin_model()))
    chances = [0.6, 0.3, 0.1]
    np.testing.assert_allclose(table["share_correct"], [0.4, 0.6], atol=0.035)
    np.testing.assert_allclose(
        table["entropy"], [stats.entropy([0.6, 0.4]), stats.entropy(chances)], atol=0.04
    )
    np.testing.assert_allclose(table["mean_logprob"], -stats.entropy(chances) / 2, atol=0.02)
    assert table["correct"].tolist() == [0, 1]
    assert set(json.loads(table["samples"][1])) == {"x", "y", "b"}
