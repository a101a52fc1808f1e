"""Open sessions that share the shots, where that changes no value, and cut items into batches."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch

from ...core.errors import ProbestatsError
from ..runtime.logits import logits_at
from ..runtime.runner import Reading, Runner
from ..runtime.sharing.prefix_tree import PrefixTree, common_prefix_length
from .session import Item, Session


class Editor:
    """Opens sessions on any of ``items``, in which the outputs of ``layers`` can be edited.

    Given their attention's output ``projections``, the heads are edited instead.
    """

    def __init__(
        self,
        runner: Runner,
        blocks: Sequence[torch.nn.Module],
        layers: Sequence[int],
        items: Sequence[Item],
        projections: Mapping[int, torch.nn.Module] | None = None,
    ) -> None:
        self._projections = projections
        self._runner, self._blocks, self.layers = runner, blocks, layers
        prefixes = [item.prefix for item in items]
        self._shared_prefix = prefixes[0][: common_prefix_length(min(prefixes), max(prefixes))]
        if max(len(ids) for item in items for ids in item.sequences) > runner.shareable:
            runner.shareable = 0
        else:
            runner.verify(lambda candidate: self._try_an_edit(candidate, [*items[:2], items[-1]]))

    def open(self, items: Sequence[Item], runner: Runner | None = None) -> Session:
        """Run items unedited, by default with the editor's own runner."""
        runner = runner or self._runner
        tree = copy.deepcopy(self._shared_tree) if runner.shareable else None
        return Session(runner, self._blocks, self.layers, items, tree, self._projections)

    def cut(self, items: Sequence[Item]) -> list[slice]:
        """Cut items into batches whose edited part is a few hundred tokens."""
        longest_suffix = max(len(item.question.ids) - len(item.prefix) for item in items)
        longest_own = max(len(item.question.ids) for item in items) - len(self._shared_prefix)
        tokens = self._runner.tokens
        size = max(1, min(tokens // (2 * longest_suffix), 2 * tokens // longest_own))
        parts = np.array_split(np.arange(len(items)), -(-len(items) // size))
        return [slice(part[0], part[-1] + 1) for part in parts]

    def cut_uneven(self, items: Sequence[Item]) -> list[slice]:
        """Cut by each item's own size, so that one long prompt does not make every batch small."""
        starts, filled = [0], np.zeros(2)
        for number, item in enumerate(items):
            own = len(item.prefix) + item.n_edited - len(self._shared_prefix)
            size = np.array([2 * item.n_edited, own / 2])
            if filled.any() and (filled + size).max() > self._runner.tokens:
                starts.append(number)
                filled[:] = 0
            filled += size
        return [slice(*ends) for ends in pairwise([*starts, len(items)])]

    @cached_property
    def _shared_tree(self) -> PrefixTree:
        """A tree that has run the prefix of all items, which is mostly the shots."""
        model = self._runner.model
        tree = PrefixTree(model.dtype, cached=True)
        if path := tree.extend([], self._shared_prefix):
            batch = tree.batch({0: path}, path)
            logits_at(model, batch, batch.ends)
        return tree

    def _try_an_edit(self, runner: Runner, items: Sequence[Item]) -> Reading:
        session = self.open(items, runner)
        edits = dict.fromkeys(self.layers[:2], lambda x, _: x + x.roll(1, dims=1) / 2)
        return Reading(np.array([session.baseline, session.run(edits)]))


def checked(logprobs: np.ndarray, what: str) -> np.ndarray:
    """Refuse log-probabilities that an overflow has turned into NaN."""
    if np.isnan(logprobs).any():
        raise ProbestatsError(
            f"The model overflowed under {what}. Use smaller strengths, or dtype='float32'."
        )
    return logprobs
