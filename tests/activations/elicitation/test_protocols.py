"""The options that follow the paper's protocol, against prompts written out and run whole."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import torch
import transformers
from elicited import QUESTIONS, RANDOM_MODEL_WARNINGS, TOKENIZER, elicit, is_long, llama
from plain_runs import plain
from tokenizers import Tokenizer, models, pre_tokenizers

from probestats import activations, analysis, stores
from probestats.activations.elicitation.value_head import ValueHead
from probestats.core.schema import table_of
from probestats.stores import ProbestatsError, StoreError

pytestmark = RANDOM_MODEL_WARNINGS
SHOT = pd.DataFrame({"question": ["Up?"], "options": [["no", "yes"]], "answer": ["B"]})
ASKED = pd.DataFrame({"question": ["X?"], "choices": [["12", "123", "no"]], "answer": ["A"]})


def probability(prompt, answer, then=None):
    bare, ids = (TOKENIZER(text).input_ids for text in (prompt, prompt + answer))
    logprobs = plain(llama(), ids)[0].astype(float)
    whole = np.exp(sum(logprobs[k - 1, ids[k]] for k in range(len(bare), len(ids))))
    return whole * (1 if then is None else np.exp(logprobs[-1, then]).sum())


def lettered(question, answer):
    options = "Is it true?\nA. True\nB. False\nAnswer:"
    return f"Question: {question}\nProposed answer: {answer}\n{options}"


def share_of_a(prompt):
    return 1 / (1 + probability(prompt, " B") / probability(prompt, " A"))


def test_unlettered_options_are_scored_by_their_text_and_its_end(tmp_path):
    rows = table_of(elicit(tmp_path / "a", "choice", ASKED, shots=SHOT, formats=["unlettered"]))
    prompt = "Question: Up?\n- no\n- yes\nAnswer: yes\n\nQuestion: X?\n- 12\n- 123\n- no\nAnswer:"
    ends = [*TOKENIZER.all_special_ids, *TOKENIZER.encode("\n", add_special_tokens=False)]
    ends.append(TOKENIZER.convert_tokens_to_ids("<pad>"))
    p = np.array([probability(prompt, f" {text}", ends) for text in ("12", "123", "no")])
    np.testing.assert_allclose(rows["p_true"], p / p.sum(), 1e-3)
    np.testing.assert_allclose(rows["answer_mass"], p.sum(), 1e-3)
    assert (rows["letter"].tolist(), rows["correct"].tolist()) == ([""] * 3, [1, 0, 0])


def test_the_usual_formats_leave_unlettered_out(tmp_path):
    formats = set(elicit(tmp_path / "a", "choice")["format"].values)
    assert formats == {"letters", "none_of_the_above", "true_false"}


def test_true_and_false_as_letters_in_choice(tmp_path):
    options = {"shots": SHOT, "formats": ["true_false"], "verdicts": "letters"}
    rows = table_of(elicit(tmp_path / "a", "choice", ASKED, **options))
    shot = f"{lettered('Up?', 'yes')} A\n\n"
    expected = [share_of_a(shot + lettered("X?", option)) for option in rows["option"]]
    np.testing.assert_allclose(rows["p_true"], expected, 1e-3)


def test_a_full_stop_that_joins_the_line_breaks_still_ends_an_option(tmp_path):
    joining = tiny.tokenizer()
    joining.add_tokens([".\n\n"])
    model = tiny.model("llama", vocab_size=len(joining))
    asked = ASKED.assign(choices=[["no.", "yes"]])
    options = {"model": model, "tokenizer": joining, "shots": 0, "formats": ["unlettered"]}
    row = table_of(elicit(tmp_path / "a", "choice", asked, **options)).iloc[0]
    prompt = "Question: X?\n- no.\n- yes\nAnswer:"
    ids = joining.encode(prompt + " no.")
    p = np.exp(plain(model, ids)[0].astype(float))
    word = np.prod([p[k - 1, ids[k]] for k in range(len(joining.encode(prompt)), len(ids) - 1)])
    ends = [0, 1, 2, *joining.encode("\n", add_special_tokens=False)]
    either = p[-2, ids[-1]] * p[-1, ends].sum() + p[-2, len(joining) - 1]
    assert row["p_true"] * row["answer_mass"] == pytest.approx(word * either, rel=1e-3, abs=0)


def test_beside_lettered_verdicts_a_questions_own_options_have_no_letters(tmp_path):
    options = {"shots": 0, "samples": 1, "variants": ["p_true"], "verdicts": "letters"}
    row = table_of(elicit(tmp_path / "a", "p_true", ASKED, **options)).iloc[0]
    prompt = lettered("X?\n- 12\n- 123\n- no", row["answer"])
    assert row["p_true"] == pytest.approx(share_of_a(prompt), rel=1e-3)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The path of another model's samples."""
    path = tmp_path_factory.mktemp("written") / "a"
    other = tiny.model("llama", seed=1, max_position_embeddings=512)
    other.config._name_or_path = "the/writer"
    elicit(path, "p_ik", model=other, samples=5, contexts=["wrong"], layers=0, max_questions=4)
    return path


