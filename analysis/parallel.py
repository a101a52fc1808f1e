"""Run one function per layer, with memory bounded by the layers in flight."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from ..stores.errors import ProbestatsError
from .selection import Sample

_T = TypeVar("_T")
_BYTES_IN_FLIGHT = 2**29


def map_layers(
    function: Callable[[np.ndarray], _T], sample: Sample, workers: int | None = None
) -> list[_T]:
    """Apply ``function`` to each layer's (row, feature) activations, in order.

    ``function`` must draw no random numbers of its own, so that workers cannot change the answer.
    """
    if workers is not None and workers < 1:
        raise ProbestatsError(f"workers must be at least 1: got {workers}.")
    cores = cpu_count()
    layer_bytes = 8 * len(sample.rows) * sample.store.sizes["feature"]
    threads = min(
        workers or min(cores, max(1, _BYTES_IN_FLIGHT // layer_bytes)), len(sample.layers)
    )
    # BLAS threads on top of ours would fight for the same cores; on small layers they only idle.
    blas = max(1, (workers or cores) // threads) if layer_bytes > 2**22 else 1
    with _thread_pools().limit(limits=blas, user_api="blas"):
        if threads == 1:
            return [function(sample.load(layer)) for layer in sample.layers]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda layer: function(sample.load(layer)), sample.layers))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
