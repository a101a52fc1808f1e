"""Time a sweep of interventions against full prompts with plain hooks."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import Line, load_model, timed
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from probestats import activations, analysis, statements

STRENGTHS = np.linspace(0.1, 1.9, 19)  # With the baseline, 20 conditions.
#: Every condition costs the plain way the same, so it runs every fourth, and is scaled up.
COMPARED = slice(3, None, 4)
N_STATEMENTS, BATCH = 24, 8
TOLERANCE = 1e-4


def plain_sweep(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    table: pd.DataFrame,
    shots: pd.DataFrame,
    vector: np.ndarray,
    layers: range,
) -> np.ndarray:
    """Run whole prompts per condition: sorted by length, with the head at the last token only."""
    prefix = "".join(f"{s.text} This statement is: {bool(s.label)}\n" for s in shots.itertuples())
    prompts = [f"{prefix}{text} This statement is:" for text in table["text"]]
    answers = [tokenizer.encode(word, add_special_tokens=False)[0] for word in (" True", " False")]
    after = len(tokenizer.encode(" This statement is:", add_special_tokens=False))
    order = np.argsort([len(ids) for ids in tokenizer(prompts).input_ids], kind="stable")
    strengths = [0, *STRENGTHS][COMPARED]
    probabilities = np.empty((len(strengths), len(table), 2))
    for rows in np.array_split(order, len(order) // BATCH if model.device.type == "cpu" else 1):
        inputs = tokenizer([prompts[row] for row in rows], padding=True, return_tensors="pt")
        inputs = inputs.to(model.device)
        positions = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
        signs = 1 - 2.0 * table["label"].to_numpy()[rows]
        for number, strength in enumerate(strengths):
            added = torch.tensor(strength * np.outer(signs, vector)).to(model.device, model.dtype)

            def hook(
                _module: object, _inputs: object, hidden: torch.Tensor, added: torch.Tensor = added
            ) -> None:
                hidden[:, -after - 2 : -after] += added[:, None]

            handles = [model.model.layers[layer].register_forward_hook(hook) for layer in layers]
            with torch.inference_mode():
                logits = model(
                    **inputs, position_ids=positions, logits_to_keep=1, use_cache=False
                ).logits
            for handle in handles:
                handle.remove()
            probabilities[number, rows] = logits[:, -1].softmax(dim=-1)[:, answers].cpu()
    return probabilities


def lines(name: str, device: str) -> Iterator[Line]:
    """Time the whole of `intervene`, with its checks and its writing, and the plain sweep."""
    model = load_model(name, device)
    depth = model.config.num_hidden_layers
    layers = range(depth * 3 // 10, depth // 2 + 1)
    words = statements.load("sp_en_trans")
    table, shots = words.head(N_STATEMENTS), words.tail(6)
    common = {"tokenizer": AutoTokenizer.from_pretrained(name), "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        store = activations.extract(
            model,
            statements.load("cities").head(200),
            Path(folder, "s"),
            layers=layers[-1],
            **common,
        )
        probe = analysis.probe(store, n_resamples=0, baselines=False)
        sweep = partial(
            activations.intervene,
            model,
            table,
            Path(folder, "o"),
            directions=probe,
            store=store,
            layers=layers,
            strengths=STRENGTHS,
            controls=0,
            shots=shots,
            **common,
        )
        ours, outcomes = timed(sweep)
    vector = probe["direction"].to_numpy()[0]
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    plain, expected = timed(partial(plain_sweep, model, tokenizer, table, shots, vector, layers))
    answers = np.column_stack([outcomes["p_true"], outcomes["p_false"]]).reshape(-1, len(table), 2)
    work = f"Intervention sweep, {len(answers)} conditions"
    plain *= len(answers) / len(expected)
    gap = np.abs(answers[COMPARED] - expected).max()
    yield Line(work, "Full prompts with plain hooks", plain, ours, 20, gap, TOLERANCE)
