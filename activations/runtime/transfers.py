"""Move values between the host and a device seldom, since each copy makes the host wait."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch

#: Gives the indices of some tokens of a pass, on the device that is asked for.
Places = Callable[[torch.device], torch.Tensor]


def on_devices(values: np.ndarray) -> Callable[[torch.device], torch.Tensor]:
    """Return a function that copies ``values`` to each device once, however many layers ask."""
    return cache(torch.from_numpy(values).to)


def at_places(values: torch.Tensor, places: Places) -> torch.Tensor:
    """Copy the (place, feature) vectors at ``places`` out of a pass's hidden states or logits."""
    return values.reshape(-1, values.shape[-1])[places(values.device)]


def side_by_side(layers: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stack (row, feature) states, which may lie on several devices, as (row, layer, feature)."""
    return torch.stack([states.to(layers[0].device) for states in layers], dim=1)


def to_host(*tensors: torch.Tensor) -> list[np.ndarray]:
    """Return float32 tensors as arrays, in one copy."""
    flat = torch.cat([tensor.ravel().to(tensors[0].device) for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors, strict=True)]
