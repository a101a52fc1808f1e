"""Time a sweep of steered generation against batched `generate` with a plain hook."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import SMALL_MODEL, Line, timed
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from probestats import activations, statements

DOCS = Path(__file__).parents[1] / "docs"
LAYER, N_TOKENS = 17, 16
STRENGTHS = np.arange(-10, 11) / 5
#: Every strength costs `generate` the same, so it runs every fifth, and is scaled up.
COMPARED = slice(None, None, 5)
#: The share of replies that may differ, since rounding decides between tokens that are nearly tied.
TOLERANCE = 0.02


def generated(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    prompts: list[str],
    vectors: np.ndarray,
) -> list[str]:
    """Generate for all prompts in one batch with a cache, once for each vector."""
    inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    replies = []
    for vector in torch.tensor(vectors, dtype=torch.float32):

        def hook(_: object, __: object, hidden: torch.Tensor, added: torch.Tensor = vector) -> None:
            hidden[:, -1] += added

        with model.model.layers[LAYER].register_forward_hook(hook), torch.inference_mode():
            ids = model.generate(**inputs, max_new_tokens=N_TOKENS, do_sample=False)
        replies += tokenizer.batch_decode(
            ids[:, inputs.input_ids.shape[1] :],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
    return replies


def lines() -> Iterator[Line]:
    """Time the whole of `steer`, with its checks, side effects and writing; `generate` has none."""
    model = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32).eval()
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    common = {"tokenizer": tokenizer, "layers": LAYER, "progress": False}
    reviews = statements.load(DOCS / "reviews.csv", text="review", label="mood", positive="pleased")
    openings = pd.read_csv(DOCS / "openings.csv")["prompt"].tolist()
    questions = [f"What did you think of the {text.split()[3]}?" for text in openings]
    sweep = {"strengths": STRENGTHS, "controls": 0, "generate": N_TOKENS, "overwrite": True}
    with tempfile.TemporaryDirectory() as folder:
        store = activations.extract(model, reviews, Path(folder, "store"), **common)
        x, is_pleased = store["activations"].to_numpy()[:, 0], reviews["label"].to_numpy() == 1
        vectors = np.outer(STRENGTHS[COMPARED], x[is_pleased].mean(0) - x[~is_pleased].mean(0))
        for prompts, chat in ((questions, True), (openings, False)):
            steer = partial(activations.steer, model, prompts, Path(folder, "steered"), chat=chat)
            ours, steered = timed(partial(steer, store=store, **sweep, **common))
            by_strength = steered.to_dataframe().sort_values("strength", kind="stable")
            replies = by_strength["reply"].to_numpy().reshape(len(STRENGTHS), -1)[COMPARED]
            if chat:
                chats = [[{"role": "user", "content": text}] for text in prompts]
                prompts = tokenizer.apply_chat_template(
                    chats, tokenize=False, add_generation_prompt=True
                )
            theirs, expected = timed(partial(generated, model, tokenizer, prompts, vectors))
            yield Line(
                f"Steered generation, {len(STRENGTHS)} strengths, {'chats' if chat else '5 words'}",
                "`generate` with a hook, in batches of 32",
                theirs * len(STRENGTHS) / len(vectors),
                ours,
                3,
                float(np.mean(replies.ravel() != np.array(expected, dtype=object))),
                TOLERANCE,
            )
