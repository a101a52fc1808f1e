"""Read the next-token distribution after many sequences, both steered and unsteered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ..interventions.edits import adding
from ..interventions.session import edit_at
from ..runtime.batches import Batch
from ..runtime.hooks import Hook, hooked, recording, replaying
from ..runtime.logits import logits_at
from ..runtime.runner import Reading, Runner
from ..runtime.sharing.prefix_tree import PrefixTree
from ..runtime.transfers import at_places, on_devices, to_host

_CHECKED_TOKENS = 5
#: More gain nothing in the products, and their logits need fresh memory in every pass.
_STEERED_ON_CPU = 128


class Branch(NamedTuple):
    """A prompt with its reply so far. From ``start`` on, the vector of that number is added."""

    ids: tuple[int, ...]
    start: int
    vector: int


class End(NamedTuple):
    """The logits of the token that follows the branch numbered ``row``."""

    row: int
    steered: torch.Tensor
    unsteered: torch.Tensor


class SteeredReader:
    """Reads branches that grow by one token from call to call, under (vector, feature) vectors.

    Up to the first edited block, steering changes nothing but the text. So in a prefix tree each
    distinct text is run once unsteered, which the side effects need anyway, and its branches
    run only the blocks above. Without a tree, every call runs whole sequences.

    What fills a device is the cache of all branches. So the caller deals with running out of
    memory, by starting again with fewer.
    """

    def __init__(
        self,
        runner: Runner,
        blocks: Sequence[torch.nn.Module],
        layers: Sequence[int],
        vectors: np.ndarray,
    ) -> None:
        self.runner, self._blocks, self._layers, self._vectors = runner, blocks, layers, vectors
        self._add, self._steers = adding(vectors), {*np.flatnonzero(vectors.any(axis=1))}
        self._tree = PrefixTree(runner.model.dtype, cached=True, long_branches=True)
        #: An output of the first edited block. It stands in for those of blocks that do not run.
        self._stand_in: Any = None

    def read(self, branches: Sequence[Branch]) -> Iterator[End]:
        """Read distinct branches. Each is a whole prompt, or one token more than an earlier one."""
        texts = list(dict.fromkeys(branch.ids for branch in branches))
        plain: dict[tuple[int, ...], torch.Tensor] = {}
        states: dict[tuple[int, ...], torch.Tensor] = {}
        self._tree.owned_from = {}
        for batch in self.runner.batches(texts, self._tree):
            for row, logits, state in zip(batch.rows, *self._run_unsteered(batch), strict=True):
                plain[texts[row]], states[texts[row]] = logits, state
        edited = [row for row, one in enumerate(branches) if one.vector in self._steers]
        for row in sorted(set(range(len(branches))).difference(edited)):
            yield End(row, plain[branches[row].ids], plain[branches[row].ids])
        self._tree.owned_from = {row: (one.start, one.vector) for row, one in enumerate(branches)}
        size = _STEERED_ON_CPU if self.runner.model.device.type == "cpu" else len(branches)
        for part in np.array_split(edited, -(-len(edited) // size)) if edited else ():
            sequences = {row: branches[row].ids for row in part.tolist()}
            for batch in self.runner.batches(sequences, self._tree):
                steered = self._run_steered(branches, states, batch)
                for row, logits in zip(batch.rows, steered, strict=True):
                    yield End(row, logits, plain[branches[row].ids])

    def keep_only(self, prompts: Iterable[Sequence[int]]) -> None:
        """Free all that was run, but for what these prompts begin with."""
        self._tree.prune(set().union(*map(self._tree.find, prompts)))

    def verify(self, prompt: Sequence[int], longest: int) -> None:
        """Have the runner check its layout on pieces of a prompt, with replies that part ways.

        ``longest`` is the length of the longest sequence that will be read.
        """
        if longest > self.runner.shareable:
            self.runner.shareable = 0
        tail = tuple(prompt[-_CHECKED_TOKENS:])[: self.runner.model.context - 1]
        strongest = int(np.linalg.norm(self._vectors, axis=1).argmax())
        first = [Branch(ids, len(ids) - 1, strongest) for ids in dict.fromkeys([tail, tail[:2]])]
        second = [one._replace(ids=(*one.ids, tail[0])) for one in first]

        def read(runner: Runner) -> Reading:
            reader = SteeredReader(runner, self._blocks, self._layers, self._vectors)
            if runner.shareable:  # Only a tree keeps what it has read.
                list(reader.read(first))
            _, steered, unsteered = zip(*sorted(reader.read(second)), strict=True)
            return Reading(*to_host(logprobs_of(steered + unsteered)))

        self.runner.verify(read)

    def _run_unsteered(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the logits at the ends, and the first edited block's output there."""
        block, ends, states = self._blocks[self._layers[0]], on_devices(batch.ends), []
        keep = {block: lambda hidden: states.append(at_places(hidden, ends))}
        with hooked(keep), recording([block], 1) as outputs:
            logits = logits_at(self.runner.model, batch, batch.ends)
        self._stand_in = outputs[block]
        return logits, states[0]

    def _run_steered(
        self,
        branches: Sequence[Branch],
        states: dict[tuple[int, ...], torch.Tensor],
        batch: Batch,
    ) -> torch.Tensor:
        own = [branches[row] for row in batch.rows]
        edited = [places[one.start :] for places, one in zip(batch.places, own, strict=True)]
        edited = [places[places >= 0] for places in edited]
        numbers = np.repeat([one.vector for one in own], list(map(len, edited)))
        edit = partial(edit_at, self._add, on_devices(np.concatenate(edited)), on_devices(numbers))
        hooks: dict[torch.nn.Module, Hook] = {self._blocks[k]: edit for k in self._layers}
        skipped = self._blocks[: self._layers[0] + 1] if batch.cache is not None else []
        if skipped:
            # Such a pass has one new token for each branch, in their order.
            below = torch.stack([states[one.ids] for one in own])[None]
            hooks[skipped[-1]] = lambda _: edit(below)
        with replaying(skipped, self._stand_in), hooked(hooks):
            return logits_at(self.runner.model, batch, batch.ends)


def logprobs_of(logits: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stack rows of logits as log-probabilities."""
    return torch.stack(list(logits)).float().log_softmax(dim=-1)
