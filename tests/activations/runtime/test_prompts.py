"""Templates, chat formats and the statement's place among the tokens."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import transformers
from plain_runs import CLOSE, TEXTS, alone, summed_logprob

from probestats import activations
from probestats.stores import ProbestatsError


def test_chat_ids_equal_the_templates_own_with_one_bos(extract):
    model, tokenizer = tiny.model("llama"), tiny.tokenizer()
    ids = tokenizer.apply_chat_template(
        [{"role": "user", "content": TEXTS[0]}], add_generation_prompt=True
    )["input_ids"]
    assert ids.count(0) == 1
    store = extract(model, chat=True)
    np.testing.assert_allclose(store["activations"][0], alone(model, ids)[0][1:, -1], **CLOSE)


@pytest.mark.parametrize("adds", ["$A", "<s> $A"])
def test_the_statement_is_found_by_offsets_when_its_stop_merges_with_a_quote(adds, extract):
    model, tokenizer = tiny.model("llama"), tiny.tokenizer(adds)
    before, text = "Say {x}\n'cat'\n", "'cat'"
    ids = tokenizer(before + text + ". It is:").input_ids
    start = len(tokenizer(before).input_ids)
    stop = max(k for k, token in enumerate(ids) if tokenizer.decode(token) == "'.")
    template = before.replace("{x}", "{{x}}") + "{statement}. It is:"
    options = {"table": pd.DataFrame({"text": [text]}), "template": template}
    states, logits = alone(model, ids)
    own = extract(model, tokenizer, span="statement", **options)
    np.testing.assert_allclose(own["activations"][0], states[1:, stop], **CLOSE)
    assert own["n_tokens"].item() == stop + 1 - start
    assert own["logprob"].item() == pytest.approx(
        summed_logprob(logits, ids, range(start, stop + 1)), rel=1e-4
    )
    np.testing.assert_allclose(
        extract(model, tokenizer, **options)["activations"][0], states[1:, -1], **CLOSE
    )
    mean = extract(model, tokenizer, token="mean", **options)
    np.testing.assert_allclose(
        mean["activations"][0], states[1:, start : stop + 1].mean(axis=1), **CLOSE
    )


@pytest.mark.parametrize(("family", "most"), [("gpt2", 96), ("roberta", 94), ("mpt", 96)])
def test_text_longer_than_the_context_is_refused_by_row(family, most, extract, tmp_path):
    model, tokenizer = tiny.model(family), tiny.tokenizer("$A")
    with pytest.raises(ProbestatsError, match=rf"Statement 1 .* has {most + 1} tokens"):
        extract(model, tokenizer, table=pd.DataFrame({"text": ["ok", "~" * (most + 1)]}))
    assert not list(tmp_path.iterdir())
    assert extract(model, tokenizer, table=pd.DataFrame({"text": ["~" * most]}))["n_tokens"] == most


def test_the_tokenizer_has_the_traps_that_these_tests_rely_on():
    tokenizer = tiny.tokenizer()
    assert isinstance(tokenizer, transformers.PreTrainedTokenizerFast)
    assert tokenizer.pad_token is None
    assert tokenizer.tokenize("'.") == ["'."]


@pytest.mark.parametrize(("family", "first"), [("llama", 1), ("bert", 0)])
def test_a_decoders_mean_leaves_out_position_0(family, first, extract):
    model, tokenizer = tiny.model(family), tiny.tokenizer("$A")
    store = extract(model, tokenizer, pd.DataFrame({"text": TEXTS[:1]}), token="mean")
    states = alone(model, tokenizer(TEXTS[0]).input_ids)[0]
    np.testing.assert_allclose(store["activations"][0], states[1:, first:].mean(axis=1), **CLOSE)


@pytest.mark.parametrize(("template", "before"), [("<s>{statement}", ""), (None, "<s>")])
def test_a_written_bos_is_not_doubled(template, before, extract):
    model = tiny.model("llama")
    store = extract(model, table=pd.DataFrame({"text": [before + TEXTS[0]]}), template=template)
    np.testing.assert_allclose(store["activations"][0], extract(model)["activations"][0], **CLOSE)


def test_a_field_that_nothing_fills_is_refused(extract):
    with pytest.raises(ProbestatsError, match=r"holds \{user\}.*write \{\{user\}\}"):
        extract(tiny.model("llama"), template="Q: {user} A: {statement}")


@pytest.mark.parametrize("write", [json.dumps, repr, lambda chat: json.dumps({"messages": chat})])
def test_chat_messages_are_never_sent_as_their_json(write, extract):
    table = pd.DataFrame({"text": [write([{"role": "user", "content": "Hi"}])]})
    store = extract(tiny.model("llama"), table=table, token="all", span="user")
    assert "".join(store["token_text"].values).strip() == "Hi"


def test_chat_messages_are_refused_as_a_question(tmp_path):
    chat = json.dumps([{"role": "user", "content": "Hi"}])
    questions = pd.DataFrame({"question": [chat], "answer": ["Hello"]})
    with pytest.raises(ProbestatsError, match="list of chat messages"):
        activations.elicit("never loaded", questions, tmp_path / "answers", mode="p_ik", shots=0)


def test_other_json_is_an_ordinary_text(extract):
    table = pd.DataFrame({"text": ['[{"from": "Paris", "to": "Rome"}]']})
    assert extract(tiny.model("llama"), table=table).sizes["statement"] == 1
