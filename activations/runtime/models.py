"""A network with its tokenizer, and the facts about it that runs and stores need."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from ...core.errors import ProbestatsError, warn
from .products import fast_products

_UNLIMITED = 10**9
#: The chat option that gives the date to a template that prints it.
TODAY = "today"
#: Rules that version 0.1.0 lacked. A store records those that changed its values.
NO_SINK = "a mean leaves out position 0"
ONE_BOS = "a prompt begins with one BOS"
NO_FIELDS = "a template has no unfilled fields"
FLOAT32_LOGITS = "answers are scored in float32"
AFTER_THINKING = "an answer begins after the thinking"


@dataclass(frozen=True)
class Model:
    """A network with its tokenizer. ``network`` is what is called: for T5, its encoder."""

    network: Any
    tokenizer: Any
    name: str
    revision: str | None
    #: Whether the network gives next-token logits.
    predicts: bool
    #: Whether a token sees only those before it.
    causal: bool
    #: Variables for the chat template.
    chat_options: Mapping[str, Any] = field(default_factory=dict)
    #: Whether it continues a store of version 0.1.0; and a log of the newer rules that it needed.
    uncorrected: bool = False
    corrections: set[str] = field(default_factory=set)

    @property
    def unwrapped(self) -> Any:
        """The transformers network, also if PEFT wraps it. Its layers keep their adapters."""
        return getattr(self.network, "get_base_model", lambda: self.network)()

    @property
    def body(self) -> Any:
        """The network below its head."""
        return self.unwrapped.base_model

    @property
    def config(self) -> Any:
        """The configuration of the text model."""
        return self.network.config.get_text_config()

    @property
    def dtype(self) -> torch.dtype:
        """The type in which the network computes."""
        dtype: torch.dtype = self.network.dtype
        return dtype

    @property
    def device(self) -> torch.device:
        """Where inputs go. Offloaded weights lie on "meta", and accelerate moves their inputs."""
        device: torch.device = next(self.network.get_input_embeddings().parameters()).device
        return torch.device("cpu") if device.type == "meta" else device

    @cached_property
    def context(self) -> int:
        """The most tokens that the network reads."""
        for name in ("max_position_embeddings", "max_seq_len"):
            if (limit := getattr(self.config, name, None) or 0) > 0:
                embeddings = getattr(self.body, "embeddings", None)
                table = getattr(embeddings, "position_embeddings", None)
                # RoBERTa numbers its positions from just after the padding index.
                skipped = getattr(table, "padding_idx", None)
                return int(limit) - (0 if skipped is None else int(skipped) + 1)
        return int(min(self.tokenizer.model_max_length, _UNLIMITED))

    @property
    def original_context(self) -> int:
        """The length beyond which a batch gets other rotary frequencies, as in LongRoPE."""
        name, rope = "original_max_position_embeddings", getattr(self.config, "rope_parameters", {})
        return int(getattr(self.config, name, None) or (rope or {}).get(name) or self.context)

    @cached_property
    def n_embeddings(self) -> int:
        """The number of token ids that the network reads, which the tokenizer's may exceed."""
        return int(self.network.get_input_embeddings().weight.shape[0])

    @property
    def tolerance(self) -> float:
        """The relative difference that another batch layout or device may cause."""
        return {torch.bfloat16: 0.1, torch.float16: 0.02}.get(self.dtype, 1e-3)

    @property
    def cache_argument(self) -> str:
        """The name of the key-value cache, which transformers is changing."""
        accepted = inspect.signature(self.unwrapped.forward).parameters
        return "cache" if "cache" in accepted else "past_key_values"

    def check_predicts(self, task: str) -> None:
        """Refuse a model that has no head for a ``task`` such as "answer"."""
        if not self.predicts:
            raise ProbestatsError(f"{self.name} does not predict next tokens, so it cannot {task}.")

    def corrects(self, rule: str) -> bool:
        """Note that this run needs a rule that version 0.1.0 lacked, and say if it is applied."""
        if self.uncorrected and rule not in self.corrections:
            warn(
                "The store is from version 0.1.0. So that its rows stay alike, it is continued "
                f"without this correction: {rule}. Write a new store to get it."
            )
        self.corrections.add(rule)
        return not self.uncorrected

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch dropout and gradients off and fast products on, and then put all of it back."""
        modes = {module: module.training for module in self.network.modules()}
        self.network.eval()
        try:
            with torch.no_grad(), fast_products(self.network):
                yield
        finally:
            for module, mode in modes.items():
                module.training = mode
