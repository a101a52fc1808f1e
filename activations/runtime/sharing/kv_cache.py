"""The key-value cache of a prefix tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from ..transfers import on_devices

#: By layer and by "keys" or "values", a tensor shaped (1, head, node, feature).
Storage = dict[tuple[int, str], torch.Tensor]


class NodeCache(DynamicCache):
    """One pass's view of a tree's storage: it reads the nodes ``past`` and writes those ``new``.

    A usual cache grows with every pass, so it could not serve two branches, or one pass twice.
    """

    def __init__(self, storage: Storage, past: Sequence[int], new: Sequence[int]) -> None:
        super().__init__()
        self._storage = storage
        self._attended = on_devices(np.array([*past, *new]))
        self._n_past = len(past)
        self._n_nodes = max(new) + 1

    def update(
        self,
        key_states: torch.Tensor,
        value_states: torch.Tensor,
        layer_idx: int,
        *_: Any,
        **__: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Store the new keys and values, and return them after those of the past."""
        keys = self._exchange((layer_idx, "keys"), key_states)
        values = self._exchange((layer_idx, "values"), value_states)
        return keys, values

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """Count the tokens of the past."""
        return self._n_past

    def _exchange(self, name: tuple[int, str], states: torch.Tensor) -> torch.Tensor:
        stored = self._storage.get(name, states[:, :, :0])
        if (capacity := stored.shape[2]) < self._n_nodes:
            # Growing by at least half keeps the copies few while sampling adds node after node.
            added = max(self._n_nodes - capacity, capacity // 2)
            stored = self._storage[name] = torch.nn.functional.pad(stored, (0, 0, 0, added))
        attended = self._attended(stored.device)
        stored.index_copy_(2, attended[self._n_past :], states)
        return stored.index_select(2, attended)
