"""Steering done by hand, one whole sequence at a time; and a store of steering with no model."""

import numpy as np
import tiny_models as tiny
import torch
import xarray as xr

from probestats.core.schema import header

TOKENIZER, LAYER = tiny.tokenizer(), 1
PROMPTS = ["The word is", "The word is not so", "Iron"]
#: What a spreadsheet, a CSV file or a terminal might change.
REPLIES = ["=1+1", ' a, "b"\nc', "", "007", "é\x1b[31m\x00", ' a, "b"\nc', "-", "NA"]


def mass_mean(store):
    x, y = store["activations"].to_numpy()[:, 0], store["label"].to_numpy()
    return x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0)


def logprobs(model, ids, start, vector, layers=(LAYER,)):
    """Return (position, token) log-probabilities, with a vector added from ``start`` on."""

    def hook(_module, _inputs, output):
        hidden = output[0] if isinstance(output, tuple) else output
        hidden[0, start:] += torch.as_tensor(vector, dtype=hidden.dtype)

    blocks = next(m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == 3)
    handles = [blocks[layer].register_forward_hook(hook) for layer in layers]
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]
    for handle in handles:
        handle.remove()
    return logits.double().log_softmax(-1).numpy()


def divergence(steered, plain):
    return (np.exp(steered) * (steered - plain)).sum(axis=-1)


def greedy(model, prompt, vector, n_tokens, layers=(LAYER,)):
    """Return a reply's tokens, its mean KL divergence and its unsteered log-probability."""
    ids, start = list(prompt), len(prompt) - 1
    while len(ids) < len(prompt) + n_tokens and ids[len(prompt) :][-1:] != [2]:
        steered = logprobs(model, ids, start, vector, layers)[start:]
        ids.append(int(steered[-1].argmax()))
    plain, tokens = logprobs(model, ids[:-1], 0, 0)[start:], ids[len(prompt) :]
    return tokens, divergence(steered, plain).mean(), plain[range(len(tokens)), tokens].sum()


def small_run():
    """Four prompts, unsteered and steered. The second gets the same reply both times."""
    columns = {
        "text": [f"prompt é {k}" for k in range(4)] * 2,
        "dataset": ["mine"] * 8,
        "group": list("abcd") * 2,
        "direction": ["none"] * 4 + ["mood"] * 4,
        "strength": [0.0] * 4 + [-1.5] * 4,
        "control_for": [""] * 8,
        "sample": [0] * 8,
    }
    variables = {"kl": np.arange(8) // 4 / 2, "reply": np.array(REPLIES, dtype=object)}
    variables |= {"reply_logprob": -np.arange(8.0), "reply_tokens": np.arange(8) + 1}
    return xr.Dataset(
        {name: ("row", values) for name, values in variables.items()},
        {name: ("row", values) for name, values in columns.items()},
        header("steering") | {"complete": True},
    )
