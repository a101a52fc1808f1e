"""Edits against full prompts with plain hooks."""

import numpy as np
import pytest
import tiny_models as tiny
import torch

from probestats.activations.interventions.session import Session
from probestats.activations.runtime.sharing import prefix_tree
from probestats.stores import ProbestatsWarning


def by_hand(model, prompt, statement_end, answer, edit, layers=(0, 1)):
    """Score one answer on the whole prompt, editing the statement's last two tokens."""
    tokenizer = tiny.tokenizer()
    ids, start = tokenizer(prompt + answer).input_ids, len(tokenizer(prompt).input_ids)
    end = len(tokenizer(prompt[:statement_end]).input_ids)

    def hook(_module, _inputs, output):
        hidden = output[0] if isinstance(output, tuple) else output
        hidden[0, end - 2 : end] = edit(hidden[0, end - 2 : end])

    blocks = next(m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == 3)
    handles = [blocks[layer].register_forward_hook(hook) for layer in layers]
    with torch.no_grad():
        logprobs = model(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)
    for handle in handles:
        handle.remove()
    return sum(logprobs[k - 1, ids[k]].item() for k in range(start, len(ids)))


def expected(model, rows, answer, edit):
    prefix = "a {} b It is: TRUE\nIron It is: False\n"
    return [
        by_hand(
            model,
            f"{prefix}{row.text} It is:",
            len(prefix + row.text),
            answer,
            lambda h, row=row: edit(h, row),
        )
        for row in rows.itertuples()
    ]


@pytest.mark.parametrize("family", [*tiny.SHARING, *tiny.OTHER_DECODERS])
@pytest.mark.filterwarnings("ignore:.*below chance")
def test_shared_runs_equal_full_prompts_with_plain_hooks(family, prepare, monkeypatch):
    roomy = {"sliding_window": 90} if "sliding_window" in tiny.FAMILIES[family] else {}
    model, _, probe, intervene = prepare(family, **roomy)
    trees, start = [], Session.__init__
    monkeypatch.setattr(Session, "__init__", lambda *a: (trees.append(a[5]), start(*a))[1])
    # " TRUE" is several tokens here, and " False" is one.
    rows = intervene(answers=["TRUE", "False"], batch_tokens=100).to_dataframe()
    assert (trees[-1] is not None) == (family in tiny.SHARING)
    vector = torch.tensor(probe["direction"].values[0], dtype=torch.float32)
    for name, answer in (("p_true", " TRUE"), ("p_false", " False")):
        reference = expected(
            model, rows, answer, lambda h, row: h + row.strength * (1 - 2 * row.label) * vector
        )
        np.testing.assert_allclose(np.log(rows[name]), reference, atol=1e-3)
    # The comparison would say nothing if the edit had no effect.
    assert np.abs(np.diff(np.log(rows["p_false"].to_numpy()).reshape(2, -1), axis=0)).max() > 1e-2


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_the_model_is_left_without_hooks_or_replayed_blocks(share_prefixes, prepare):
    model, *_, intervene = prepare()
    intervene(share_prefixes=share_prefixes)
    assert not any(
        module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
        for module in model.modules()
    )


@pytest.mark.filterwarnings("ignore:.*below chance")
def test_a_wrongly_allowed_family_is_caught_at_the_start(prepare, monkeypatch):
    *_, intervene = prepare("gpt_neo")
    plain_run = intervene("plain.zarr")
    monkeypatch.setattr(prefix_tree, "TREE_FAMILIES", {"gpt_neo"})
    with pytest.warns(ProbestatsWarning, match="Sharing prefixes changes the values"):
        outcomes = intervene()
    np.testing.assert_allclose(outcomes["p_true"], plain_run["p_true"], rtol=1e-3)


def test_projecting_out_zeroes_the_component(prepare):
    model, _, probe, intervene = prepare()
    rows = (
        intervene(operation="project_out", answers=["TRUE", "False"])
        .to_dataframe()
        .query("strength == 1")
    )
    unit = torch.nn.functional.normalize(
        torch.tensor(probe["direction"].values, dtype=torch.float32)
    )
    reference = expected(model, rows, " False", lambda h, _: h - h @ unit.T @ unit)
    np.testing.assert_allclose(np.log(rows["p_false"]), reference, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"chat": True}, {"tokens": "all"}, {"tokens": [0]}, {"shots": 0, "tokens": "statement"}],
)
def test_other_prompts_and_tokens_agree_with_and_without_sharing(options, prepare):
    *_, intervene = prepare(max_position_embeddings=200)
    shared, plain = intervene(**options), intervene("p.zarr", share_prefixes=False, **options)
    np.testing.assert_allclose(shared["p_true"], plain["p_true"], rtol=1e-3)


def test_lower_layers_and_earlier_tokens_are_not_recomputed(prepare):
    model, *_, intervene = prepare()
    seen = {layer: [] for layer in (1, 2)}
    for layer, sizes in seen.items():
        model.model.layers[layer].mlp.register_forward_hook(
            lambda _, args, __, sizes=sizes: sizes.append(args[0].shape[1])
        )
    n_statements = (intervene(layers=[1], controls=20)["strength"] == 0).sum()
    assert len(seen[2]) - len(seen[1]) == 22 + 1  # Each condition, and the check at the start.
    assert seen[2][-1] == n_statements * (2 + len(tiny.tokenizer("$A")(" It is:").input_ids))
