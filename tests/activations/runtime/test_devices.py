"""What a GPU needs, tested on the CPU: few copies, batches that fit, and no waiting for writes."""

import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import torch
from elicited import RANDOM_MODEL_WARNINGS, TOKENIZER, elicit
from plain_runs import CLOSE, TABLE

from probestats import activations, statements, stores
from probestats.activations import identity
from probestats.activations.runtime.batches import usual_tokens
from probestats.activations.runtime.loading import Loading
from probestats.activations.runtime.prompting.prompts import Prompter
from probestats.activations.runtime.prompting.token_rule import TokenRule
from probestats.activations.runtime.recorder import Recorder
from probestats.activations.runtime.runner import Runner
from probestats.stores import ProbestatsError, ProbestatsWarning
from probestats.stores.io.row_writer import StoreWriter

MANY = pd.DataFrame({"text": [f"Row {row}." for row in range(600)]})
SMALLER = "goes on with smaller batches"


def with_room_for(tokens, **changes):
    """A model that runs out of memory in its second block, after the first has filled a cache."""
    model = tiny.model("llama", **changes)

    def fail(_, inputs):
        if inputs[0].shape[:-1].numel() > tokens:
            raise torch.OutOfMemoryError

    model.model.layers[1].register_forward_pre_hook(fail)
    return model


@pytest.mark.parametrize("token", ["last", "mean"])
def test_a_batch_comes_to_the_host_in_one_copy(token, monkeypatch):
    model, copies = Loading(TOKENIZER).load(tiny.model("llama")), []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copies.append(1) or tensor)
    recorder = Recorder(dict(enumerate(model.body.layers)), TokenRule(token), logprob=True)
    prompts, batches = Prompter(model).encode(TABLE["text"].tolist(), TABLE["text"].tolist()), []
    with model.evaluating():
        recorder.read(Runner(model, batch_tokens=20, share_prefixes=True), prompts, batches.append)
    assert len(copies) == len(batches) > 1


def test_batches_grow_with_a_device_up_to_a_limit(monkeypatch):
    network = SimpleNamespace(
        parameters=lambda: [SimpleNamespace(nbytes=14 * 10**9, device=torch.device("cuda:0"))],
        get_input_embeddings=lambda: torch.nn.Embedding(1, 4096),
    )
    model = SimpleNamespace(
        device=torch.device("cuda:0"), network=network, predicts=True, n_embeddings=128_000
    )

    def size(gigabytes, trees=False):
        properties = SimpleNamespace(total_memory=gigabytes * 10**9)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
        return usual_tokens(model, trees=trees)

    assert 256 == size(14) < size(16) < size(24) < size(80) == 16384
    assert size(80, trees=True) == 4096


def test_a_large_batch_takes_rows_from_several_chunks(extract):
    model, sizes = tiny.model("llama"), []
    expected = extract(model, table=MANY)
    model.model.layers[0].register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    store = extract(model, table=MANY, share_prefixes=False, batch_tokens=8000)
    assert max(sizes) == 600
    np.testing.assert_allclose(store["activations"], expected["activations"], **CLOSE)


@pytest.mark.parametrize("share", [True, False])
def test_extraction_goes_on_after_running_out_of_memory(share, extract):
    with pytest.warns(ProbestatsWarning, match=SMALLER):
        store = extract(with_room_for(40), table=MANY[:90], share_prefixes=share)
    expected = extract(tiny.model("llama"), table=MANY[:90])
    for name in ("activations", "logprob"):
        np.testing.assert_allclose(store[name], expected[name], **CLOSE)


def test_a_prompt_that_does_not_fit_alone_is_an_error(extract):
    with pytest.raises(ProbestatsError, match="Even one prompt does not fit"):
        extract(with_room_for(12))


@RANDOM_MODEL_WARNINGS
def test_sampling_goes_on_after_running_out_of_memory(tmp_path):
    options = {"shots": 0, "max_questions": 10, "samples": 8}
    model = with_room_for(45, max_position_embeddings=512)
    with pytest.warns(ProbestatsWarning, match=SMALLER):
        store = elicit(tmp_path / "small", "p_ik", model=model, **options)
    expected = elicit(tmp_path / "large", "p_ik", **options)
    assert store["samples"].values.tolist() == expected["samples"].values.tolist()
    np.testing.assert_allclose(store["activations"], expected["activations"], **CLOSE)


def test_patching_goes_on_after_running_out_of_memory(tmp_path):
    table = statements.load("element_symb").head(40)
    options = {"tokenizer": TOKENIZER, "shots": 0, "template": "{statement} It is: {answer}"}
    options |= {"layers": [0], "progress": False}
    with pytest.warns(ProbestatsWarning, match=SMALLER):
        store = activations.patch(with_room_for(120), table, tmp_path / "small", **options)
    expected = activations.patch(tiny.model("llama"), table, tmp_path / "large", **options)
    np.testing.assert_allclose(store["patched"], expected["patched"], **CLOSE)


@pytest.mark.parametrize("slow", [(identity, "_weights"), (StoreWriter, "append")])
def test_the_model_runs_while_weights_are_hashed_and_rows_committed(slow, extract, monkeypatch):
    model, ran, original = tiny.model("llama"), threading.Event(), getattr(*slow)
    last = {"_weights": 255, "append": 511}[slow[1]]
    read = Recorder.read

    def noting(recorder, runner, prompts, *advance):
        if prompts[-1].ids == TOKENIZER(f"Row {last}.")["input_ids"] and advance:
            ran.set()
        return read(recorder, runner, prompts, *advance)

    def weights(modules):
        assert ran.wait(30)
        yield from original(modules)

    def append(*arguments):
        assert ran.wait(30)
        original(*arguments)

    monkeypatch.setattr(Recorder, "read", noting)
    monkeypatch.setattr(*slow, weights if slow[0] is identity else append)
    assert np.isfinite(extract(model, table=MANY, logprob=False)["activations"]).all()


def test_a_failed_commit_stops_the_run_and_keeps_those_before_it(extract, monkeypatch, tmp_path):
    append = StoreWriter.append

    def failing(writer, *arguments):
        if writer.committed:
            raise OSError("The disk is full.")
        append(writer, *arguments)

    monkeypatch.setattr(StoreWriter, "append", failing)
    with pytest.raises(OSError, match="disk is full"):
        extract(tiny.model("llama"), table=MANY)
    with pytest.raises(stores.StoreError, match="256 of 600"):
        stores.open_store(tmp_path / "0.zarr")


def test_the_deepest_mlp_runs_only_for_the_tokens_that_are_read(extract):
    model, sizes = tiny.model("llama"), []
    expected = extract(model, share_prefixes=False, logprob=False, layers=[0, 1])
    mlp = model.model.layers[1].mlp
    mlp.forward = lambda x: sizes.append(x.shape[1]) or type(mlp).forward(mlp, x)
    store = extract(model, logprob=False, layers=[0, 1])
    assert sizes[-1] == TABLE["text"].nunique()
    np.testing.assert_allclose(store["activations"], expected["activations"], **CLOSE)


def test_weights_that_change_in_the_first_pass_are_hashed_after_it(extract):
    model = tiny.model("llama")

    def halve(*_):
        model.model.embed_tokens.weight.data /= 2
        handle.remove()

    handle = model.model.norm.register_forward_hook(halve)
    first, second = (extract(model).attrs["weights_fingerprint"] for _ in range(2))
    assert first == second
