"""Read, edit, record and replay the outputs of modules. No hook outlives its ``with`` block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from .transfers import Places, at_places

#: Is given a module's hidden states, and may return new ones.
Hook = Callable[[torch.Tensor], torch.Tensor | None]


@contextmanager
def hooked(hooks: Mapping[torch.nn.Module, Hook], *, inputs: bool = False) -> Iterator[None]:
    """Pass each module's hidden states to its hook: its output, or else its ``inputs``."""
    with ExitStack() as stack:
        for module, hook in hooks.items():
            if inputs:
                handle = module.register_forward_pre_hook(partial(_apply, hook, None))
            else:
                handle = module.register_forward_hook(partial(_apply, hook))
            stack.enter_context(handle)
        yield


@contextmanager
def recording(modules: Sequence[torch.nn.Module], n_tokens: int) -> Iterator[dict[Any, Any]]:
    """Keep each module's output at the last ``n_tokens`` places of a pass, for `replaying`."""
    outputs: dict[torch.nn.Module, Any] = {}

    def keep(module: torch.nn.Module, inputs: Any, output: Any) -> None:
        outputs[module] = _apply(lambda x: x[:, -n_tokens:].clone(), module, inputs, output)

    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(keep))
        yield outputs


def replaying(modules: Sequence[torch.nn.Module], output: Any) -> AbstractContextManager[None]:
    """Have modules return a recorded output and compute nothing."""
    return overriding(dict.fromkeys(modules, lambda *_, **__: output))


def only_at(module: torch.nn.Module, places: Places) -> AbstractContextManager[None]:
    """Have a module that treats each token alone compute only ``places``, and give 0 elsewhere."""
    forward = module.forward

    def some(hidden: torch.Tensor) -> Any:
        def spread(own: torch.Tensor) -> torch.Tensor:
            whole: torch.Tensor = own.new_zeros(hidden.shape[:-1].numel(), own.shape[-1])
            whole[places(own.device)] = own[0]
            return whole.view(*hidden.shape[:-1], -1)

        return _apply(spread, module, None, forward(at_places(hidden, places)[None]))

    # A hook inside it would be surprised by the fewer tokens.
    inside = list(module.modules())[1:]
    watched = any(part._forward_hooks or part._forward_pre_hooks for part in inside)
    return overriding({} if watched else {module: some})


@contextmanager
def overriding(forwards: Mapping[torch.nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Have each module call another function in place of its ``forward``. Its hooks still run."""
    # accelerate puts its own forward on the instance, which must come back afterwards.
    own = {module: vars(module).get("forward") for module in forwards}
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, earlier in own.items():
            vars(module).pop("forward", None)
            if earlier is not None:
                vars(module)["forward"] = earlier


def _apply(hook: Hook, _module: Any, _inputs: Any, output: Any) -> Any:
    """Apply a hook to an output, which is the hidden states or a tuple that begins with them."""
    if isinstance(output, torch.Tensor):
        return hook(output)
    edited = hook(output[0])
    return None if edited is None else (edited, *output[1:])
