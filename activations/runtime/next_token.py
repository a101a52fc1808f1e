"""Read a model's next-token distribution after many sequences, reusing prefixes across calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ...core.errors import ProbestatsError
from .batches import Batch
from .hooks import hooked
from .logits import logits_at
from .runner import Reading, Runner
from .sharing.prefix_tree import PrefixTree, common_prefix_length
from .transfers import at_places, on_devices, side_by_side, to_host

_CHECKED_TOKENS = 8


@dataclass(frozen=True)
class End:
    """After sequence number ``row``: next-token log-probabilities, and (layer, feature) states."""

    row: int
    logprobs: np.ndarray
    states: np.ndarray


class NextTokenReader:
    """Keeps all that it has run in a cached prefix tree, where the runner allows trees."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._tree = PrefixTree(runner.model.dtype, cached=True)
        self._common_nodes: set[int] = set()

    def read(
        self, sequences: Sequence[list[int]], modules: Mapping[int, torch.nn.Module] | None = None
    ) -> Iterator[End]:
        """Yield the end of every sequence, in any order, with the outputs of ``modules`` there."""
        rows: dict[tuple[int, ...], list[int]] = {}
        for row, ids in enumerate(sequences):
            rows.setdefault(tuple(ids), []).append(row)
        distinct = list(rows)
        work = partial(self._run, modules or {})
        for batch, (logprobs, states) in self.runner.each(work, distinct, self._tree):
            for i, number in enumerate(batch.rows):
                yield from (End(row, logprobs[i], states[i]) for row in rows[distinct[number]])
        if shared := [ids for ids in distinct if len(ids) <= self.runner.shareable]:
            prefix = shared[0][: common_prefix_length(min(shared), max(shared))]
            self._common_nodes.update(self._tree.find(prefix))

    def forget(self) -> None:
        """Free all but the prefixes that all sequences of a call shared, such as the shots."""
        self._tree.prune(self._common_nodes)
        self._common_nodes = set()

    def verify(self, ids: list[int]) -> None:
        """Have the runner check its layout on pieces of a prompt that branch and continue."""
        tail = ids[-_CHECKED_TOKENS:]
        calls = [[tail[:-1] or tail, tail[:1] + tail[::-2]], [tail, tail[:2] + tail[:1]]]

        def read(runner: Runner) -> Reading:
            reader = NextTokenReader(runner)
            ends = (sorted(reader.read(call), key=lambda end: end.row) for call in calls)
            return Reading(np.array([end.logprobs for call in ends for end in call]))

        self.runner.verify(read)

    def _run(self, modules: Mapping[int, torch.nn.Module], batch: Batch) -> list[np.ndarray]:
        model, ends = self.runner.model, on_devices(batch.ends)
        states: dict[int, torch.Tensor] = {}

        def keep(layer: int, hidden: torch.Tensor) -> None:
            states[layer] = at_places(hidden, ends).float()

        with hooked({module: partial(keep, layer) for layer, module in modules.items()}):
            logits = logits_at(model, batch, batch.ends)
        layers = [states[layer] for layer in modules] or [torch.zeros(len(logits), 0)]
        logprobs, kept = to_host(logits.float().log_softmax(dim=-1), side_by_side(layers))
        if np.isnan(logprobs).any():
            raise ProbestatsError(
                f"{model.name} gives probabilities that are not numbers. It overflowed; run it "
                "with dtype='float32' or 'bfloat16' into a new store."
            )
        return [logprobs, kept]
