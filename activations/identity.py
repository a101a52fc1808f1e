"""Describe all that decides a model's outputs, as `core.computation` compares it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device, has_offloaded_params

from ..core.computation import COMPUTATION
from ..core.schema import Kind, header, short_hash
from .runtime.models import FLOAT32_LOGITS, Model
from .runtime.sampler import stop_tokens

#: Left out of the hash of a job, which must stay as version 0.1.0 made it.
_NOT_IN_JOBS = ("_name_or_path", "transformers_version", "architectures", "dtype")
#: Settings that change no output in evaluation, and that users often set.
_INCIDENTAL = re.compile(
    r"^_|^output_|token_id|label|drop|^task_|^auto_map|^use_cache|^return_dict|^problem_type"
    r"|^initializer|^architectures|^transformers_version|^tie_word|^model_type|^dtype$"
)
_TEXT = " Zürich's 1,024 CATS\n\tate  北京 🙂."
_POSITIONS, _PROJECTIONS = 9, 8


def attributes(model: Model, kind: Kind, *, head: bool = True) -> dict[str, Any]:
    """Return the attributes with which a store begins. ``head`` says that it reads the logits."""
    return start_describing(model, kind, head=head)()


def start_describing(model: Model, kind: Kind, *, head: bool) -> Callable[[], dict[str, Any]]:
    """Hash the weights in another thread, and return a function that waits for the `attributes`."""
    modules = model.network.base_model.named_modules()
    below_head = [module for name, module in modules if "pooler" not in name]
    # Some models change their weights in their first pass, so the hash must come after one.
    buffers, witness = _digest(_saved_buffers(model.body)), _witness(model, model.body)
    thread = ThreadPoolExecutor(1, "probestats-hash")
    fingerprint = thread.submit(_digest, _weights(below_head))
    # To read offloaded weights is to load them, which must not happen during a forward pass.
    thread.shutdown(wait=any(map(has_offloaded_params, below_head)))
    record = {
        "buffers": buffers,
        "adapters": short_hash(list(_adapter_states(model.network))),
        "configuration": dict(_settings(model.config.to_dict())),
        "tokenizer": _tokenizer_digest(model.tokenizer),
        "witness": witness,
        "tolerance": model.tolerance,
        "corrections": sorted(model.corrections),
    }
    if head:
        record["head"] = _digest(_weights([model.network.get_output_embeddings()]))
        record["logits"] = _witness(model, model.network)
    return lambda: {
        **header(kind, ("torch", "transformers")),
        "model": model.name,
        "revision": model.revision,
        "architecture": model.network.config.model_type,
        "dtype": str(model.dtype).removeprefix("torch."),
        "weights_fingerprint": fingerprint.result(),
        **({"chat_options": dict(model.chat_options)} if model.chat_options else {}),
        COMPUTATION: record,
    }


def answering_attributes(model: Model, kind: Kind, *, samples: bool = False) -> dict[str, Any]:
    """Return `attributes` for a run that scores answers, or also ``samples`` them."""
    if model.dtype != torch.float32:
        model.corrects(FLOAT32_LOGITS)
    described = attributes(model, kind)
    if samples:
        described[COMPUTATION]["stop tokens"] = short_hash(sorted(stop_tokens(model)))
    return described


def head_and_config(model: Model, described: Mapping[str, Any]) -> list[Any]:
    """Return the part of a job's hash for the head and configuration, given its `attributes`."""
    config = {k: value for k, value in model.config.to_dict().items() if k not in _NOT_IN_JOBS}
    return [described[COMPUTATION]["head"], repr(sorted(config.items()))]


def _digest(tensors: Iterable[torch.Tensor]) -> str:
    """Hash every value: a sample of them would miss a small edit."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def _weights(modules: Iterable[torch.nn.Module]) -> Iterator[torch.Tensor]:
    for module in modules:
        if list(module.parameters(recurse=False)):
            with align_module_device(module):
                yield from module.parameters(recurse=False)


def _saved_buffers(network: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Yield the buffers that a checkpoint holds. The others are computed, with rounding."""
    for module in network.modules():
        own = (name for name, _ in module.named_buffers(recurse=False))
        if saved := [name for name in own if name not in module._non_persistent_buffers_set]:
            with align_module_device(module):
                yield from map(module.get_buffer, saved)


def _adapter_states(network: torch.nn.Module) -> Iterator[list[Any]]:
    """Yield, for each of PEFT's layers, the adapters that act in it and their scales."""
    for module in network.modules():
        disabled = getattr(module, "disable_adapters", None)
        if isinstance(disabled, bool):
            layer: Any = module
            scales = getattr(layer, "scaling", {})
            yield [] if disabled else [(name, scales.get(name)) for name in layer.active_adapters]


def _settings(config: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each setting's name and a hash of its value, which may hold a local path."""
    for key, value in config.items():
        if _INCIDENTAL.search(str(key)):
            continue
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", short_hash(_spelled(value))[:8]


def _spelled(value: Any) -> Any:
    """Make equal what saving and loading a configuration turns into each other."""
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return float(value) if isinstance(value, int | float) else str(value)


def _tokenizer_digest(tokenizer: Any) -> str:
    """Hash the vocabulary without added tokens, such as for padding, and the ids of one text."""
    size = tokenizer.vocab_size
    vocabulary = {token: id_ for token, id_ in tokenizer.get_vocab().items() if id_ < size}
    return short_hash([vocabulary, tokenizer(_TEXT, verbose=False)["input_ids"]])


def _witness(model: Model, network: Any) -> list[list[float]]:
    """Run fixed tokens, and return fixed mixtures of their outputs as (position, mixture)."""
    n_positions = min(_POSITIONS, model.context)
    ids = (300 + 7 * torch.arange(n_positions, device=model.device)[None]) % model.n_embeddings
    with model.evaluating():
        states = network(input_ids=ids, attention_mask=torch.ones_like(ids))[0][0]
    # Unlike a generator's, the stream of RandomState never changes.
    mixtures = np.random.RandomState(0).standard_normal((states.shape[1], _PROJECTIONS))
    values = np.nan_to_num(states.float().cpu().numpy() @ mixtures)
    return [[float(f"{value:.6g}") for value in row] for row in values]