@pytest.fixture(scope="module")
def judged(written, tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "a"
    return path, elicit(path, "p_true", samples_from=written, verdicts="letters", grading=is_long)


def test_another_models_samples_are_judged_and_graded_anew(written, judged):
    source = table_of(stores.open_store(written)).query("condition == 'none'")
    samples = dict(zip(source["question"], map(json.loads, source["samples"]), strict=True))
    table = table_of(judged[1])
    assert len(table) == 9
    for row in table.itertuples():
        assert row.answer == samples[row.question][row.sample]
        assert row.correct == is_long(row.answer, None)
        assert row.p_true == pytest.approx(share_of_a(lettered(row.question, row.answer)), 1e-3)


def test_judged_samples_name_their_writer_and_lack_its_log_probability(judged):
    assert judged[1].attrs["samples_from"] == "the/writer"
    assert not {"mean_logprob", "share_cut"} & set(judged[1].variables)


def test_the_judges_own_p_ik_is_not_set_against_anothers_answers(judged):
    own = judged[1].assign_attrs(model="the/judge")
    known = own.isel(statement=slice(0, None, 3)).assign_coords(p_ik=("statement", [0.1] * 3))
    with pytest.raises(ProbestatsError, match="answers are those of 'the/writer'"):
        analysis.compare_predictors(own, p_ik=known)


def test_a_run_on_other_samples_is_not_resumed(written, judged):
    changed = stores.open_store(written)
    changed = changed.assign_coords(samples=("statement", [json.dumps(["x"] * 5)] * 8))
    with pytest.raises(StoreError, match="samples_fingerprint"):
        elicit(judged[0], "p_true", samples_from=changed, verdicts="letters", grading=is_long)


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("p_true", {"max_questions": 6}, "lacks 2 of these 6 questions"),
        ("p_true", {"samples": 6}, "has 5 samples of a question"),
        ("p_true", {"verdicts": "digits"}, "verdicts"),
        ("p_ik", {}, "no use for 'samples_from'"),
    ],
)
def test_samples_that_cannot_be_judged_are_refused(written, tmp_path, mode, options, message):
    with pytest.raises(ProbestatsError, match=message):
        elicit(tmp_path / "a", mode, samples_from=written, **options)


def test_an_option_that_is_left_out_on_resuming_is_named(written, judged):
    with pytest.raises(StoreError, match=r"differs in: .*verdicts"):
        elicit(judged[0], "p_true", samples_from=written, grading=is_long)


def test_a_store_without_samples_is_refused(small_store, tmp_path):
    with pytest.raises(ProbestatsError, match="in the mode 'p_true' or 'p_ik'"):
        elicit(tmp_path / "a", "p_true", samples_from=small_store)


