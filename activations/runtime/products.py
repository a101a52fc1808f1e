"""Run a network's float32 matrix products on the CPU with the faster of two kernels.

PyTorch's usual kernel is at the limit of some processors, and far from it on others. There oneDNN's
can be twice as fast. Which one wins is measured once, and remembered so that reruns round alike.
"""

from __future__ import annotations

import json
import os
import platform
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import torch
from huggingface_hub import cached_assets_path
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

from ...core.errors import check_choice, warn
from ...core.files import replace_file
from ...core.schema import short_hash
from .hooks import overriding

#: The environment variable that names the kernel, in place of the measurement.
KERNEL = "PROBESTATS_KERNEL"
#: A product of up to this many rows is bound by memory, as in sampling, and is timed on its own.
_FEW_ROWS = 64
_TIMED_ROWS = {"few": 16, "many": 512}
_TIMED_SHAPE, _UNCACHED_COPIES, _TIMINGS = (2048, 768), 12, 7
_LEAST_GAIN = 1.15
_CHECKED_ROWS, _TOLERANCE = 4, 1e-4


@contextmanager
def fast_products(network: torch.nn.Module) -> Iterator[None]:
    """Have the plain linear layers of a network use oneDNN, for the sizes at which it is faster."""
    layers = [module for module in network.modules() if _is_plain(module)]
    products = _Products(set(onednn_sizes()) if layers else set())
    forwards = {layer: partial(products.forward, layer) for layer in layers if products.sizes}
    with overriding(forwards):
        yield


def onednn_sizes() -> list[str]:
    """Say for which products oneDNN is used: those of "few" rows, of "many", both or neither."""
    asked = os.environ.get(KERNEL) or "auto"
    check_choice(KERNEL, asked, ("auto", "plain", "onednn"))
    present = hasattr(torch.ops.mkldnn, "_linear_pointwise") and torch.backends.mkldnn.enabled
    if asked == "plain" or not present:
        return []
    if asked == "onednn":
        return list(_TIMED_ROWS)
    processor = platform.node(), torch.backends.cpu.get_cpu_capability()
    return _remembered(short_hash([processor, torch.__version__, torch.get_num_threads()]))


def onednn(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Return `linear`, by a private operator of PyTorch that has no gradient."""
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product


class _Products:
    """The products of one run. The first of each shape is compared with the usual kernel's."""

    def __init__(self, sizes: set[str]) -> None:
        self.sizes = sizes
        self._checked: set[tuple[object, ...]] = set()

    def forward(self, layer: Any, x: torch.Tensor) -> torch.Tensor:
        usual: Callable[[torch.Tensor], torch.Tensor] = partial(type(layer).forward, layer)
        size = "few" if x.numel() <= _FEW_ROWS * x.shape[-1] else "many"
        special = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
        if size not in self.sizes or special or x.dtype != torch.float32 or not x.numel():
            return usual(x)
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        kind = size, weight.shape, weight.stride(), layer.bias is None
        if kind in self._checked:
            return onednn(x, weight, layer.bias)
        expected = usual(_last_rows(x))
        with suppress(RuntimeError):
            product = onednn(x, weight, layer.bias)
            gap = (_last_rows(product) - expected).norm()
            if gap <= _TOLERANCE * expected.norm() or not expected.isfinite().all():
                self._checked.add(kind)
                return product
        warn(
            f"oneDNN does not give PyTorch's products here, so it is not used. Set {KERNEL}=plain."
        )
        self.sizes = set()
        return usual(x)


def _last_rows(x: torch.Tensor) -> torch.Tensor:
    return x.reshape(-1, x.shape[-1])[-_CHECKED_ROWS:]


def _is_plain(module: torch.nn.Module) -> bool:
    """Leave subclasses, quantised weights and layers that accelerate moves as they are."""
    if type(module) not in (torch.nn.Linear, Conv1D) or "forward" in vars(module):
        return False
    weight = module.weight
    return type(weight) is torch.nn.Parameter and weight.is_cpu and weight.dtype == torch.float32


@cache
def _remembered(machine: str) -> list[str]:
    with suppress(OSError, ValueError):
        saved = json.loads((cached_assets_path("probestats", "kernels") / machine).read_bytes())
        return [size for size in _TIMED_ROWS if size in saved]
    sizes = [size for size, rows in _TIMED_ROWS.items() if _gain(rows) > _LEAST_GAIN]
    with suppress(OSError, ValueError):  # The cache may be read-only.
        folder = cached_assets_path("probestats", "kernels")
        replace_file(folder / machine, json.dumps(sizes).encode())
    return sizes


def _gain(rows: int) -> float:
    """Time the two kernels in turns, and return how many times faster oneDNN is at its best."""
    # A network's weights do not stay in the processor's cache, which tells with few rows.
    copies = _UNCACHED_COPIES if rows <= _FEW_ROWS else 1
    weights = torch.ones(copies, *_TIMED_SHAPE, dtype=torch.float32, device="cpu")
    x = weights[0, :rows].clone()

    def seconds(kernel: Callable[..., torch.Tensor]) -> float:
        return timeit.timeit(lambda: [kernel(x, weight) for weight in weights], number=1)

    try:
        times = [(seconds(linear), seconds(onednn)) for _ in range(_TIMINGS)]
    except RuntimeError:
        return 0.0
    usual, other = map(min, zip(*times, strict=True))
    return float(usual / other)
