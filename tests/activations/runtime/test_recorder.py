"""What is read from a forward pass, and where the pass stops."""

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
from plain_runs import CLOSE, TEXTS, alone

from probestats.stores import ProbestatsWarning


def test_the_pass_stops_at_the_deepest_layer(extract):
    model, calls = tiny.model("llama"), []
    model.model.layers[2].register_forward_pre_hook(lambda *_: calls.append(1))
    extract(model, layers=[1, 0])
    assert calls == [1]  # Only the fixed input that identifies the model goes further.


def test_stopping_early_changes_no_value(extract):
    model = tiny.model("llama")
    part, whole = extract(model, layers=[1, 0]), extract(model)
    np.testing.assert_array_equal(part["activations"], whole["activations"].sel(layer=[0, 1]))


def test_an_eos_inside_the_text_is_not_taken_for_padding(extract):
    model, tokenizer = tiny.model("gpt_neo"), tiny.tokenizer(pad_token="</s>")
    texts = ["one</s>two", TEXTS[2]]
    store = extract(model, tokenizer, table=pd.DataFrame({"text": texts}), token="mean")
    states = alone(model, tokenizer(texts[0]).input_ids)[0]
    np.testing.assert_allclose(store["activations"][0], states[1:, 1:].mean(axis=1), **CLOSE)


@pytest.mark.parametrize("token", ["last", "mean"])
def test_a_lone_first_token_is_warned_of_and_has_no_logprob(token, extract):
    table = pd.DataFrame({"text": ["a", "a b"]})
    with pytest.warns(ProbestatsWarning, match="1 statements, such as 'a', are read at position 0"):
        store = extract(tiny.model("gpt2"), tiny.tokenizer("$A"), table=table, token=token)
    assert np.isnan(store["logprob"]).values.tolist() == [True, False]
