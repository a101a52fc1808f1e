"""Lay sequences out as batches, run them, and check the layout against the plain forward pass."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.utils import align_module_device

from ...core.errors import ProbestatsError, warn
from .batches import Batch, padded_batches, usual_tokens
from .models import FLOAT32_LOGITS, Model
from .sharing.prefix_tree import PrefixTree, longest_shareable
from .transfers import at_places, on_devices

#: How many rows of the head are cast to float32 at a time.
_HEAD_ROWS = 8192
_NO_ROOM = (
    "The device ran out of memory. {} the model with device_map='auto'. What was finished is kept."
)
T = TypeVar("T")


class _OutOfMemory(ProbestatsError):
    """A batch did not fit on the device."""


@dataclass(frozen=True)
class Reading:
    """What a run gave: log-probabilities or NaN, and any (row, layer, feature) states."""

    logprob: np.ndarray
    activations: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))

    def agrees_with(self, reference: Reading, tolerance: float) -> bool:
        """Say whether two readings differ by no more than a relative ``tolerance``."""
        if (np.isfinite(self.activations) != np.isfinite(reference.activations)).any():
            return False
        gap = np.linalg.norm(self.activations - reference.activations, axis=-1)
        size = np.linalg.norm(reference.activations, axis=-1)
        return not (gap > tolerance * size).any() and np.allclose(
            self.logprob, reference.logprob, rtol=tolerance, atol=tolerance, equal_nan=True
        )


class Runner:
    """Chooses the fastest batch layout that gives the same values as one sequence at a time."""

    def __init__(
        self, model: Model, *, batch_tokens: int | None, share_prefixes: bool, caches: bool = True
    ) -> None:
        if batch_tokens is not None and batch_tokens < 1:
            raise ProbestatsError(f"batch_tokens must be at least 1: got {batch_tokens}.")
        self.model = model
        #: The length of the longest sequence that goes into a prefix tree; 0 if none does.
        self.shareable = longest_shareable(model) if share_prefixes else 0
        # A pass over a cache attends to all of it, so there it pays to be smaller.
        usual = usual_tokens(model, trees=self.shareable > 0) // (2 if caches else 1)
        self.tokens = batch_tokens or usual

    def each(
        self,
        work: Callable[[Batch], T],
        sequences: Sequence[Sequence[int]] | Mapping[int, Sequence[int]],
        cached: PrefixTree | None = None,
    ) -> Iterator[tuple[Batch, T]]:
        """Do ``work`` on each of the `batches`. If memory runs out, the rest go in smaller ones."""
        left = dict(sequences if isinstance(sequences, Mapping) else enumerate(sequences))
        while left:
            computed = cached.nodes if cached else set()
            with self._shrinking():
                for batch in self.batches(left, cached):
                    yield batch, work(batch)
                    for row in batch.rows:
                        del left[row]
                    computed = cached.nodes if cached else computed
            if left and cached:
                cached.prune(computed)

    def until_it_fits(self, work: Callable[[], object]) -> None:
        """Do work that can resume and that cuts its own batches, smaller after each failure."""
        while True:
            with self._shrinking():
                work()
                return

    def batches(
        self,
        sequences: Sequence[Sequence[int]] | Mapping[int, Sequence[int]],
        cached: PrefixTree | None = None,
    ) -> Iterator[Batch]:
        """Yield batches that hold every sequence once, and that continue any ``cached`` tree."""
        numbered = sequences if isinstance(sequences, Mapping) else dict(enumerate(sequences))
        # Without a cache, a sequence that fills a pass alone has nothing to share.
        limit = self.shareable if cached else min(self.shareable, self.tokens)
        short = {row: ids for row, ids in numbered.items() if len(ids) <= limit}
        long = {row: ids for row, ids in numbered.items() if len(ids) > limit}
        tree = cached or PrefixTree(self.model.dtype, cached=False)
        yield from tree.batches(short, tokens=self.tokens, context=self.model.context)
        pad = self.model.tokenizer.pad_token_id
        usable = pad is not None and pad < self.model.n_embeddings
        limit = self.model.original_context
        for beyond in (False, True):
            alike = {row: ids for row, ids in long.items() if (len(ids) > limit) == beyond}
            yield from padded_batches(alike, tokens=self.tokens, pad=pad if usable else 0)

    def one_by_one(self) -> Runner:
        """Return the slow reference: no sharing and no padding."""
        return Runner(self.model, batch_tokens=1, share_prefixes=False)

    def verify(self, read: Callable[[Runner], Reading]) -> Reading:
        """Step down to safer layouts until ``read`` gives what it gives one sequence at a time.

        ``read`` does a small piece of the real work with the runner that it is given. Its reading
        one sequence at a time is returned.
        """
        reference = read(self.one_by_one())
        while (self.shareable or self.tokens > 1) and not self._reproduces(read, reference):
            warn(
                f"{'Sharing prefixes' if self.shareable else 'Padding'} changes the values of "
                f"{self.model.name}, so it is not used. This is slower."
            )
            if self.shareable:
                self.shareable = 0
            else:
                self.tokens = 1
        return reference

    def _reproduces(self, read: Callable[[Runner], Reading], reference: Reading) -> bool:
        try:
            return read(self).agrees_with(reference, self.model.tolerance)
        except (RuntimeError, ValueError, TypeError) as error:
            # A model may reject a tree's mask or cache. Any other failure is a real one.
            if not self.shareable or isinstance(error, _OutOfMemory):
                raise
            return False

    @contextmanager
    def _shrinking(self) -> Iterator[None]:
        """If the device runs out of memory, end the block and halve the batches."""
        try:
            yield
        except (_OutOfMemory, torch.OutOfMemoryError) as error:
            if self.tokens == 1:
                raise _OutOfMemory(
                    _NO_ROOM.format("Even one prompt does not fit. Spread")
                ) from error
            self.tokens //= 2
            warn("The device ran out of memory, so the run goes on with smaller batches.")


def run_batch(model: Model, batch: Batch) -> torch.Tensor:
    """Call the network, and return its first output by place: the logits, if it has a head."""
    caching: dict[str, object] = {}
    if batch.cache is not None:
        caching = {model.cache_argument: batch.cache, "use_cache": True}
    elif model.predicts or "use_cache" in inspect.signature(model.network.forward).parameters:
        caching = {"use_cache": False}
    inputs = {name: tensor.to(model.device) for name, tensor in batch.inputs.items()}
    try:
        output: torch.Tensor = model.network(**inputs, **caching)[0]
    except torch.OutOfMemoryError as error:
        advice = "Lower batch_tokens= (--batch-tokens), or spread"
        raise _OutOfMemory(_NO_ROOM.format(advice)) from error
    return output.flatten(0, 1)


def logits_at(model: Model, batch: Batch, places: np.ndarray) -> torch.Tensor:
    """Run a batch, with the head only at ``places``, which must be distinct and ascending."""
    head, index = model.network.get_output_embeddings(), on_devices(places)
    with ExitStack() as hooks:
        hooks.enter_context(
            head.register_forward_pre_hook(lambda _, args: at_places(args[0], index)[None])
        )
        halved = model.dtype != torch.float32 and type(head) is torch.nn.Linear
        if halved and model.corrects(FLOAT32_LOGITS):
            hooks.enter_context(head.register_forward_hook(_in_float32))
        logits = run_batch(model, batch)
    # Some models use their head's weights without calling it.
    return logits if len(logits) == len(places) else at_places(logits, index)


def _in_float32(head: Any, inputs: Any, rounded: torch.Tensor) -> torch.Tensor:
    """Compute the logits again: bfloat16 rounds one of 16 to eighths, which ties answers."""
    with align_module_device(head):
        states = inputs[0].to(head.weight.device).float()
        parts = [states @ rows.float().T for rows in head.weight.split(_HEAD_ROWS)]
        logits = torch.cat(parts, dim=-1) + (0 if head.bias is None else head.bias.float())
    return logits.to(rounded.device)


def token_logprobs(logits: torch.Tensor, places: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
    """Return the log-probability of ``tokens[i]`` under the logits at ``places[i]``."""
    totals = torch.cat([part.float().logsumexp(dim=-1) for part in logits.split(256)])
    at, chosen = (torch.as_tensor(index, device=logits.device) for index in (places, tokens))
    return logits[at, chosen].float() - totals[at]


def divergences(logprobs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """Return KL(p || q) in nats for each row of two tables of log-probabilities, p and q."""
    terms = (logprobs - reference).mul_(logprobs.exp())
    if (sums := terms.sum(dim=-1)).isnan().any():
        # A token that a model rules out has a log-probability of minus infinity, and adds nothing.
        sums = terms.masked_fill_(logprobs == -torch.inf, 0).sum(dim=-1)
    return sums.clamp(min=0)
