"""Time the sampling of 30 answers to each question against `generate`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import Line, load_model, timed
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from probestats import activations, statements
from probestats.statements.questions.grading import is_right

N_QUESTIONS, N_SHOTS, SAMPLES, MAX_TOKENS = 32, 4, 30, 16
#: `generate` takes the questions one by one, so it runs every fourth, and is scaled up.
COMPARED = slice(None, None, 4)
#: Two samples of 30 differ in their share of right answers by at most 0.13, as a root mean square.
TOLERANCE = 0.2


def generated(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompts: list[str], stops: list[int]
) -> list[list[str]]:
    """Sample from the whole distribution, until each answer's line ends."""
    torch.manual_seed(0)
    answers = []
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
        ids = model.generate(
            **inputs,
            **{"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0},
            num_return_sequences=SAMPLES,
            max_new_tokens=MAX_TOKENS,
            eos_token_id=stops,
        )
        texts = tokenizer.batch_decode(
            ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
        )
        answers.append([text.strip().partition("\n")[0] for text in texts])
    return answers


def lines(name: str, device: str) -> Iterator[Line]:
    """Time the whole of `elicit`, with its grading, its activations and its writing."""
    model, tokenizer = load_model(name, device), AutoTokenizer.from_pretrained(name)
    capitals = statements.load_questions("capitals")
    asked, shots = capitals.head(N_QUESTIONS), capitals.tail(N_SHOTS)
    options = {"mode": "p_ik", "shots": shots, "samples": SAMPLES, "max_tokens": MAX_TOKENS}
    with tempfile.TemporaryDirectory() as folder:
        run = partial(activations.elicit, model, asked, Path(folder, "store"), **options)
        ours, store = timed(partial(run, tokenizer=tokenizer, progress=False))
    shares = dict(zip(store["question"].to_numpy(), store["share_correct"].to_numpy(), strict=True))
    by_question = capitals.set_index("question")
    prefix = "".join(
        f"Question: {question}\nAnswer: {by_question['answers'][question][0]}\n"
        for question in store.attrs["shots"]["capitals"]
    )
    questions = list(shares)[COMPARED]
    pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    stops = [token for token, text in enumerate(pieces) if "\n" in text] + tokenizer.all_special_ids
    prompts = [f"{prefix}Question: {question}\nAnswer:" for question in questions]
    theirs, answers = timed(partial(generated, model, tokenizer, prompts, stops))
    gaps = [
        np.mean([is_right(text, *by_question.loc[q, ["answers", "grading"]]) for text in own])
        - shares[q]
        for q, own in zip(questions, answers, strict=True)
    ]
    yield Line(
        f"Sampling {SAMPLES} answers a question",
        "`generate` with `num_return_sequences`",
        theirs * len(shares) / len(questions),
        ours,
        4,
        float(np.sqrt(np.mean(np.square(gaps)))),
        TOLERANCE,
    )
