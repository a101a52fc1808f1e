"""Loading from a folder: types, devices, missing weights and remote code."""

import json

import numpy as np
import pytest
import tiny_models as tiny
import torch
import transformers
from plain_runs import CLOSE

from probestats.activations.runtime import loading
from probestats.activations.runtime.sharing.prefix_tree import longest_shareable
from probestats.stores import ProbestatsError


@pytest.fixture
def half(tmp_path):
    """The folder of a checkpoint in bfloat16."""
    tiny.model("llama").to(torch.bfloat16).save_pretrained(tmp_path / "half")
    tiny.tokenizer().save_pretrained(tmp_path / "half")
    return tmp_path / "half"


def test_a_cpu_defaults_to_float32(extract, half):
    assert extract(half, device="cpu").attrs["dtype"] == "float32"


def test_bfloat16_is_stored_without_loss(extract, half):
    store = extract(half, device="cpu", dtype="bfloat16")
    values = torch.tensor(store["activations"].to_numpy())
    assert (store.attrs["dtype"], values.dtype) == ("bfloat16", torch.float32)
    assert torch.equal(values, values.to(torch.bfloat16).float())


@pytest.mark.parametrize("family", ["llama", "bert", "t5"])
def test_a_folder_equals_the_loaded_model(family, extract, tmp_path):
    saved = extract(tiny.save(tmp_path / "mine", family), device="cpu")
    loaded = extract(tiny.model(family))
    np.testing.assert_allclose(saved["activations"], loaded["activations"], **CLOSE)
    assert saved.attrs["weights_fingerprint"] == loaded.attrs["weights_fingerprint"]


def test_a_folders_path_is_not_stored(extract, tmp_path):
    store = extract(tiny.save(tmp_path / "secret-user" / "mine"), device="cpu")
    assert store.attrs["model"] == "mine"
    assert "secret-user" not in (tmp_path / "0.zarr" / "zarr.json").read_text()


def test_a_model_offloaded_by_a_device_map_gives_the_same_store(extract, tmp_path):
    folder = tiny.save(tmp_path / "model")
    places = dict.fromkeys(
        ("model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head", "model.layers.0"), "cpu"
    )
    spread = extract(
        folder, device_map=places | {"model.layers.1": "disk", "model.layers.2": "disk"}
    )
    plain = extract(folder, device="cpu")
    np.testing.assert_allclose(spread["activations"], plain["activations"], **CLOSE)
    assert spread.attrs["weights_fingerprint"] == plain.attrs["weights_fingerprint"]


def test_remote_code_is_not_run(extract, tmp_path):
    folder = tiny.save(tmp_path / "model")
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ProbestatsError, match="would run code"):
        extract(folder)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_with_missing_weights_is_refused(extract, tmp_path):
    folder = tiny.save(tmp_path / "model")
    tiny.model("llama", num_hidden_layers=4).config.save_pretrained(folder)
    with pytest.raises(ProbestatsError, match="left random"):
        extract(folder)


def test_a_checkpoint_without_a_head_gives_no_logprob(extract, tmp_path):
    tiny.model("llama").model.save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    assert "logprob" not in extract(tmp_path / "base").coords
    with pytest.raises(ProbestatsError, match="no head"):
        extract(tmp_path / "base", logprob=True)


def test_an_adapter_folder_loads_with_its_base_model(extract, tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny.save(tmp_path / "base"))
    plain = extract(base)["activations"].to_numpy()
    adapted = tiny.with_lora(base)
    adapted.save_pretrained(tmp_path / "adapter")
    loaded = extract(tmp_path / "adapter", device="cpu")["activations"]
    np.testing.assert_allclose(loaded, extract(adapted)["activations"], **CLOSE)
    assert not np.allclose(loaded, plain, **CLOSE)


@pytest.mark.parametrize("family", ["qwen2_vl", "glm4v", "mllama", "gemma3"])
def test_a_multimodal_model_that_writes_text_is_causal(family):
    assert loading._is_causal(transformers.AutoConfig.for_model(family))


def test_multimodal_gemma_3_shares_prefixes(extract):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=tiny.model("gemma3_text").config.to_dict(),
        vision_config=vision | {"num_attention_heads": 2},
    )
    model = transformers.Gemma3ForConditionalGeneration(config).eval()
    assert longest_shareable(loading.Loading(tiny.tokenizer()).load(model)) == 16
    shared, single = extract(model), extract(model, share_prefixes=False, batch_tokens=1)
    np.testing.assert_allclose(shared["activations"], single["activations"], **CLOSE)


def test_a_gpu_whose_driver_is_too_old_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert loading.choose_device(None).type != "cuda"
