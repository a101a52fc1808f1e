"""How large a model is and how fast it would run here, without fetching its weights."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import transformers

from .runtime.loading import Loading, choose_device, explained

#: The share of a bare matrix product's speed that a forward pass reaches, roughly.
_EFFICIENCY = 0.7
_ROWS, _SECONDS = 512, 0.5


@dataclass(frozen=True)
class Size:
    """A model's shape, and the seconds that one token takes in all blocks and in the head."""

    n_blocks: int
    width: int
    seconds_per_token: float
    seconds_per_head: float
    tokenizer: Any

    def tokens(self, texts: list[str]) -> int:
        """Count the tokens of texts, with a shared prefix counted once."""
        ids = self.tokenizer(texts)["input_ids"] if texts else []
        return len({tuple(row[: end + 1]) for row in ids for end in range(len(row))})


@cache
def model_size(
    name: str, revision: str | None, device: str | None, trust_remote_code: bool
) -> Size:
    """Count a model's weights from its configuration, and time a product of its width."""
    loading = Loading(revision=revision, trust_remote_code=trust_remote_code)
    with explained(f"the model {name}"):
        config = loading.config(name)
        with torch.device("meta"):
            network = transformers.AutoModel.from_config(
                config, trust_remote_code=trust_remote_code
            )
    text, target = config.get_text_config(), choose_device(device)
    embedding = network.get_input_embeddings().weight.numel()
    dtype = torch.float32 if target.type == "cpu" else torch.bfloat16
    x = torch.ones(_ROWS, text.hidden_size, device=target, dtype=dtype)
    weight = torch.ones(text.hidden_size, 2 * text.hidden_size, device=target, dtype=dtype)
    fastest, deadline = float("inf"), time.perf_counter() + _SECONDS
    while (start := time.perf_counter()) < deadline:
        (x @ weight)[0, 0].item()
        fastest = min(fastest, time.perf_counter() - start)
    per_weight = fastest / _ROWS / weight.numel() / _EFFICIENCY
    return Size(
        text.num_hidden_layers,
        text.hidden_size,
        (network.num_parameters() - embedding) * per_weight,
        embedding * per_weight,
        loading.tokenizer_of(name),
    )
