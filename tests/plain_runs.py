"""References for the tests of `activations`: plain transformers, one sequence at a time."""

import numpy as np
import pandas as pd
import torch

TEXTS = [
    "The Spanish word 'gato' means 'cat'.",
    "The Spanish word 'gato' means 'dog'.",
    "The Spanish word 'perro' does not mean 'to sleep', and that is why this one is much longer.",
    "The Spanish word",
    "The Spanish word 'gato' means 'cat'.",
    "Iron has the symbol Fe.",
    "Hi",
]
TABLE = pd.DataFrame({"text": TEXTS, "label": [1, 0, 1, None, 1, 1, 0]})
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
#: The layer that is steered, and the prompts.
LAYER, PROMPTS = 1, ["The word is", "The word is not so", "Iron"]


def alone(model, ids):
    """Run one unpadded sequence; return block 0's input with every block's output, and logits."""
    network = model.get_encoder() if model.config.is_encoder_decoder else model
    blocks = [m for m in network.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == 3][
        -1 if "llava" in model.config.model_type else 0
    ]
    seen = []
    handles = [blocks[0].register_forward_pre_hook(lambda _, args: seen.append(args[0][0].clone()))]
    for block in blocks:
        handles.append(
            block.register_forward_hook(
                lambda _, __, out: seen.append(
                    (out[0] if isinstance(out, tuple) else out)[0].clone()
                )
            )
        )
    with torch.no_grad():
        output = network(input_ids=torch.tensor([ids]))
    for handle in handles:
        handle.remove()
    return torch.stack(seen).numpy(), getattr(output, "logits", None)


def summed_logprob(logits, ids, positions):
    logprobs = logits[0].log_softmax(-1)
    return sum(logprobs[k - 1, ids[k]].item() for k in positions if k)


@torch.no_grad()
def plain(network, ids):
    """One whole sequence, with nothing of ours: log-probabilities and block 1's output."""
    output = network(input_ids=torch.tensor([ids]), output_hidden_states=True, use_cache=False)
    return output.logits[0].log_softmax(-1).numpy(), output.hidden_states[2][0].numpy()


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
