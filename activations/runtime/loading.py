"""Load a Hugging Face model on purpose: a chosen dtype and device, and no remote code."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers.utils.hub import has_file
from transformers.utils.peft_utils import find_adapter_config_file

from ...core.errors import ProbestatsError, check_choice
from ...core.text.messages import listing
from .models import Model

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

ModelSource = str | os.PathLike[str] | torch.nn.Module
DeviceMap = str | Mapping[str, str | int] | None


@dataclass(frozen=True)
class Loading:
    """The options of every function that loads a model. `parameters` describes them."""

    tokenizer: Any = None
    revision: str | None = None
    device: str | None = None
    device_map: DeviceMap = None
    dtype: str | torch.dtype | None = None
    trust_remote_code: bool = False

    def load(self, source: ModelSource) -> Model:
        """Load a model by name or folder, or wrap a loaded one without moving or casting it."""
        dtype = _choose_dtype(self.dtype)
        if isinstance(source, torch.nn.Module):
            network: Any = source
            self._check_loaded(network, dtype)
            name, missing = str(network.config.name_or_path), set[str]()
        else:
            name = os.path.expanduser(source)
            network, missing = self._network(name, dtype)
        tokenizer = self.tokenizer_of(name)
        used = network.get_encoder() if network.config.is_encoder_decoder else network
        head = None if used is not network else network.get_output_embeddings()
        random = {id(weight) for key, weight in network.named_parameters() if key in missing}
        below_head = used.base_model.named_parameters()
        lost = [key for key, weight in below_head if id(weight) in random and "pooler" not in key]
        if lost:
            raise ProbestatsError(
                f"The checkpoint {name} lacks weights that would be left random: "
                f"{listing(lost, 4)}."
            )
        causal = _is_causal(network.config)
        predicts = causal and head is not None and id(head.weight) not in random
        shown, commit = public_name(name, self.revision)
        return Model(used, tokenizer, shown or type(network).__name__, commit, predicts, causal)

    def _check_loaded(self, network: Any, dtype: torch.dtype | None) -> None:
        if not hasattr(network, "config"):
            raise ProbestatsError(
                f"A {type(network).__name__} is not a transformers model. Run it yourself and pass "
                "its activations to stores.from_arrays()."
            )
        if getattr(getattr(network, "active_peft_config", None), "is_prompt_learning", False):
            raise ProbestatsError(
                "This adapter learns a prompt, and so adds positions that no text has. Adapters "
                "that change weights, such as LoRA, work."
            )
        if self.tokenizer is None:
            raise ProbestatsError("A loaded model needs its tokenizer: pass tokenizer=.")
        moved = self.device is not None and choose_device(self.device).type != network.device.type
        if moved or self.device_map is not None or dtype not in (None, network.dtype):
            raise ProbestatsError(
                f"A loaded model is used as it is ({network.dtype} on {network.device}). Move or "
                "cast it yourself, or pass its name together with device=, device_map= or dtype=."
            )

    def _network(self, name: str, dtype: torch.dtype | None) -> tuple[Any, set[str]]:
        """Return the network, and the names of the weights that its checkpoint lacks."""
        if self.device is not None and self.device_map is not None:
            raise ProbestatsError("Pass device= or device_map=, not both.")
        device = choose_device(self.device)
        with explained(f"the model {name}"):
            config = self.config(name)
            network, report = _auto_class(config).from_pretrained(
                name,
                revision=self.revision,
                # Half precision is slow on a CPU; an accelerator gets the checkpoint's own type.
                dtype=dtype or (torch.float32 if device.type == "cpu" else "auto"),
                device_map=self.device_map,
                trust_remote_code=self.trust_remote_code,
                weights_only=True,
                output_loading_info=True,
            )
        try:
            placed = network.to(device) if self.device_map is None else network
        except torch.OutOfMemoryError as error:
            raise ProbestatsError(
                f"{name} does not fit on {device}. Spread it with device_map='auto' "
                "(--device-map auto), or load it with dtype='bfloat16'."
            ) from error
        return placed, set(report["missing_keys"])

    def config(self, name: str) -> Any:
        """Load a model's configuration; for a PEFT adapter, that of the model that it adapts."""
        source, revision = self._holder(name, "config.json")
        return transformers.AutoConfig.from_pretrained(
            source, revision=revision, trust_remote_code=self.trust_remote_code
        )

    def tokenizer_of(self, name: str) -> Any:
        """Load the tokenizer that was asked for, or else the model's own."""
        if not isinstance(self.tokenizer, str | os.PathLike | None):
            return self.tokenizer
        with explained(f"the tokenizer of {self.tokenizer or name}"):
            source, revision = (
                (self.tokenizer, None)
                if self.tokenizer
                else self._holder(name, "tokenizer_config.json")
            )
            return transformers.AutoTokenizer.from_pretrained(
                source, revision=revision, trust_remote_code=self.trust_remote_code
            )

    def _holder(self, name: str, file: str) -> tuple[str, str | None]:
        """Return the name and revision to read ``file`` from, which may be an adapter's base."""
        adapter = find_adapter_config_file(name, revision=self.revision)
        if adapter is None or has_file(name, file, revision=self.revision):
            return name, self.revision
        return json.loads(Path(adapter).read_bytes())["base_model_name_or_path"], None


