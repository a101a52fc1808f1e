"""Run prompts through a model, and collect their activations and log-probabilities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ...core.errors import ProbestatsError
from ...core.progress import Advance
from .batches import Batch
from .hooks import hooked, only_at
from .prompts import Prompt, TokenRule
from .runner import Reading, Runner, run_batch, token_logprobs
from .transfers import at_places, on_devices, side_by_side, to_host

#: The self-check runs this many of the first prompts, and the shortest and the longest.
_CHECKED_ROWS = 4


class _Done(Exception):
    """Ends a forward pass once the deepest layer needed has been read."""


@dataclass(frozen=True)
class Recorder:
    """Reads the outputs of ``modules``, by layer, at the positions that ``rule`` picks."""

    modules: Mapping[int, torch.nn.Module]
    rule: TokenRule
    logprob: bool

    def verify(self, runner: Runner, prompts: Sequence[Prompt]) -> Reading:
        """Have the runner check its layout on a few of the prompts, and return their reading."""
        by_length = sorted(prompts, key=lambda prompt: len(prompt.ids))
        sample = [*prompts[:_CHECKED_ROWS], by_length[0], by_length[-1]]
        return runner.verify(lambda candidate: self.read(candidate, sample))

    def read(
        self, runner: Runner, prompts: Sequence[Prompt], advance: Advance = lambda _: None
    ) -> Reading:
        """Run ``prompts``; ``advance`` is told how many rows each batch finished."""
        activations = np.empty((len(prompts), 0, 0), dtype=np.float32)
        logprob = np.full(len(prompts), np.nan)
        work = partial(self._read_batch, runner, prompts)
        for batch, part in runner.each(work, [prompt.ids for prompt in prompts]):
            if not activations.size:
                activations = np.empty((len(prompts), *part.activations.shape[1:]), np.float32)
            activations[batch.rows] = part.activations
            logprob[batch.rows] = part.logprob
            advance(len(batch.rows))
        return Reading(logprob, activations)

    def _read_batch(self, runner: Runner, every: Sequence[Prompt], batch: Batch) -> Reading:
        prompts = [every[row] for row in batch.rows]
        pairs = zip(batch.places, prompts, strict=True)
        picked = [places[self.rule.positions(prompt)] for places, prompt in pairs]
        index = on_devices(np.concatenate(picked))
        ids = batch.inputs["input_ids"]
        states: dict[int, torch.Tensor] = {}

        def keep(layer: int, hidden: torch.Tensor) -> None:
            if hidden.shape[:-1] not in (ids.shape, (ids.numel(),)):
                raise ProbestatsError(
                    f"Layer {layer} gives the shape {tuple(hidden.shape)}, which is not one vector "
                    "per token. Name another module with module= or blocks=."
                )
            # This copies, so the whole sequence is freed and later in-place edits do no harm.
            rows = at_places(hidden, index).float()
            if len(rows) > len(picked):
                parts = rows.split([len(places) for places in picked])
                rows = torch.stack([part.mean(dim=0) for part in parts])
            states[layer] = rows
            if len(states) == len(self.modules) and not self.logprob:
                raise _Done

        # Nothing predicts a token at position 0, so it is left out of the sum.
        scored = [prompt.statement[prompt.statement > 0] for prompt in prompts]
        logprobs = torch.empty(0)
        hooks = {module: partial(keep, layer) for layer, module in self.modules.items()}
        with hooked(hooks), self._sparing_last_mlp(runner, np.concatenate(picked)), suppress(_Done):
            logits = run_batch(runner.model, batch)
            if self.logprob:
                logprobs = _logprobs_at(logits, batch, prompts, scored)
        if skipped := sorted(set(self.modules) - set(states)):
            raise ProbestatsError(f"The model never ran the module chosen in layer {skipped[0]}.")
        activations, by_token = to_host(side_by_side([states[k] for k in self.modules]), logprobs)
        return Reading(_sums(by_token, [len(own) * self.logprob for own in scored]), activations)

    def _sparing_last_mlp(self, runner: Runner, places: np.ndarray) -> AbstractContextManager[None]:
        """Run the deepest block's MLP only for the tokens that are read, if no logits are needed.

        That is done in the families that can share prefixes, and `verify` checks it with them.
        """
        mlp = getattr(self.modules[max(self.modules)], "mlp", None)
        if self.logprob or not runner.shareable or not isinstance(mlp, torch.nn.Module):
            return nullcontext()
        return only_at(mlp, on_devices(np.unique(places)))


def _logprobs_at(
    logits: torch.Tensor, batch: Batch, prompts: list[Prompt], positions: list[np.ndarray]
) -> torch.Tensor:
    """Return the log-probabilities of the tokens at each prompt's ``positions``, end to end."""
    before = [places[own - 1] for places, own in zip(batch.places, positions, strict=True)]
    tokens = [np.take(prompt.ids, own) for prompt, own in zip(prompts, positions, strict=True)]
    return token_logprobs(logits, np.concatenate(before), np.concatenate(tokens))


def _sums(values: np.ndarray, counts: list[int]) -> np.ndarray:
    """Sum runs of ``counts`` values; an empty run gives NaN."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return np.where(counts, np.bincount(owners, values, len(counts)), np.nan)
