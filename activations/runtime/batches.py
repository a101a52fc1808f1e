"""The input of one forward pass, and the plain way to make it: sequences padded side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .models import Model
from .sharing.kv_cache import NodeCache

_CPU_TOKENS, _OTHER_TOKENS = 1024, 2048
#: The least and the most on a CUDA device. A tree's mask grows with the square of its size.
_FEWEST_TOKENS, _MOST_TOKENS, _MOST_IN_TREE = 256, 16384, 4096
#: About how many vectors as wide as the residual stream a token needs at once, inside a block.
_LIVE_STATES = 24


@dataclass(frozen=True)
class Batch:
    """One forward pass over the sequences numbered ``rows``.

    ``places[i][k]`` is the index of token k of sequence ``rows[i]`` in the flattened input. It is
    negative for a token that is not run, because ``cache`` holds its keys and values.
    """

    inputs: dict[str, torch.Tensor]
    rows: list[int]
    places: list[np.ndarray]
    cache: NodeCache | None = None

    @property
    def ends(self) -> np.ndarray:
        """The place of each sequence's last token."""
        return np.array([places[-1] for places in self.places])


def usual_tokens(model: Model, *, trees: bool) -> int:
    """Return the size of a batch: on a CUDA device, one that takes half of the room that is left.

    What other programs hold is not counted, so that reruns have the same batches.
    """
    device = model.device
    if device.type != "cuda":
        return _CPU_TOKENS if device.type == "cpu" else _OTHER_TOKENS
    weights = sum(p.nbytes for p in model.network.parameters() if p.device == device)
    room = torch.cuda.get_device_properties(device).total_memory - weights
    width = model.network.get_input_embeddings().weight.shape[1]
    token_bytes = 4 * (_LIVE_STATES * width + model.predicts * model.n_embeddings)
    most = _MOST_IN_TREE if trees else _MOST_TOKENS
    return int(np.clip(room // (2 * token_bytes), _FEWEST_TOKENS, most))


def padded_batches(
    sequences: Mapping[int, Sequence[int]], *, tokens: int, pad: int
) -> Iterator[Batch]:
    """Batch by length, padded on the right, where no model needs to be told its positions."""
    queue = sorted(sequences, key=lambda row: -len(sequences[row]))
    while queue:
        width = len(sequences[queue[0]])
        size = max(1, tokens // width)
        rows, queue = queue[:size], queue[size:]
        ids = torch.full((len(rows), width), pad, dtype=torch.long)
        mask = torch.zeros_like(ids)
        for i, row in enumerate(rows):
            ids[i, : len(sequences[row])] = torch.tensor(sequences[row])
            mask[i, : len(sequences[row])] = 1
        places = [i * width + np.arange(len(sequences[row])) for i, row in enumerate(rows)]
        yield Batch({"input_ids": ids, "attention_mask": mask}, rows, places)
