"""Edits of chosen attention heads, against a hook written by hand."""

import numpy as np
import pytest
import tiny_models as tiny
import torch

from probestats import activations, analysis, statements, stores
from probestats.stores import ProbestatsError

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
HEADS = [(0, 3), (1, 0), (1, 1)]
SCORED = statements.load("sp_en_trans").head(4)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    model, folder = tiny.model("llama"), tmp_path_factory.mktemp("heads")
    common = {"model": model, "tokenizer": tiny.tokenizer(), "progress": False}
    table = statements.load("element_symb").head(60)
    store = activations.extract(table=table, path=folder / "s", site="heads", **common)
    probe = analysis.probe(store, n_resamples=0, baselines=False)
    stores.save_directions(probe, folder / "p.safetensors")
    asked = {"table": SCORED, "shots": 0, "template": "{statement} It is: {answer}", "controls": 0}
    return model, probe, common | asked | {"store": store, "directions": folder / "p.safetensors"}


def by_hand(model, probe, row, heads, operation):
    made = tiny.tokenizer()
    ids, last = made(f"{row.text} It is:")["input_ids"], len(made(row.text)["input_ids"]) - 1

    def edit(layer, head):
        direction = torch.tensor(probe["direction"].sel(layer=layer, head=head).values).float()

        def hook(_, inputs):
            own = inputs[0][0, last, 8 * head : 8 * head + 8]
            if operation == "add":
                own += 30 * (1 - 2 * row.label) * direction
            else:
                own -= own @ direction / (direction @ direction) * direction

        return model.model.layers[layer].self_attn.o_proj.register_forward_pre_hook(hook)

    handles = [edit(*pair) for pair in heads]
    with torch.no_grad():
        logits = model(torch.tensor([ids])).logits[0, -1]
    for handle in handles:
        handle.remove()
    return logits.softmax(-1)[made(" True", add_special_tokens=False)["input_ids"]].item()


@pytest.mark.parametrize("heads", [HEADS, HEADS[1:]])
@pytest.mark.parametrize("operation", ["add", "project_out"])
def test_only_the_chosen_heads_are_edited(fitted, operation, heads, tmp_path):
    model, probe, options = fitted
    outcomes = activations.intervene(
        path=tmp_path / "o",
        heads=heads,
        tokens=[-1],
        strengths=[30],
        operation=operation,
        **options,
    )
    expected = [by_hand(model, probe, row, heads, operation) for row in SCORED.itertuples()]
    np.testing.assert_allclose(outcomes["p_true"][4:], expected, rtol=1e-3)
    assert not np.allclose(outcomes["p_true"][:4], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"heads": [(1, 4)]}, "no head '1.4'"),
        ({"heads": [1, 2]}, r"\(layer, head\) pairs"),
        ({"heads": HEADS, "layers": [1]}, "Leave layer= and layers= out"),
        ({"layers": [1]}, "name those to edit with heads="),
    ],
)
def test_heads_that_cannot_be_edited_are_refused(fitted, options, cause, tmp_path):
    with pytest.raises(ProbestatsError, match=cause):
        activations.intervene(path=tmp_path / "o", **fitted[2], **options)
