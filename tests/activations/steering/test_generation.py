"""Steered replies against whole sequences with plain hooks, and against `generate`."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from elicited import TOKENIZER
from plain_runs import PROMPTS, greedy, logprobs

from probestats.activations.runtime.loading import Loading
from probestats.activations.runtime.logits import divergences
from probestats.activations.runtime.runner import Runner
from probestats.activations.runtime.sites import find_blocks
from probestats.activations.steering.generation import Reply, cut, generate
from probestats.activations.steering.steered_reader import SteeredReader
from probestats.stores import ProbestatsError, ProbestatsWarning

IDS = [tuple(ids) for ids in TOKENIZER(PROMPTS)["input_ids"]]
VECTORS = np.outer([0, 0.01, -2], np.random.default_rng(0).standard_normal(32))


def run(
    network, replies=None, layers=(1,), n_tokens=3, temperature=0, vectors=VECTORS, tokens=None
):
    model = Loading(TOKENIZER).load(network)
    runner = Runner(model, batch_tokens=tokens, share_prefixes=True)
    replies = replies or [Reply(ids, number) for ids in IDS for number in range(len(vectors))]
    with model.evaluating():
        reader = SteeredReader(runner, find_blocks(model), layers, vectors)
        reader.verify(IDS[0], max(map(len, IDS)) + n_tokens)
        generate(reader, replies, n_tokens, temperature)
    return replies, runner


def assert_as_by_hand(network, replies, layers=(1,), n_tokens=3):
    for reply in replies:
        tokens, kl, logprob = greedy(network, reply.prompt, VECTORS[reply.vector], n_tokens, layers)
        assert reply.tokens == tokens
        measured = reply.divergence / len(tokens), reply.logprob
        np.testing.assert_allclose(measured, (kl, logprob), atol=1e-3)


@pytest.mark.parametrize("family", [*tiny.SHARING, *tiny.OTHER_DECODERS])
def test_a_batch_equals_single_sequences_that_are_steered_from_the_prompts_last_token(family):
    network = tiny.model(family)
    replies, runner = run(network, layers=(0, 1))
    assert bool(runner.shareable) == (family in tiny.SHARING)
    assert_as_by_hand(network, replies[4:6], layers=(0, 1))
    assert replies[5].divergence > 0.01


@pytest.mark.parametrize(("layer", "tokens"), [(1, None), (2, 4)])
def test_every_reply_is_right_whatever_the_layer_and_the_size_of_a_pass(model, layer, tokens):
    assert_as_by_hand(model, run(model, layers=(layer,), tokens=tokens)[0], (layer,))


def test_replies_beyond_a_sliding_window_are_right():
    network = tiny.model("mistral")
    replies, runner = run(network, [Reply(IDS[1], 2)], n_tokens=14)
    assert not runner.shareable
    assert_as_by_hand(network, replies, n_tokens=14)


def test_a_layout_that_changes_the_values_is_noticed(model, monkeypatch):
    from probestats.activations.runtime.sharing import prefix_tree

    leaky = lambda visible, dtype, **_: prefix_tree.additive_mask(visible | True, dtype)  # noqa: E731
    monkeypatch.setattr(prefix_tree, "sparse_mask", leaky)
    with pytest.warns(ProbestatsWarning, match="Sharing prefixes changes"):
        replies, _ = run(model)
    assert_as_by_hand(model, replies[-2:])


def test_a_reply_ends_where_generate_ends_it():
    network = tiny.model("llama")
    network.generation_config.eos_token_id = [2, run(network, [Reply(IDS[0], 0)])[0][0].tokens[1]]
    (reply,), _ = run(network, [Reply(IDS[0], 0)], n_tokens=6)
    expected = network.generate(torch.tensor([IDS[0]]), max_new_tokens=6, do_sample=False)
    assert reply.tokens == expected[0, len(IDS[0]) :].tolist()
    assert len(reply.tokens) == 2


def test_samples_follow_the_steered_distribution_at_their_temperature(model):
    replies = [Reply(IDS[0], 2, np.random.default_rng(seed)) for seed in range(2000)]
    run(model, replies, n_tokens=1, temperature=0.3)
    weights = np.exp(logprobs(model, IDS[0], len(IDS[0]) - 1, VECTORS[2])[-1] / 0.3)
    shares = np.bincount([reply.tokens[0] for reply in replies], minlength=500) / 2000
    # A share of 2,000 has a standard error of at most 0.011.
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.04)
    assert shares.max() > 0.12


def test_an_overflow_is_refused_and_leaves_no_hook(model):
    with pytest.raises(ProbestatsError, match="overflowed"):
        run(model, vectors=np.full((1, 32), np.inf))
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    assert not any("forward" in vars(module) for module in model.modules())


def test_a_token_that_both_models_rule_out_adds_no_divergence():
    p, q = torch.tensor([[0.5, 0.5, 0]]).log(), torch.tensor([[0.25, 0.75, 0]]).log()
    assert divergences(p, q).item() == pytest.approx(np.log(2 * 2 / 3) / 2)


def test_batches_hold_every_reply_once_and_shrink_as_replies_grow():
    prompts = [ids for ids in IDS for _ in range(100)]
    short, long = (list(cut(prompts, length, 512)) for length in (4, 5000))
    assert [row for rows in short for row in range(300)[rows]] == list(range(300))
    assert (len(short), len(long)) == (1, 300)
