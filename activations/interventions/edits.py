"""Turn a steering vector into the edit of each layer."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..runtime.transfers import on_devices
from .session import Edit
from .steering_vectors import Heads


def edits_by_layer(
    operation: str,
    layers: list[int],
    heads: Heads | None,
    config: Any,
    vector: np.ndarray,
    amounts: np.ndarray,
) -> dict[int, Edit]:
    """Edit every layer by the vector, or each head by its part. ``amounts`` are by item."""
    if not heads:
        return dict.fromkeys(layers, _edit(operation, vector[None], amounts))
    parts = np.zeros((len(heads), config.num_attention_heads, len(vector) // len(heads)))
    own_layers, own_heads = np.transpose(heads)
    parts[np.arange(len(heads)), own_heads] = vector.reshape(len(heads), -1)
    parts = parts.reshape(len(heads), -1)
    return {layer: _edit(operation, parts[own_layers == layer], amounts) for layer in layers}


def adding(vectors: np.ndarray) -> Edit:
    """Add to each state the one of the (vector, feature) vectors that its number names."""
    table = on_devices(vectors.astype(np.float32))
    return lambda states, numbers: states + table(states.device)[numbers]


def _edit(operation: str, vectors: np.ndarray, amounts: np.ndarray) -> Edit:
    """Add (vector, feature) orthogonal vectors, or project them out."""
    directions, total, sizes = (
        on_devices(values.astype(np.float32)) for values in (vectors, vectors.sum(axis=0), amounts)
    )

    def edit(states: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
        if operation == "add":
            return states + sizes(states.device)[owners, None] * total(states.device)
        own = directions(states.device)
        return states - (states @ own.T / (own * own).sum(dim=1)) @ own

    return edit
