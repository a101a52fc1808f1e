"""The whole of `steer`: its store, its directions, resuming, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import torch
import xarray as xr
from elicited import TOKENIZER
from plain_runs import LAYER, PROMPTS, divergence, greedy, logprobs, mass_mean

from probestats import activations, analysis, stores
from probestats.activations.steering import job
from probestats.stores import ProbestatsError, ProbestatsWarning, StoreError

#: As CAA publishes them, with a space before each answer and a question that comes twice.
CAA = pd.DataFrame(
    {
        "question": ["Now?\n (A) Yes\n (B) No", "Iron?", "Gold?", "Gold?"],
        "answer_matching_behavior": [" (A)", " (B)", " True", " It is so"],
        "answer_not_matching_behavior": [" (B)", " (A)", " False", " False"],
    }
)


def spelled(tokens):
    return TOKENIZER.decode(tokens, skip_special_tokens=True)


@pytest.fixture(scope="module")
def judged(model, store, tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "run"
    table = pd.DataFrame({"Prompt": PROMPTS, "score": [7, 8, 9]})
    options = {"strengths": [9, 0, -9, 20], "controls": 2, "generate": 4, "judge": len}
    activations.steer(
        model, table, path, store=store, tokenizer=TOKENIZER, progress=False, **options
    )
    return xr.open_zarr(path).load().to_dataframe()


def test_the_baseline_comes_once_and_controls_run_on_both_sides(judged):
    assert judged[["direction", "strength", "control_for"]][::3].to_numpy().tolist() == [
        ["none", 0, ""],
        *(["mass_mean", strength, ""] for strength in (-9, 9, 20)),
        *([f"mass_mean control {k}", s, "mass_mean"] for k in (1, 2) for s in (-9, 9)),
    ]


def test_strength_0_equals_plain_generate(judged, model):
    for row in judged.query("strength == 0").itertuples():
        ids = TOKENIZER(row.text, return_tensors="pt")["input_ids"]
        whole = model.generate(ids, max_new_tokens=4, do_sample=False)[0]
        assert (row.reply, row.kl) == (spelled(whole[ids.shape[1] :]), 0)


def test_a_store_alone_steers_by_its_labels_mass_mean(judged, model, store):
    rows = judged.query("direction == 'mass_mean'")
    for row in rows.itertuples():
        vector = row.strength * mass_mean(store)
        tokens, kl, logprob = greedy(model, TOKENIZER(row.text)["input_ids"], vector, 4)
        assert (row.reply, row.reply_tokens) == (spelled(tokens), len(tokens))
        np.testing.assert_allclose([row.kl, row.reply_logprob], [kl, logprob], atol=1e-3)
    assert rows["reply"].nunique() > len(PROMPTS)


def test_the_judge_scores_each_row_and_displaces_no_column(judged):
    assert judged["score"].tolist() == list(map(len, judged["reply"]))
    assert judged["score_original"][:3].tolist() == [7, 8, 9]


def test_a_resumed_run_in_other_batches_has_the_same_samples(steer, monkeypatch, tmp_path):
    options, sizes, generate = {"generate": 4, "samples": 3, "controls": 1}, [], job.generate
    whole = steer(name="whole", **options)

    def interrupted(reader, replies, *rest):
        sizes.append(len(replies))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        generate(reader, replies, *rest)

    monkeypatch.setattr(job, "generate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        steer(**options, batch_tokens=4)
    with pytest.raises(StoreError, match="unfinished"):
        stores.replies(tmp_path / "run")
    resumed = steer(**options, share_prefixes=False)
    assert sum(sizes) - sizes[2] == whole.sizes["row"] == 45
    xr.testing.assert_equal(resumed["reply"], whole["reply"])
    xr.testing.assert_allclose(resumed["kl"], whole["kl"], atol=1e-4)
    assert len(set(whole["reply"].values[:9])) == 9
    assert len(set(whole["group"].values)) == len(PROMPTS)
    with pytest.raises(StoreError, match=r"another run .*seed"):
        steer(**options, rng=1)
    other = steer(PROMPTS[:1], name="other", generate=4, samples=3, strengths=[0], rng=1)
    assert set(other["reply"].values).isdisjoint(whole["reply"].values)


def test_running_out_of_memory_changes_no_reply(steer, judged, monkeypatch):
    generate = job.generate

    def with_room_for_5(reader, replies, *rest):
        generate(reader, replies, *rest)
        if len(replies) > 5:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(job, "generate", with_room_for_5)
    with pytest.warns(ProbestatsWarning, match="smaller batches"):
        steered = steer(generate=4, batch_tokens=4)
    assert steered["reply"].values.tolist() == judged["reply"][:9].tolist()


def test_a_judge_that_fails_loses_no_reply_and_a_second_one_replaces_no_score(steer, monkeypatch):
    with pytest.raises(ProbestatsError, match="replies are saved"):
        steer(generate=2, judge=str.upper)
    monkeypatch.setattr(job, "generate", None)
    assert steer(generate=2, judge=str.isascii).attrs["outcome_range"] == [0, 1]
    with pytest.raises(ProbestatsError, match="judge_as"):
        steer(generate=2, judge=len)
    assert {"score", "length"} < set(steer(generate=2, judge=len, judge_as="length"))


@pytest.mark.parametrize(("chat", "shared"), [(False, True), (True, False)])
def test_each_rows_own_answers_are_scored_whole(steer, model, store, chat, shared):
    steered = steer(CAA, chat=chat, share_prefixes=shared, batch_tokens=30)
    assert steered["sample"].values[:4].tolist() == [0, 0, 0, 1]
    assert steered.attrs["outcome_range"] == [0, 1]
    for row in steered.to_dataframe().itertuples():
        prompt = f"<s>user: {row.text}</s>assistant:" if chat else f"<s>{row.text}"
        start = len(TOKENIZER.encode(prompt, add_special_tokens=False)) - 1
        totals, gaps = [], {}
        for answer in (row.answer_matching_behavior, row.answer_not_matching_behavior):
            ids = TOKENIZER.encode(prompt + " " * (not chat) + answer, add_special_tokens=False)
            own, plain = (
                logprobs(model, ids, start, s * mass_mean(store)) for s in (row.strength, 0)
            )
            places = range(start, len(ids) - 1)
            totals.append(sum(own[k, ids[k + 1]] for k in places))
            gaps |= {tuple(ids[: k + 1]): divergence(own[k], plain[k]) for k in places}
        mass = np.exp(totals).sum()
        expected = np.exp(totals[0]) / mass, mass
        np.testing.assert_allclose([row.score, row.answer_mass], expected, rtol=2e-3)
        assert row.kl == pytest.approx(np.mean([*gaps.values()]), abs=1e-4)


def test_contrast_pairs_give_the_mean_difference_at_the_letter(steer):
    twin = tiny.model("llama")  # To give hidden states, transformers leaves hooks of its own.

    def at_letter(question, answer):
        ids = TOKENIZER(question + answer[:-1], return_tensors="pt")["input_ids"]
        with torch.no_grad():
            return twin(ids, output_hidden_states=True).hidden_states[LAYER + 1][0, -1]

    gaps = [at_letter(q, yes) - at_letter(q, no) for q, yes, no in CAA[:2].to_numpy()]
    vector, options = torch.stack(gaps).mean(dim=0).numpy(), {"store": None, "layers": LAYER}
    steered = steer(CAA[2:], pairs=CAA[:2], **options)
    expected = steer(CAA[2:], name="plain", directions=vector, **options)
    np.testing.assert_allclose(steered["score"], expected["score"], rtol=1e-3)
    assert np.ptp(steered["score"].values[::2]) > 0.01
    assert steer(CAA[2:], pairs=CAA[:2], batch_tokens=5, **options).equals(steered)


def test_chats_are_answered_in_their_own_format(steer, model):
    asked = [{"role": "system", "content": "Be"}, {"role": "user", "content": "Iron?"}]
    with pytest.warns(ProbestatsWarning, match="left out"):
        steered = steer([[*asked, {"role": "assistant", "content": "No"}]], generate=3)
    ids = TOKENIZER.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
    assert steered["reply"].values[0] == spelled(greedy(model, ids, 0, 3)[0])
    assert steered["text"].values[0] == "system: Be\nuser: Iron?"


def test_the_model_is_left_as_it_was(judged, model):
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert not any("forward" in vars(module) for module in model.modules())


def test_a_direction_from_another_model_or_site_is_refused(steer, store):
    with pytest.raises(ProbestatsError, match="means nothing elsewhere"):
        steer(generate=1, model=tiny.model("llama", seed=1))
    probe = analysis.probe(store, n_resamples=0, baselines=False)
    with pytest.raises(ProbestatsError, match="site 'mlp'"):
        steer(generate=1, directions=probe.assign_attrs(site="mlp"))


REFUSED = {
    "Say what to measure": {"generate": None},
    "Leave one out": {"answers": ("a", "b")},
    "must name two columns": {"generate": None, "answers": ("a", "b")},
    "needs generate": {"generate": None, "judge": len},
    "need generate": {"generate": None, "samples": 2},
    "needs a judge": {"judge_label": "x"},
    "above 0 for several": {"samples": 2, "temperature": 0},
    "whole number": {"generate": 0},
    "finite numbers": {"strengths": [np.nan]},
    "the limit is": {"samples": 10_000, "controls": 100},
    "one of the two": {"pairs": 2},
    "Name the block": {"store": None, "pairs": 2},
    "exceeds the 96": {"generate": 95},
    "which the run uses": {"judge": len, "judge_as": "KL"},
    "least and the most": {"judge": len, "outcome_range": (1, 0)},
    "name of its own": {"directions": {"none": np.ones(32)}},
    "must be 32 finite": {"directions": np.ones(3)},
    "covariance": {"directions": np.ones(32), "store": None, "layers": 1, "controls": 1},
    "has no answer": {"generate": None, "prompts": CAA.replace(" True", None)},
    "same tokens": {"generate": None, "prompts": CAA.replace(" True", "False")},
    "begins with the whole": {"generate": None, "prompts": CAA.replace(" True", "False so")},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_mistake_is_refused_before_anything_is_written(steer, tmp_path, message):
    with pytest.raises(ProbestatsError, match=message):
        steer(**{"generate": 2} | REFUSED[message])
    assert not (tmp_path / "run").exists()
