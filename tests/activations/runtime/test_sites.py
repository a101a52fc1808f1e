"""Finding blocks, and the modules that give each site."""

import numpy as np
import pytest
import tiny_models as tiny
import torch
from plain_runs import CLOSE

from probestats.stores import ProbestatsError

ADDITIVE = sorted(
    set(tiny.FAMILIES) - {"gemma2", "gemma3_text", "lfm2", "bert", "roberta", "distilbert"}
)


@pytest.mark.parametrize("family", ADDITIVE)
def test_attention_and_mlp_outputs_add_up_to_the_change_in_the_residual_stream(family, extract):
    model = tiny.model(family)
    residual, attention, mlp = (
        extract(model, site=site)["activations"].to_numpy()
        for site in ("residual", "attention", "mlp")
    )
    np.testing.assert_allclose(np.diff(residual, axis=1), (attention + mlp)[:, 1:], **CLOSE)


def test_post_norm_sites_come_before_the_residual_is_added(extract):
    model = tiny.model("bert")
    residual, attention, mlp = (
        torch.tensor(extract(model, site=site)["activations"].to_numpy())
        for site in ("residual", "attention", "mlp")
    )
    block = model.encoder.layer[1]
    with torch.no_grad():
        rebuilt = block.output.LayerNorm(
            block.attention.output.LayerNorm(residual[:, 0] + attention[:, 1]) + mlp[:, 1]
        )
    np.testing.assert_allclose(rebuilt, residual[:, 1], **CLOSE)


def test_explicit_paths_name_blocks_and_modules(extract):
    model = tiny.model("llama")
    named = extract(model, blocks="model.layers", module="mlp.down_proj")
    np.testing.assert_array_equal(named["activations"], extract(model, site="mlp")["activations"])


def test_negative_layers_count_from_the_end(extract):
    assert extract(tiny.model("llama"), layers=[-1])["layer"].values.tolist() == [2]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("granitemoehybrid", {"layer_types": ["attention"] * 3, "mamba_n_heads": 4}),
        (
            "gemma4_text",
            {"enable_moe_block": True, "num_experts": 2, "top_k_experts": 1}
            | {"moe_intermediate_size": 8, "vocab_size_per_layer_input": tiny.VOCABULARY},
        ),
    ],
)
def test_one_of_two_mlps_is_not_taken_for_the_whole(family, settings, extract, monkeypatch):
    monkeypatch.setitem(tiny.FAMILIES, family, tiny.FAMILIES["llama"] | settings)
    with pytest.raises(ProbestatsError, match="adds up several MLPs"):
        extract(tiny.model(family), site="mlp")
