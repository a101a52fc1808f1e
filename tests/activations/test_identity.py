"""One notion of the same computation, wherever two runs meet."""

from contextlib import contextmanager

import numpy as np
import pytest
import tiny_models as tiny
import torch
from elicited import RANDOM_MODEL_WARNINGS, elicit

from probestats import activations, analysis, statements, stores
from probestats.stores import ProbestatsError, StoreError

FIRST, SECOND = (statements.load(name).head(80) for name in ("element_symb", "sp_en_trans"))
TOKENIZER = tiny.tokenizer()


def llama():
    return tiny.model("llama", max_position_embeddings=512)


@contextmanager
def adapter(changed):
    model = tiny.with_lora(llama())
    if changed:
        model.disable_adapter_layers()
    yield model


@contextmanager
def buffer(changed):
    model = llama()
    norm = model.model.layers[0].input_layernorm
    weight = norm.weight.data + 1e-4 * changed
    del norm.weight
    norm.register_buffer("weight", weight)
    yield model


@contextmanager
def rope_in_bfloat16(changed):
    yield tiny.model(
        "llama", max_position_embeddings=512, rope_theta=10.0 ** (5 + changed)
    ).bfloat16()


@contextmanager
def hook(changed):
    model = llama()
    with model.model.layers[1].register_forward_hook(lambda *call: call[2] + changed):
        yield model


CHANGES = pytest.mark.parametrize(
    ("make", "named"),
    [(adapter, "adapters"), (buffer, "buffers"), (rope_in_bfloat16, "rope_theta"), (hook, "hook")],
)


def extract_with(make, changed, table, path):
    with make(changed) as model:
        return activations.extract(model, table, path, tokenizer=TOKENIZER, progress=False)


@CHANGES
def test_only_the_same_model_appends(make, named, tmp_path):
    extract_with(make, False, FIRST, tmp_path / "a")
    with pytest.raises(StoreError, match=named):
        extract_with(make, True, SECOND, tmp_path / "a")
    assert extract_with(make, False, SECOND, tmp_path / "a").sizes["statement"] == 160


@CHANGES
def test_another_model_neither_merges_nor_takes_directions(make, named, tmp_path):
    first = extract_with(make, False, FIRST, tmp_path / "a")
    second = extract_with(make, True, SECOND, tmp_path / "b")
    with pytest.raises(StoreError, match=named):
        stores.merge([first, second], tmp_path / "both")
    probe = analysis.probe(first, layers=1, n_resamples=0, baselines=False)
    stores.save_directions(probe, tmp_path / "probe.safetensors")
    with pytest.raises(ProbestatsError, match=named):
        analysis.apply_probe(tmp_path / "probe.safetensors", second)


def intervene(path, model):
    return activations.intervene(
        model, SECOND[:8], path, tokenizer=TOKENIZER, shots=0, progress=False
    )


@RANDOM_MODEL_WARNINGS
@pytest.mark.parametrize(
    "run",
    [
        intervene,
        lambda path, model: elicit(path, "choice", model=model),
        lambda path, model: elicit(path, "p_ik", model=model, samples=1),
    ],
)
def test_the_results_of_an_adapter_are_not_returned_for_its_base_model(run, tmp_path):
    model = tiny.with_lora(llama())
    run(tmp_path / "a", model)
    with model.disable_adapter(), pytest.raises(StoreError, match="adapters"):
        run(tmp_path / "a", model)


@RANDOM_MODEL_WARNINGS
def test_a_value_head_is_trained_on_an_adapted_model(tmp_path):
    model = tiny.with_lora(llama())
    store = elicit(tmp_path / "a", "p_ik", model=model, samples=1, max_questions=6)
    options = {"tokenizer": TOKENIZER, "epochs": 1, "folds": 2, "progress": False}
    assert np.isfinite(
        activations.train_head(model, store, tmp_path / "b", **options)["p_ik"]
    ).all()


def test_saving_and_settings_that_change_no_output_leave_a_model_the_same(tmp_path):
    folder = tiny.save(tmp_path / "model")
    activations.extract(folder, FIRST, tmp_path / "a", device="cpu", progress=False)
    model, tokenizer = tiny.model("llama", use_cache=False, attention="eager"), tiny.tokenizer()
    model.config.pad_token_id = 2
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    store = activations.extract(model, SECOND, tmp_path / "a", tokenizer=tokenizer, progress=False)
    assert store.sizes["statement"] == 160


def test_a_direction_serves_the_same_model_in_another_dtype(extract):
    model = llama()
    probe = analysis.probe(extract(model, table=FIRST), layers=1, n_resamples=0, baselines=False)
    scores = analysis.apply_probe(probe, extract(model.to(torch.bfloat16), table=SECOND))
    assert np.isfinite(scores["estimate"]).all()


def test_a_hook_on_the_head_is_another_model(tmp_path):
    model = llama()
    intervene(tmp_path / "a", model)
    model.lm_head.register_forward_hook(lambda *call: 3 * call[2])
    with pytest.raises(StoreError, match="hook"):
        intervene(tmp_path / "a", model)


@RANDOM_MODEL_WARNINGS
def test_samples_are_not_continued_with_other_stop_tokens(tmp_path):
    model = llama()
    elicit(tmp_path / "a", "p_ik", model=model, samples=1)
    model.generation_config.eos_token_id = [2, 70]
    with pytest.raises(StoreError, match="stop tokens"):
        elicit(tmp_path / "a", "p_ik", model=model, samples=1)
