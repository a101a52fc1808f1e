"""A value head, and how it is trained together with a copy of the model."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...core.errors import ProbestatsError
from ..runtime.runner import Runner
from ..runtime.transfers import at_places, on_devices

_HEAD_RATE = 1.0
_WARM_UP = 0.15


@dataclass(frozen=True)
class Recipe:
    """How a head is trained, and which blocks with it."""

    epochs: int
    batch_size: int
    learning_rate: float
    layers: list[int]


class ValueHead:
    """A copy of a network below its language head, and a linear function of its last state."""

    def __init__(self, runner: Runner, trained: Sequence[torch.nn.Module]) -> None:
        self._runner = runner
        network, self._trained = copy.deepcopy((runner.model.body, list(trained)))
        # Without dropout, tokens that prompts share can be computed once in training too.
        self._network = network.float().eval().requires_grad_(False)

    def fit(
        self,
        sequences: Sequence[list[int]],
        shares: np.ndarray,
        recipe: Recipe,
        rng: np.random.Generator,
        advance: Callable[[int], object],
    ) -> None:
        """Minimise the cross-entropy with the shares, starting from their mean."""
        with torch.no_grad():
            some = [sequences[row] for row in rng.permutation(len(sequences))[:64].tolist()]
            states = torch.cat([own for _, own in self._states(some)])
        # States are mostly their common mean, which would swamp what tells questions apart.
        self._center = states.mean(dim=0)
        self._scale = (states - self._center).square().mean().sqrt().clamp(min=1e-6)
        self._weight = torch.zeros_like(self._center, requires_grad=True)
        base_rate = (shares.sum() + 0.5) / (len(shares) + 1)
        self._bias = self._center.new_tensor(base_rate).logit().requires_grad_()
        body = [p.requires_grad_() for block in self._trained for p in block.parameters()]
        optimizer = torch.optim.Adam(
            [
                {"params": body, "lr": recipe.learning_rate},
                {"params": [self._weight, self._bias], "lr": _HEAD_RATE / len(self._weight)},
            ],
            fused=True,
        )
        per_epoch = math.ceil(len(sequences) / recipe.batch_size)
        steps = recipe.epochs * per_epoch
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / math.ceil(_WARM_UP * steps), 1 - step / steps)
        )
        targets = self._center.new_tensor(shares)
        with torch.enable_grad():
            for _ in range(recipe.epochs):
                for chosen in np.array_split(rng.permutation(len(sequences)), per_epoch):
                    for rows, own in self._states([sequences[row] for row in chosen.tolist()]):
                        loss = torch.nn.functional.binary_cross_entropy_with_logits(
                            self._logits(own), targets[chosen[rows]], reduction="sum"
                        )
                        (loss / len(chosen)).backward()
                    optimizer.step()
                    optimizer.zero_grad()
                    schedule.step()
                    advance(len(chosen))

    def predict(self, sequences: Sequence[list[int]]) -> np.ndarray:
        """Return P(IK)."""
        p_ik = np.full(len(sequences), np.nan)
        with torch.no_grad():
            for rows, states in self._states(sequences):
                p_ik[rows] = self._logits(states).cpu().double().sigmoid().numpy()
        if np.isnan(p_ik).any():
            raise ProbestatsError("Training diverged. Lower learning_rate= (--learning-rate).")
        return p_ik

    def _logits(self, states: torch.Tensor) -> torch.Tensor:
        return (states - self._center) / self._scale @ self._weight + self._bias

    def _states(self, sequences: Sequence[list[int]]) -> Iterator[tuple[list[int], torch.Tensor]]:
        device = self._runner.model.device
        for batch in self._runner.batches(sequences):
            inputs = {
                name: (tensor.float() if tensor.is_floating_point() else tensor).to(device)
                for name, tensor in batch.inputs.items()
            }
            hidden = self._network(**inputs, use_cache=False).last_hidden_state
            yield batch.rows, at_places(hidden, on_devices(batch.ends))