def reasoner():
    """It goes on from "Reasoning:" with "so 7 Answer: 8", and from "Answer:" with "8"."""
    words = ["?", "</s>", "Reasoning:", "so", "7", "Answer:", "8"]
    core = Tokenizer(models.WordLevel({word: k for k, word in enumerate(words)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    network = tiny.model("llama", vocab_size=7, eos_token_id=1).requires_grad_(False)
    for name, weight in network.named_parameters():
        weight.fill_("norm" in name)
    network.model.embed_tokens.weight[:, :7] = torch.eye(7)
    network.lm_head.weight[[3, 4, 5, 6, 1], [2, 3, 4, 5, 6]] = 10
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    questions = pd.DataFrame({"question": ["Sum?"], "answer": ["8"]})
    return {"model": network, "tokenizer": tokenizer, "questions": questions, "shots": 0}


def test_the_answer_is_what_follows_the_reasoning(tmp_path):
    row = table_of(elicit(tmp_path / "a", "p_ik", samples=2, reasoning=True, **reasoner())).iloc[0]
    assert (json.loads(row.reasoning), json.loads(row.samples)) == (["so 7"] * 2, ["8"] * 2)
    assert (row.share_correct, row.share_cut) == (1, 0)


def test_reasoning_that_is_cut_off_has_no_answer(tmp_path):
    with pytest.warns(stores.ProbestatsWarning, match="raise max_thinking="):
        store = elicit(tmp_path / "a", "p_ik", reasoning=True, max_thinking=2, **reasoner())
    assert (store["share_correct"].item(), store["share_cut"].item()) == (0, 1)


def test_reasoning_that_ends_without_an_answer_is_warned_of(tmp_path):
    silent = reasoner()
    silent["model"].lm_head.weight[1, 4] = 20
    with pytest.warns(stores.ProbestatsWarning, match='100% of .* never wrote "Answer:"'):
        elicit(tmp_path / "a", "p_ik", reasoning=True, samples=2, **silent)


def test_shots_show_their_context_as_reasoning(tmp_path):
    store = elicit(tmp_path / "a", "p_ik", samples=1, reasoning=True, max_thinking=2, layers=1)
    ask = 'Reason briefly, then write "Answer:" and the answer alone.\nReasoning:'
    shots = "".join(
        f"Question: {q}\n{ask} See. It is {q[8]}.\nAnswer: {q[8]}\n\n"
        for q in store.attrs["shots"]["data"]
    )
    prompt = f"{shots}Question: {store['question'].values[0]}\n{ask}"
    states = plain(llama(), TOKENIZER.encode(prompt))[1]
    np.testing.assert_allclose(store["activations"][0, 0], states[-1], atol=2e-4)


def test_shots_without_worked_steps_cannot_show_reasoning(tmp_path):
    with pytest.raises(ProbestatsError, match="no context to show as its reasoning"):
        elicit(tmp_path / "a", "p_ik", QUESTIONS[["question", "answer"]], reasoning=True)


@pytest.mark.parametrize("few_shot", [False, True])
def test_the_head_reads_the_shots_if_asked(few_shot, tmp_path, monkeypatch):
    store = elicit(tmp_path / "a", "p_ik", samples=1, layers=0, max_questions=4)
    seen, predict = [], ValueHead.predict
    monkeypatch.setattr(ValueHead, "predict", lambda *a: seen.extend(a[1]) or predict(*a))
    options = {"folds": 2, "epochs": 1, "tokenizer": TOKENIZER, "progress": False}
    activations.train_head(llama(), store, tmp_path / "b", few_shot=few_shot, **options)
    shots = "".join(f"Question: {q}\nAnswer: {q[8]}\n\n" for q in store.attrs["shots"]["data"])
    expected = [TOKENIZER.encode(shots * few_shot + text) for text in store["text"].values]
    assert sorted(seen) == sorted(expected)


def test_merged_stores_keep_the_shots_of_each(tmp_path):
    parts = [elicit(tmp_path / n, "p_ik", {n: QUESTIONS}, samples=1, layers=0) for n in "ab"]
    merged = stores.merge(parts, tmp_path / "both")
    assert merged.attrs["shot_replies"] == {
        name: part.attrs["shot_replies"][name] for name, part in zip("ab", parts, strict=True)
    }


def test_a_released_store_cannot_give_the_head_its_shots(written, tmp_path):
    store = stores.open_store(written)
    del store.attrs["shot_replies"]
    with pytest.raises(ProbestatsError, match="did not record the answers to its shots"):
        activations.train_head(llama(), store, tmp_path / "b", few_shot=True)
