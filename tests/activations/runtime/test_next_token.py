"""Next-token distributions from a cached tree, against whole sequences."""

import numpy as np
import pytest
import tiny_models as tiny
from elicited import RANDOM_MODEL_WARNINGS, TOKENIZER, elicit, is_long, llama
from plain_runs import plain

from probestats.activations.elicitation import job
from probestats.activations.runtime.loading import Loading
from probestats.activations.runtime.next_token import NextTokenReader
from probestats.activations.runtime.runner import Runner
from probestats.activations.runtime.sites import find_blocks

pytestmark = RANDOM_MODEL_WARNINGS


@pytest.mark.parametrize("family", tiny.SHARING | tiny.OTHER_DECODERS)
def test_cached_trees_equal_whole_sequences(family):
    network, rng = tiny.model(family), np.random.default_rng(0)
    model = Loading(TOKENIZER).load(network)
    reader = NextTokenReader(Runner(model, batch_tokens=24, share_prefixes=True))
    block = find_blocks(model)[1]
    prefix = [0, 7, 8, 9]
    with model.evaluating():
        reader.verify(list(range(20, 40)))
        for forget in (False, True, True, False):
            tails = [rng.integers(3, 6, size).tolist() for size in (0, 1, 1, 2, 5, 5, 11, 30, 70)]
            sequences = [prefix + tail for tail in tails]
            ends = list(reader.read(sequences, {1: block}))
            assert sorted(end.row for end in ends) == list(range(len(sequences)))
            for end in ends:
                logprobs, states = plain(network, sequences[end.row])
                np.testing.assert_allclose(end.logprobs, logprobs[-1], atol=2e-4)
                np.testing.assert_allclose(end.states[0], states[-1], atol=2e-4)
            if forget:
                reader.forget()
    assert bool(reader.runner.shareable) == (family in tiny.SHARING)


def test_shots_and_prompts_are_run_once(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "_QUESTIONS_A_STEP", 1)
    monkeypatch.setattr(NextTokenReader, "verify", lambda *_: None)
    monkeypatch.setattr("probestats.activations.identity._witness", lambda *_: [])
    embedded, predicted = [], []
    with (
        llama().model.embed_tokens.register_forward_hook(lambda _, x, y: embedded.extend(x[0][0])),
        llama().lm_head.register_forward_hook(lambda _, x, y: predicted.extend(y[0])),
    ):
        elicit(tmp_path / "a", "p_ik", max_tokens=1, grading=is_long)
    assert embedded.count(TOKENIZER.bos_token_id) == 1
    assert len(predicted) == 3