def _choose_dtype(dtype: str | torch.dtype | None) -> torch.dtype | None:
    if dtype is None:
        return None
    name = str(dtype).removeprefix("torch.")
    check_choice("dtype", name, _DTYPES)
    return _DTYPES[name]


def _auto_class(config: Any) -> Any:
    if not _is_causal(config):
        return transformers.AutoModel
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _is_causal(config: Any) -> bool:
    if config.is_encoder_decoder:
        return False
    text = config.get_text_config()
    if type(text) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return bool(getattr(text, "is_decoder", False))
    if getattr(text, "use_bidirectional_attention", False) in (True, "all"):
        return False
    custom = "AutoModelForCausalLM" in (getattr(config, "auto_map", None) or {})
    writes = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return custom or writes or type(text) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING


def choose_device(name: str | None) -> torch.device:
    """Return the named device, or the best that there is."""
    # Devices are counted even if their driver is too old to use.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    counts = {"cuda": gpus, "mps": int(torch.backends.mps.is_available())}
    available = [kind for kind, number in counts.items() if number] + ["cpu"]
    try:
        device = torch.device(name or available[0])
    except RuntimeError:
        device = None
    if (
        device is None
        or device.type not in available
        or (device.index or 0) >= counts.get(device.type, 1)
    ):
        raise ProbestatsError(f"The device {name!r} is not available. Here: {listing(available)}.")
    return device


def public_name(name: str, revision: str | None) -> tuple[str, str | None]:
    """Return a name with no local path in it, and the commit of a model from the hub."""
    if not name or os.path.exists(name) or Path(name).is_absolute():
        return (Path(name).resolve().name if name else ""), None
    try:
        cached = try_to_load_from_cache(name, "adapter_config.json", revision=revision)
        if not isinstance(cached, str):
            cached = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        return Path(name).name, None
    return name, Path(cached).parent.name if isinstance(cached, str) else revision


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Load quietly, and turn the library's many kinds of failure into one message."""
    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    if not os.isatty(2):
        log.disable_progress_bar()
    try:
        yield
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise ProbestatsError(
                f"Loading {what} would run code from its repository. Read that code, and only "
                "then pass trust_remote_code=True (--trust-remote-code)."
            ) from error
        raise ProbestatsError(
            f"Could not load {what}. Check the name or folder, the connection and, for a gated "
            f"model, your login. The cause: {str(error).strip().partition(chr(10))[0]}"
        ) from error
    finally:
        log.set_verbosity(verbosity)
        if bars and not log.is_progress_bar_enabled():
            log.enable_progress_bar()
