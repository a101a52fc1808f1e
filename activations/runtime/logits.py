"""Run one batch through the network, and do arithmetic on its logits."""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device

from ...core.errors import ProbestatsError
from .batches import Batch
from .models import FLOAT32_LOGITS, Model
from .transfers import at_places, on_devices

#: How many rows of the head are cast to float32 at a time.
_HEAD_ROWS = 8192
NO_ROOM = (
    "The device ran out of memory. {} the model with device_map='auto'. What was finished is kept."
)


class OutOfMemory(ProbestatsError):
    """A batch did not fit on the device."""


def run_batch(model: Model, batch: Batch) -> torch.Tensor:
    """Call the network, and return its first output by place: the logits, if it has a head."""
    caching: dict[str, object] = {}
    if batch.cache is not None:
        caching = {model.cache_argument: batch.cache, "use_cache": True}
    elif model.predicts or "use_cache" in inspect.signature(model.network.forward).parameters:
        caching = {"use_cache": False}
    inputs = {name: tensor.to(model.device) for name, tensor in batch.inputs.items()}
    try:
        output: torch.Tensor = model.network(**inputs, **caching)[0]
    except torch.OutOfMemoryError as error:
        advice = "Lower batch_tokens= (--batch-tokens), or spread"
        raise OutOfMemory(NO_ROOM.format(advice)) from error
    return output.flatten(0, 1)


def logits_at(model: Model, batch: Batch, places: np.ndarray) -> torch.Tensor:
    """Run a batch, with the head only at ``places``, which must be distinct and ascending."""
    head, index = model.network.get_output_embeddings(), on_devices(places)
    with ExitStack() as hooks:
        hooks.enter_context(
            head.register_forward_pre_hook(lambda _, args: at_places(args[0], index)[None])
        )
        halved = model.dtype != torch.float32 and type(head) is torch.nn.Linear
        if halved and model.corrects(FLOAT32_LOGITS):
            hooks.enter_context(head.register_forward_hook(_in_float32))
        logits = run_batch(model, batch)
    # Some models use their head's weights without calling it.
    return logits if len(logits) == len(places) else at_places(logits, index)


def _in_float32(head: Any, inputs: Any, rounded: torch.Tensor) -> torch.Tensor:
    """Compute the logits again: bfloat16 rounds one of 16 to eighths, which ties answers."""
    with align_module_device(head):
        states = inputs[0].to(head.weight.device).float()
        parts = [states @ rows.float().T for rows in head.weight.split(_HEAD_ROWS)]
        logits = torch.cat(parts, dim=-1) + (0 if head.bias is None else head.bias.float())
    return logits.to(rounded.device)


def token_logprobs(logits: torch.Tensor, places: np.ndarray, tokens: np.ndarray) -> torch.Tensor:
    """Return the log-probability of ``tokens[i]`` under the logits at ``places[i]``."""
    totals = torch.cat([part.float().logsumexp(dim=-1) for part in logits.split(256)])
    at, chosen = (torch.as_tensor(index, device=logits.device) for index in (places, tokens))
    return logits[at, chosen].float() - totals[at]


def divergences(logprobs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """Return KL(p || q) in nats for each row of two tables of log-probabilities, p and q."""
    terms = (logprobs - reference).mul_(logprobs.exp())
    if (sums := terms.sum(dim=-1)).isnan().any():
        # A token that a model rules out has a log-probability of minus infinity, and adds nothing.
        sums = terms.masked_fill_(logprobs == -torch.inf, 0).sum(dim=-1)
    return sums.clamp(min=0)
