"""Sample one-line answers at temperature 1, each from a random stream of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from .models import AFTER_THINKING, Model
from .next_token import NextTokenReader

_BLOCK = 256
_THINK, _THOUGHT = "<think>", "</think>"
MOST_THINKING = 1024


@dataclass
class Sample:
    """An answer's tokens and their summed log-probability, both with the token that ends it.

    Any thinking before the answer is no part of them.
    """

    rng: np.random.Generator
    tokens: list[int] = field(default_factory=list)
    logprob: float = 0.0
    text: str = ""
    ended: bool = False
    thinking: bool = False
    #: The words at which reasoning ends, until they are written; and what came before them.
    reasons_until: str | None = None
    reasoning: str = ""

    @property
    def mean_logprob(self) -> float:
        """The log-probability per token."""
        return self.logprob / max(len(self.tokens), 1)

    def add(self, token: int, logprob: float, model: Model, stops: set[int]) -> None:
        """Take the next token."""
        self.tokens.append(token)
        self.logprob += logprob
        # A head may have more rows than the tokenizer has tokens.
        vocabulary = len(model.tokenizer)
        written = [t for t in self.tokens if t not in stops and t < vocabulary]
        text = model.tokenizer.decode(written, clean_up_tokenization_spaces=False).lstrip()
        self.thinking = self.thinking or (
            text.startswith(_THINK) and model.corrects(AFTER_THINKING)
        )
        answers = not (self.thinking or self.reasons_until)
        self.text, newline, _ = (text if answers else "").partition("\n")
        self.ended = bool(newline) or token in stops
        if self.thinking:
            if _THOUGHT in text:
                self.tokens, self.logprob, self.thinking = [], 0.0, False
        elif self.reasons_until:
            self.reasoning, closing, _ = text.partition(self.reasons_until)
            if closing:
                self.tokens, self.logprob, self.reasons_until = [], 0.0, None


def draw(logprobs: np.ndarray, rngs: Sequence[np.random.Generator]) -> list[int]:
    """Draw one token for each generator, from the whole distribution.

    A race of exponential clocks picks a block of tokens, and a second one the token. Inverting
    the cumulative sum would be simpler, but there the rounding that another batch layout causes
    is wider than a rare token, and changes the draw.
    """
    blocks = np.pad(np.exp(logprobs.astype(float)), (0, -len(logprobs) % _BLOCK))
    blocks = blocks.reshape(-1, _BLOCK)
    totals = blocks.sum(axis=1)
    tokens = []
    for rng in rngs:
        block = np.argmax(totals / rng.standard_exponential(len(totals)))
        place = np.argmax(blocks[block] / rng.standard_exponential(_BLOCK))
        tokens.append(int(block * _BLOCK + place))
    return tokens


def sample_answers(
    reader: NextTokenReader,
    prompts: Sequence[list[int]],
    rngs: Sequence[Sequence[np.random.Generator]],
    max_tokens: int,
    modules: Mapping[int, torch.nn.Module] | None = None,
    max_thinking: int = MOST_THINKING,
    reasoning_until: str | None = None,
) -> tuple[list[list[Sample]], np.ndarray]:
    """Return each prompt's samples, one per generator, and its last token's states.

    With ``reasoning_until``, a sample's answer is what follows those words.
    """
    model = reader.runner.model
    stops = stop_tokens(model)
    samples = [
        [Sample(rng, thinking=thinking, reasons_until=reasoning_until) for rng in own]
        for own, thinking in zip(
            rngs, (_opens_thinking(model, ids) for ids in prompts), strict=True
        )
    ]
    # Samples that agree so far are one branch, and are run once.
    branches = list(zip(prompts, samples, strict=True))
    states: dict[int, np.ndarray] = {}
    while branches:
        first_step = not states
        grown: dict[tuple[int, int], tuple[list[int], list[Sample]]] = {}
        for end in reader.read([ids for ids, _ in branches], modules if first_step else None):
            ids, members = branches[end.row]
            if first_step:
                states[end.row] = end.states
            tokens = draw(end.logprobs, [member.rng for member in members])
            for member, token in zip(members, tokens, strict=True):
                member.add(token, float(end.logprobs[token]), model, stops)
                is_early = member.thinking or member.reasons_until
                room = len(member.tokens) < (max_thinking if is_early else max_tokens)
                if room and len(ids) < model.context and not member.ended:
                    grown.setdefault((end.row, token), ([*ids, token], []))[1].append(member)
        branches = list(grown.values())
    return samples, np.stack([states[row] for row in range(len(prompts))])


def _opens_thinking(model: Model, prompt: list[int]) -> bool:
    """Say whether a chat template has begun the thinking for the model."""
    end = model.tokenizer.decode(prompt[-2 * len(_THINK) :]).rstrip()
    return end.endswith(_THINK) and model.corrects(AFTER_THINKING)


def stop_tokens(model: Model) -> set[int]:
    """Return the special tokens, and the ends of turns that the model's makers list."""
    added = getattr(model.tokenizer, "added_tokens_decoder", {})
    special = [number for number, token in added.items() if token.special]
    marks = [number for number, token in added.items() if token.content in (_THINK, _THOUGHT)]
    return {*model.tokenizer.all_special_ids, *special, *end_tokens(model)} - {None, *marks}


def ending_tokens(model: Model) -> set[int]:
    """Return the tokens that end an answer and add nothing to it: line breaks, and the stops."""
    known = range(min(len(model.tokenizer), model.n_embeddings))
    texts = model.tokenizer.batch_decode([[token] for token in known])
    breaks = {token for token in known if texts[token].lstrip(" \r").startswith("\n")}
    return breaks | {token for token in stop_tokens(model) if token < model.n_embeddings}


def end_tokens(model: Model) -> set[int]:
    """Return the tokens at which the model's own ``generate`` stops."""
    listed = getattr(getattr(model.network, "generation_config", None), "eos_token_id", None)
    return set(listed if isinstance(listed, list) else [] if listed is None else [listed])
