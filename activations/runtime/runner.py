"""Lay sequences out as batches, run them, and check the layout against the plain forward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch

from ...core.errors import ProbestatsError, warn
from .batches import Batch, padded_batches, usual_tokens
from .logits import NO_ROOM, OutOfMemory
from .models import Model
from .sharing.prefix_tree import PrefixTree, longest_shareable

T = TypeVar("T")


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
            if not self.shareable or isinstance(error, OutOfMemory):
                raise
            return False

    @contextmanager
    def _shrinking(self) -> Iterator[None]:
        """If the device runs out of memory, end the block and halve the batches."""
        try:
            yield
        except (OutOfMemory, torch.OutOfMemoryError) as error:
            if self.tokens == 1:
                raise OutOfMemory(NO_ROOM.format("Even one prompt does not fit. Spread")) from error
            self.tokens //= 2
            warn("The device ran out of memory, so the run goes on with smaller batches.")
