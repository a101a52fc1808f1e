"""Generate steered replies, and measure what the steering does besides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch

from ...core.errors import ProbestatsError
from ..runtime.logits import divergences
from ..runtime.models import Model
from ..runtime.sampler import draw, end_tokens
from ..runtime.transfers import to_host
from .steered_reader import Branch, SteeredReader, logprobs_of

#: A batch holds the keys and values of this many passes' worth of tokens, in so many replies.
_PASSES_CACHED, _MOST_REPLIES = 12, 512
#: On a CPU, so many rows as wide as the vocabulary stay in the processor's cache together.
_ROWS_ON_CPU = 4
#: The tokens before a reply that decide how its first one is spelled.
_SPELLING_CONTEXT = 4


@dataclass
class Reply:
    """A reply as it grows. Its tokens and both sums include the token that ends it."""

    prompt: tuple[int, ...]
    vector: int
    rng: np.random.Generator | None = None
    tokens: list[int] = field(default_factory=list)
    #: Under the unsteered model.
    logprob: float = 0.0
    divergence: float = 0.0

    @property
    def branch(self) -> Branch:
        """What must be read for its next token."""
        return Branch((*self.prompt, *self.tokens), len(self.prompt) - 1, self.vector)

    def text(self, model: Model) -> str:
        """Spell it as it follows the prompt: alone, some tokenizers would drop its first space."""
        # A head may have more rows than the tokenizer has tokens.
        vocabulary, before = len(model.tokenizer), self.prompt[-_SPELLING_CONTEXT:]
        written = [token for token in self.tokens if token < vocabulary]
        start, whole, alone = (
            model.tokenizer.decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            for ids in (list(before), [*before, *written], written)
        )
        return str(whole.removeprefix(start) if whole.startswith(start) else alone)


def cut(prompts: Sequence[tuple[int, ...]], most_tokens: int, tokens: int) -> Iterator[slice]:
    """Cut the replies to ``prompts`` into batches, for a runner with passes of so many tokens."""
    start, cached, seen = 0, 0, set[tuple[int, ...]]()
    for number, prompt in enumerate(prompts):
        is_full = cached + most_tokens > _PASSES_CACHED * tokens or number - start == _MOST_REPLIES
        if is_full and number > start:
            yield slice(start, number)
            start, cached, seen = number, 0, set()
        cached += most_tokens + len(prompt) * (prompt not in seen)
        seen.add(prompt)
    if prompts:
        yield slice(start, len(prompts))


def generate(
    reader: SteeredReader, replies: Sequence[Reply], most_tokens: int, temperature: float
) -> None:
    """Grow the replies until each has ended or has ``most_tokens``; greedily at temperature 0."""
    ends, on_cpu = end_tokens(reader.runner.model), reader.runner.model.device.type == "cpu"
    reader.keep_only({reply.prompt for reply in replies})
    growing = list(replies)
    while growing:
        # Samples that agree so far are one branch, and are run once.
        members: dict[Branch, list[Reply]] = {}
        for reply in growing:
            members.setdefault(reply.branch, []).append(reply)
        groups, read = list(members.values()), reader.read(list(members))
        while part := list(islice(read, _ROWS_ON_CPU if on_cpu else None)):
            rows, steered, unsteered = zip(*part, strict=True)
            own = [groups[row] for row in rows]
            _extend(own, logprobs_of(steered), logprobs_of(unsteered), temperature)
        growing = [r for r in growing if len(r.tokens) < most_tokens and r.tokens[-1] not in ends]


def _extend(
    groups: Sequence[list[Reply]],
    steered: torch.Tensor,
    unsteered: torch.Tensor,
    temperature: float,
) -> None:
    """Add one token to the replies of each branch."""
    (gaps,) = to_host(divergences(steered, unsteered))
    if np.isnan(gaps).any():
        raise ProbestatsError(
            "The model overflowed while it was steered. Use smaller strengths, or dtype='float32'."
        )
    rows = [row for row, replies in enumerate(groups) for _ in replies]
    if temperature:
        (tempered,) = to_host((steered / temperature).log_softmax(dim=-1))
        rngs = ([reply.rng for reply in replies if reply.rng] for replies in groups)
        tokens = [token for pair in zip(tempered, rngs, strict=True) for token in draw(*pair)]
    else:
        # On a CPU, NumPy finds the largest many times faster.
        likeliest = (steered.numpy() if steered.is_cpu else steered).argmax(-1)
        tokens = likeliest[rows].tolist()
    replies = (reply for own in groups for reply in own)
    logprobs = unsteered[rows, tokens].tolist()
    for reply, row, token, logprob in zip(replies, rows, tokens, logprobs, strict=True):
        reply.tokens.append(token)
        reply.logprob += logprob
        reply.divergence += float(gaps[row])
