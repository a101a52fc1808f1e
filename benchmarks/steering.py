"""Time a sweep of steered generation against batched `generate` with a plain hook."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from timing import Line, load_model, timed
from transformers import AutoTokenizer, BatchEncoding, PreTrainedModel

from probestats import activations, statements

DOCS = Path(__file__).parents[1] / "docs"
LAYER, N_TOKENS = 17, 16
STRENGTHS = np.arange(-10, 11) / 5
#: Every strength costs `generate` the same, so it runs every fifth, and is scaled up.
COMPARED = slice(None, None, 5)
#: The share of replies that may differ, since rounding decides between tokens that are nearly tied.
TOLERANCE = 0.02
KL_TOLERANCE = 1e-3


def generated(model: PreTrainedModel, inputs: BatchEncoding, vector: np.ndarray) -> Any:
    """Generate for all prompts in one batch, with a cache."""
    added = torch.tensor(vector, dtype=torch.float32, device=model.device)

    def hook(_module: object, _inputs: object, hidden: torch.Tensor) -> None:
        hidden[:, -1] += added

    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    with model.model.layers[LAYER].register_forward_hook(hook), torch.inference_mode():
        return model.generate(**inputs, max_new_tokens=N_TOKENS, **options)


def divergences(model: PreTrainedModel, inputs: BatchEncoding, output: Any) -> np.ndarray:
    """Run the replies once unsteered, with the head only there, and return their mean KL."""
    n_steps = len(output.logits)
    is_end = output.sequences[:, -n_steps:] == model.generation_config.eos_token_id
    counted = is_end.cumsum(dim=1) - is_end.long() == 0
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, n_steps - 1), value=1)
    with torch.inference_mode():
        plain = model(
            output.sequences[:, :-1],
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0),
            logits_to_keep=n_steps,
            use_cache=False,
        ).logits
        steps = zip(output.logits, plain.unbind(dim=1), strict=True)
        logprobs = ((own.log_softmax(-1), other.log_softmax(-1)) for own, other in steps)
        gaps = torch.stack([(p.exp() * (p - q)).sum(dim=-1) for p, q in logprobs], dim=1)
    return ((gaps * counted).sum(dim=1) / counted.sum(dim=1)).cpu().numpy()


def compared(
    work: str,
    model: PreTrainedModel,
    tokenizer: Any,
    prompts: list[str],
    vector: np.ndarray,
    ours: float,
    rows: pd.DataFrame,
) -> Iterator[Line]:
    """Time `generate` alone, and with the pass that gives the side effects of `steer`."""
    inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    inputs = inputs.to(model.device)
    seconds, differing, gaps = np.zeros(2), [], []
    for strength in STRENGTHS[COMPARED]:
        writing, output = timed(partial(generated, model, inputs, strength * vector))
        reading, kl = timed(partial(divergences, model, inputs, output))
        seconds += writing, reading
        replies = tokenizer.batch_decode(
            output.sequences[:, inputs.input_ids.shape[1] :],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        own = rows[rows["strength"] == strength]
        differing += (own["reply"] != replies).tolist()
        gaps += (own["kl"] - kl)[own["reply"] == replies].abs().tolist()
    alone, both = seconds.cumsum() * len(STRENGTHS) / len(STRENGTHS[COMPARED])
    yield Line(work, "`generate` with a hook", alone, ours, 3, np.mean(differing), TOLERANCE)
    yield Line(work, "The same, and a pass for the KL", both, ours, None, max(gaps), KL_TOLERANCE)


def lines(name: str, device: str) -> Iterator[Line]:
    """Time the whole of `steer`, with its checks, its side effects and its writing."""
    model, tokenizer = load_model(name, device), AutoTokenizer.from_pretrained(name)
    common = {"tokenizer": tokenizer, "layers": LAYER, "progress": False}
    reviews = statements.load(DOCS / "reviews.csv", text="review", label="mood", positive="pleased")
    openings = pd.read_csv(DOCS / "openings.csv")["prompt"].tolist()
    questions = [f"What did you think of the {text.split()[3]}?" for text in openings]
    sweep = {"strengths": STRENGTHS, "controls": 0, "generate": N_TOKENS, "overwrite": True}
    with tempfile.TemporaryDirectory() as folder:
        store = activations.extract(model, reviews, Path(folder, "store"), **common)
        x, is_pleased = store["activations"].to_numpy()[:, 0], reviews["label"].to_numpy() == 1
        vector = x[is_pleased].mean(axis=0) - x[~is_pleased].mean(axis=0)
        for prompts, chat in ((questions, True), (openings, False)):
            steer = partial(activations.steer, model, prompts, Path(folder, "steered"), chat=chat)
            ours, steered = timed(partial(steer, store=store, **sweep, **common))
            if chat:
                chats = [[{"role": "user", "content": text}] for text in prompts]
                prompts = tokenizer.apply_chat_template(
                    chats, tokenize=False, add_generation_prompt=True
                )
            work = f"Steered {'chats' if chat else 'openings'}, {len(STRENGTHS)} strengths"
            yield from compared(
                work, model, tokenizer, prompts, vector, ours, steered.to_dataframe()
            )
