"""Run prompts through a model, and collect their activations and log-probabilities."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...core.errors import ProbestatsError
from ...core.progress import Advance
from .batches import Batch
from .hooks import hooked, only_at
from .logits import run_batch, token_logprobs
from .prompting.prompts import Prompt
from .prompting.token_rule import TokenRule
from .runner import Reading, Runner
from .sharing.prefix_tree import PrefixTree
from .sharing.read_once import Sorted
from .transfers import at_places, on_devices, side_by_side, to_host

#: The self-check runs this many of the first prompts, and the shortest and the longest.
_CHECKED_ROWS = 4
#: Each pass computes its prefix anew, unless prefixes take this share of a pass: then a cache pays.
_LONG_PREFIX = 1 / 8
#: A pass over a cache has a mask that grows with the square of a sequence's length.
_LONGEST_CACHED = 8192


class _Done(Exception):
    """Ends a forward pass once the deepest layer needed has been read."""


class _Request(NamedTuple):
    """A sequence, the positions whose states are read, and those whose tokens are scored."""

    ids: list[int]
    picked: np.ndarray
    scored: np.ndarray


class _Answer(NamedTuple):
    """For one request, (token, layer, feature) states or their mean, and log-probabilities."""

    states: np.ndarray
    logprobs: np.ndarray


@dataclass(frozen=True)
class Recorder:
    """Reads the outputs of ``modules``, or their ``inputs``, where ``rule`` says, by layer."""

    modules: Mapping[int, torch.nn.Module]
    rule: TokenRule
    logprob: bool
    inputs: bool = False

    def verify(self, runner: Runner, prompts: Sequence[Prompt]) -> Reading:
        """Have the runner check its layout on a few of the prompts, and return their reading."""
        by_length = sorted(prompts, key=lambda prompt: len(prompt.ids))
        sample = [*prompts[:_CHECKED_ROWS], by_length[0], by_length[-1]]
        return runner.verify(lambda candidate: self.read(candidate, sample))

    def read(
        self, runner: Runner, prompts: Sequence[Prompt], advance: Advance = lambda _: None
    ) -> Reading:
        """Run ``prompts``; ``advance`` is told how many rows each batch finished."""
        # Nothing predicts a token at position 0, so it is left out of the sum.
        requests = [
            _Request(p.ids, self.rule.positions(p), p.statement[(p.statement > 0) & self.logprob])
            for p in prompts
        ]
        sizes = [len(request.picked) if self.rule.keeps_all else 1 for request in requests]
        starts = np.cumsum([0, *sizes])
        activations = np.empty((starts[-1], 0, 0), dtype=np.float32)
        logprob = np.full(len(prompts), np.nan)
        for row, (states, logprobs) in self._answers(runner, requests, advance):
            if not activations.size:
                activations = np.empty((starts[-1], *states.shape[1:]), np.float32)
            activations[starts[row] : starts[row + 1]] = states
            logprob[row] = logprobs.astype(float).cumsum()[-1] if len(logprobs) else np.nan
        return Reading(logprob, activations)

    def _answers(
        self, runner: Runner, requests: list[_Request], advance: Advance
    ) -> Iterator[tuple[int, _Answer]]:
        sequences = [request.ids for request in requests]
        longest, limit = max(map(len, sequences)), min(runner.shareable, _LONGEST_CACHED)
        if _LONG_PREFIX * runner.tokens <= longest <= limit and len(requests) > 1:
            order = Sorted.of(sequences)
            if np.mean(order.common[1:]) >= _LONG_PREFIX * runner.tokens:
                yield from self._over_a_cache(runner, requests, order, advance)
                return
        work = partial(self._read_batch, runner, requests, not self.rule.keeps_all)
        for batch, answers in runner.each(work, sequences):
            yield from zip(batch.rows, answers, strict=True)
            advance(len(batch.rows))

    def _over_a_cache(
        self, runner: Runner, requests: list[_Request], order: Sorted, advance: Advance
    ) -> Iterator[tuple[int, _Answer]]:
        """Keep the keys and values of the latest sequence, so that no token is run twice."""
        sequences, picked, scored = zip(*requests, strict=True)
        # With its last token, no sequence is left with nothing to read.
        own_picked = [
            np.union1d(own, len(ids) - 1)
            for own, ids in zip(order.own(picked), sequences, strict=True)
        ]
        own_scored = order.own(scored)
        own = [_Request(*parts) for parts in zip(sequences, own_picked, own_scored, strict=True)]
        tree, done = PrefixTree(runner.model.dtype, cached=True), dict[int, _Answer]()
        tree.needed_from = {k: min([*one.picked, *(one.scored - 1)]) for k, one in enumerate(own)}

        def run() -> Iterator[None]:
            work = partial(self._read_batch, runner, own, False)
            # The first goes alone, so that even the self-check's few rows use the cache.
            for rows in (order.rows[:1], order.rows[1:]):
                for batch, answers in runner.each(work, {k: sequences[k] for k in rows}, tree):
                    done.update(zip(batch.rows, answers, strict=True))
                    tree.prune(set(tree.find(sequences[batch.rows[-1]])))
                    advance(len(batch.rows))
                    yield

        passes = run()

        def answer(row: int) -> _Answer:
            while row not in done:
                next(passes)
            return done[row]

        by_row = zip(
            order.spread(picked, own_picked, lambda row: answer(row).states),
            order.spread(scored, own_scored, lambda row: done.pop(row).logprobs),
            strict=True,
        )
        for (row, states), (_, logprobs) in by_row:
            yield (
                row,
                _Answer(states if self.rule.keeps_all else states.mean(axis=0)[None], logprobs),
            )

    def _read_batch(
        self, runner: Runner, every: Sequence[_Request], averaged: bool, batch: Batch
    ) -> list[_Answer]:
        requests = [every[row] for row in batch.rows]
        picked = [places[one.picked] for places, one in zip(batch.places, requests, strict=True)]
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
            if averaged and len(rows) > len(picked):
                parts = rows.split([len(places) for places in picked])
                rows = torch.stack([part.mean(dim=0) for part in parts])
            states[layer] = rows
            if len(states) == len(self.modules) and not self.logprob:
                raise _Done

        logprobs = torch.empty(0)
        hooks = {module: partial(keep, layer) for layer, module in self.modules.items()}
        sparing = self._sparing_last_mlp(runner, np.concatenate(picked))
        with hooked(hooks, inputs=self.inputs), sparing, suppress(_Done):
            logits = run_batch(runner.model, batch)
            if self.logprob:
                logprobs = _logprobs_at(logits, batch, requests)
        if skipped := sorted(set(self.modules) - set(states)):
            raise ProbestatsError(f"The model never ran the module chosen in layer {skipped[0]}.")
        activations, by_token = to_host(side_by_side([states[k] for k in self.modules]), logprobs)
        return list(
            map(
                _Answer,
                _runs(activations, [1 if averaged else len(places) for places in picked]),
                _runs(by_token, [len(one.scored) for one in requests]),
            )
        )

    def _sparing_last_mlp(self, runner: Runner, places: np.ndarray) -> AbstractContextManager[None]:
        """Run the deepest block's MLP only for the tokens that are read, if no logits are needed.

        That is done in the families that can share prefixes, and `verify` checks it with them.
        """
        mlp = getattr(self.modules[max(self.modules)], "mlp", None)
        if self.logprob or not runner.shareable or not isinstance(mlp, torch.nn.Module):
            return nullcontext()
        return only_at(mlp, on_devices(np.unique(places)))


def _logprobs_at(logits: torch.Tensor, batch: Batch, requests: list[_Request]) -> torch.Tensor:
    """Return the log-probabilities of each request's scored tokens, end to end."""
    before = [places[one.scored - 1] for places, one in zip(batch.places, requests, strict=True)]
    tokens = [np.take(one.ids, one.scored) for one in requests]
    return token_logprobs(logits, np.concatenate(before), np.concatenate(tokens))


def _runs(values: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(counts)[:-1])
