"""Time a sweep of interventions against full prompts with plain hooks, and check that they agree.

Run ``make bench``, or ``python benchmarks/interventions.py [MODEL]``.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from probestats import activations, analysis, statements

STRENGTHS = np.linspace(0.1, 1.9, 19)  # With the baseline, 20 conditions.
N_STATEMENTS, BATCH = 24, 8
TOLERANCE = 1e-4


def plain_sweep(
    model: PreTrainedModel,
    name: str,
    table: pd.DataFrame,
    shots: pd.DataFrame,
    push: np.ndarray,
    layers: range,
) -> np.ndarray:
    """Run whole prompts per condition: sorted by length, with the head at the last token only."""
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    opening = "".join(f"{s.text} This statement is: {bool(s.label)}\n" for s in shots.itertuples())
    prompts = [f"{opening}{text} This statement is:" for text in table["text"]]
    answers = [tokenizer.encode(word, add_special_tokens=False)[0] for word in (" True", " False")]
    after = len(tokenizer.encode(" This statement is:", add_special_tokens=False))
    order = np.argsort([len(ids) for ids in tokenizer(prompts).input_ids], kind="stable")
    found = np.empty((1 + len(STRENGTHS), len(table), 2))
    for rows in np.array_split(order, len(order) // BATCH):
        inputs = tokenizer([prompts[row] for row in rows], padding=True, return_tensors="pt")
        positions = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
        signs = 1 - 2.0 * table["label"].to_numpy()[rows]
        for number, strength in enumerate([0, *STRENGTHS]):
            added = torch.tensor(strength * np.outer(signs, push), dtype=torch.float32)[:, None]

            def hook(
                _module: object, _inputs: object, hidden: torch.Tensor, added: torch.Tensor = added
            ) -> None:
                hidden[:, -after - 2 : -after] += added

            handles = [model.model.layers[layer].register_forward_hook(hook) for layer in layers]
            with torch.inference_mode():
                logits = model(
                    **inputs, position_ids=positions, logits_to_keep=1, use_cache=False
                ).logits
            for handle in handles:
                handle.remove()
            found[number, rows] = logits[:, -1].softmax(dim=-1)[:, answers]
    return found


def main(name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    """Print both times and their ratio; fail if the probabilities differ."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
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
        started = time.perf_counter()
        outcomes = activations.intervene(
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
        ours = time.perf_counter() - started
    started = time.perf_counter()
    expected = plain_sweep(model, name, table, shots, probe["direction"].to_numpy()[0], layers)
    plain = time.perf_counter() - started
    found = np.column_stack([outcomes["p_true"], outcomes["p_false"]]).reshape(expected.shape)
    gap = np.abs(found - expected).max()
    print(
        f"{name}, {len(expected)} conditions on {len(table)} statements, "
        f"layers {layers[0]}-{layers[-1]}"
    )
    print(f"full prompts {plain:.1f} s, intervene {ours:.1f} s: {plain / ours:.1f} times as fast")
    print(f"largest difference in probability: {gap:.1e}")
    if gap > TOLERANCE:
        raise SystemExit(f"The probabilities differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
