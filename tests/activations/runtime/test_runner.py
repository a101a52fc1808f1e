"""The self-check, and the fall back to safer layouts."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from elicited import TOKENIZER
from plain_runs import CLOSE, plain

from probestats.activations.runtime.loading import Loading
from probestats.activations.runtime.logits import logits_at
from probestats.activations.runtime.next_token import NextTokenReader
from probestats.activations.runtime.runner import Reading, Runner
from probestats.activations.runtime.sharing import prefix_tree
from probestats.stores import ProbestatsWarning


@pytest.mark.parametrize("family", ["gpt_neo", "lfm2"])
def test_a_wrongly_allowed_family_is_caught_at_the_start(family, extract, monkeypatch):
    model = tiny.model(family)
    expected = extract(model)
    monkeypatch.setattr(prefix_tree, "TREE_FAMILIES", {family})
    with pytest.warns(ProbestatsWarning, match="Sharing prefixes changes the values"):
        store = extract(model)
    np.testing.assert_allclose(store["activations"], expected["activations"], **CLOSE)


def runner_of(family):
    model = Loading(TOKENIZER).load(tiny.model(family))
    return Runner(model, batch_tokens=None, share_prefixes=True)


def test_a_model_that_cached_trees_would_change_falls_back():
    runner = runner_of("mpt")
    runner.shareable = 90
    with runner.model.evaluating(), pytest.warns(ProbestatsWarning, match="Sharing prefixes"):
        NextTokenReader(runner).verify(list(range(20, 40)))
    assert (runner.shareable, runner.tokens) == (0, 512)


def test_values_that_padding_changes_too_are_run_one_by_one():
    runner = runner_of("llama")
    with pytest.warns(ProbestatsWarning) as caught:
        runner.verify(lambda candidate: Reading(np.array([candidate.tokens])))
    assert [str(warning.message).split()[0] for warning in caught] == ["Sharing", "Padding"]
    assert (runner.shareable, runner.tokens) == (0, 1)


def test_a_failure_that_outlasts_sharing_is_raised():
    def read(candidate):
        if candidate.tokens > 1:
            raise RuntimeError("broken")
        return Reading(np.zeros(1))

    with pytest.warns(ProbestatsWarning, match="Sharing"), pytest.raises(RuntimeError):
        runner_of("llama").verify(read)


@torch.no_grad()
def test_logits_are_picked_afterwards_if_the_model_never_calls_its_head():
    runner = runner_of("llama")
    network = runner.model.network
    network.get_output_embeddings = torch.nn.Identity
    (batch,) = runner.batches([[0, 5, 6]])
    logits = logits_at(runner.model, batch, np.array([1]))
    np.testing.assert_allclose(logits.log_softmax(-1), plain(network, [0, 5])[0][-1:], **CLOSE)


def test_a_short_row_beside_a_long_one_keeps_its_rotary_frequencies(extract):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    model = tiny.model("phi3", original_max_position_embeddings=16, rope_parameters=rope)
    batched, single = (extract(model, share_prefixes=False, batch_tokens=n) for n in (512, 1))
    np.testing.assert_allclose(batched["activations"], single["activations"], **CLOSE)


def test_logits_in_bfloat16_are_computed_in_float32():
    network = tiny.model("llama").bfloat16()
    model = Loading(TOKENIZER).load(network)
    batch = next(Runner(model, batch_tokens=None, share_prefixes=False).batches([[0, 5, 6]]))
    with model.evaluating():
        expected = (
            network.model(**batch.inputs)[0][0, -1].float() @ network.lm_head.weight.float().T
        )
        np.testing.assert_allclose(logits_at(model, batch, batch.ends)[0], expected, atol=1e-5)
