"""Draws of one token, and of whole answers."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from elicited import TOKENIZER
from plain_runs import plain
from scipy import stats

from probestats.activations.runtime import sampler
from probestats.activations.runtime.loading import Loading
from probestats.activations.runtime.next_token import NextTokenReader
from probestats.activations.runtime.runner import Runner


def uneven(rng):
    p = rng.dirichlet(np.full(600, 20.0))
    return 0.6 * p + 0.4 * (np.arange(600) == 599)


@pytest.fixture(scope="module")
def distributions():
    """Draws from an uneven distribution, that distribution, and a wide and flat one."""
    rng = np.random.default_rng(0)
    p = uneven(rng)
    return sampler.draw(np.log(p), [rng] * 20_000), p, rng.normal(-11, 1, 50_000)


def test_draws_follow_the_whole_distribution(distributions):
    drawn, p, _ = distributions
    assert stats.chisquare(np.bincount(drawn, minlength=600), p * 20_000).pvalue > 0.01


def test_rounding_does_not_change_a_draw(distributions):
    *_, flat = distributions
    one, other = (
        sampler.draw(logprobs, [np.random.default_rng(k) for k in range(300)])
        for logprobs in (flat, flat + 1e-4 * np.linspace(0, 1, len(flat)))
    )
    assert one == other


def written(tokens):
    return TOKENIZER.decode(tokens, skip_special_tokens=True).lstrip()


def test_samples_equal_a_plain_loop_and_stop_at_the_end_of_the_line():
    network = tiny.model("llama")
    newline, stops = TOKENIZER.encode("\n")[-1], [0, 1, 2]
    # A few tokens take nearly all the probability, so that samples share prefixes.
    bias = torch.zeros(tiny.VOCABULARY).index_fill(0, torch.tensor([2, newline, 70, 71]), 9)
    network.lm_head.bias = torch.nn.Parameter(bias)
    model = Loading(TOKENIZER).load(network)
    reader = NextTokenReader(Runner(model, batch_tokens=None, share_prefixes=True))
    prompts = [[0, 5, 6], [0, 5, 7, 8]]
    rngs = [[np.random.default_rng([row, k]) for k in range(25)] for row in range(2)]
    with model.evaluating():
        samples, _ = sampler.sample_answers(reader, prompts, rngs, 3)
    for row, prompt in enumerate(prompts):
        for k, sample in enumerate(samples[row]):
            rng, tokens, total = np.random.default_rng([row, k]), [], 0
            while not (len(tokens) == 3 or {*stops} & {*tokens} or "\n" in written(tokens)):
                logprobs = plain(network, prompt + tokens)[0][-1]
                tokens += sampler.draw(logprobs, [rng])
                total += logprobs[tokens[-1]]
            assert sample.tokens == tokens
            assert sample.mean_logprob == pytest.approx(total / len(tokens), abs=1e-4)
            assert sample.text == written(tokens).rstrip("\n")
    assert {(s.ended, s.tokens[-1]) for s in samples[0] + samples[1]} >= {
        (True, 2),
        (True, newline),
    }


@pytest.mark.parametrize(
    ("opening", "reply", "max_thinking", "until", "expected"),
    [
        ("", "<think>\nHm.\n</think>\n\nIron\n", 99, None, ("Iron", True)),
        ("<think>\n", "Hm.\n</think>Iron\n", 99, None, ("Iron", True)),
        ("", "<think>\nHm, hm, hm.\n</think>Iron\n", 4, None, ("", False)),
        ("", "<think>End with So: then.</think>Hm.\nSo: Iron\n", 99, "So:", ("Iron", True)),
        ("<think>", "So: tin?</think>So: Iron\n", 99, "So:", ("Iron", True)),
    ],
)
def test_the_answer_is_what_follows_the_thinking(
    opening, reply, max_thinking, until, expected, monkeypatch
):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    model = Loading(tokenizer).load(tiny.model("llama", vocab_size=len(tokenizer)))
    script = iter(tokenizer.encode(reply, add_special_tokens=False))
    monkeypatch.setattr(sampler, "draw", lambda *_: [next(script)])
    reader = NextTokenReader(Runner(model, batch_tokens=None, share_prefixes=True))
    with model.evaluating():
        prompts = [tokenizer.encode("Fe?" + opening)]
        [[sample]], _ = sampler.sample_answers(
            reader, prompts, [[None]], 8, None, max_thinking, until
        )
    assert (sample.text, sample.ended) == expected
