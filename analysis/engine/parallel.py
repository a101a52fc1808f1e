"""Run one function per layer: on threads or a cluster, and within a budget of memory."""

from __future__ import annotations

import errno
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.pool import AsyncResult, ThreadPool
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from ...core.errors import ProbestatsError
from .cluster import Workers, connected, map_on_cluster
from .massive import Massive, caution_about_massive, find_massive
from .sample import StoreSample
from .selected_activations import SelectedActivations

_T = TypeVar("_T")
_DEFAULT_GIGABYTES = 2.0
#: How many strips' worth of memory a streamed kernel may use.
_STRIPS_HELD, _LEAST_STRIP = 16, 8


@dataclass(frozen=True)
class Footprint:
    """How many float64 copies of a layer a function holds, and whether it also takes `Strips`."""

    copies: float
    streams: bool


#: Means, regressions and a few components; and whatever factorises a Gram or covariance matrix.
STREAMING, FACTORISING = Footprint(2.25, True), Footprint(7, False)
_WHOLE = Footprint(4, False)


def map_layers(
    function: Callable[[Any], _T],
    sample: StoreSample,
    workers: Workers = None,
    memory: float | None = None,
    footprint: Footprint = _WHOLE,
    *,
    scaled: bool = False,
) -> list[_T]:
    """Apply ``function`` to each layer's (row, feature) activations, in order.

    ``function`` must draw no random numbers of its own, so that workers cannot change the answer,
    and must change nothing outside itself, since a cluster runs a copy of it. The sample is
    cautioned about massive rows, and about massive features unless ``function`` has them scaled.
    """
    check_memory(memory)
    watched = partial(_watched, function)
    layers = _map(watched, sample.activations, workers, memory, footprint)
    caution_about_massive(sample, [massive for massive, _ in layers], scaled)
    return [value for _, value in layers]


def _watched(function: Callable[[Any], _T], x: Any) -> tuple[Massive, _T]:
    return find_massive(x), function(x)


def _map(
    function: Callable[[Any], _T],
    activations: SelectedActivations,
    workers: Workers,
    memory: float | None,
    footprint: Footprint,
) -> list[_T]:
    layer_bytes = 8 * math.prod(activations.shape)
    run = partial(_run_layer, function, activations, layer_bytes, footprint, memory)
    with connected(workers) as given:
        if not (given is None or isinstance(given, int)):
            return map_on_cluster(run, activations, given)
    cores = cpu_count()
    fitting = int(_budget(memory) // (footprint.copies * layer_bytes))
    threads = min(given or min(cores, max(1, fitting)), len(activations.layers))
    # BLAS threads on top of ours would fight for the same cores; on small layers they only idle.
    blas = max(1, min(given or cores, cores) // threads) if layer_bytes > 2**22 else 1
    with _thread_pools().limit(limits=blas, user_api="blas"):
        if threads == 1:
            return [run(layer) for layer in activations.layers]
        # After Ctrl-C, an executor would wait for the layers that are running. This pool does not.
        with ThreadPool(threads) as pool:
            pending = [pool.apply_async(run, (layer,)) for layer in activations.layers]
            return [_awaited(task) for task in pending]


def _awaited(task: AsyncResult[_T]) -> _T:
    """Wait in short steps, since a signal does not always end a wait."""
    while not task.ready():
        task.wait(0.2)
    return task.get()


def check_memory(memory: float | None) -> None:
    """Refuse a budget that is not a positive number."""
    if memory is not None and not (isinstance(memory, Real) and 0 < memory < np.inf):
        raise ProbestatsError(f"memory must be a number of gigabytes above 0: got {memory!r}.")


def _run_layer(
    function: Callable[[Any], _T],
    activations: SelectedActivations,
    layer_bytes: int,
    footprint: Footprint,
    memory: float | None,
    layer: int,
) -> _T:
    needed = footprint.copies * layer_bytes
    if footprint.streams and needed > _budget(memory):
        width = int(_budget(memory) / _STRIPS_HELD / (8 * len(activations.rows)))
        try:
            return function(activations.stream(layer, max(width, _LEAST_STRIP)))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise OSError(
                error.errno,
                f"{tempfile.gettempdir()} has no room for a streamed layer, which takes up to "
                f"{1.5 * layer_bytes / 1e9:.2g} GB. Set TMPDIR to a larger disk, or raise memory= "
                "(--memory).",
            ) from error
    allowed = _installed_bytes() if memory is None else _budget(memory)
    if needed > allowed:
        limit = "this machine has" if memory is None else "memory= (--memory) allows"
        raise ProbestatsError(
            f"This method holds a whole layer, for which it needs about {needed / 1e9:.2g} GB, and "
            f"{limit} {allowed / 1e9:.2g}. Select fewer data sets, or allow more with memory=. "
            "Mass-mean probes, PCA and cosines without whitening have no such limit."
        )
    return function(activations.load(layer))


def _budget(memory: float | None) -> float:
    return 1e9 * (memory or _DEFAULT_GIGABYTES)


def _installed_bytes() -> float:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows does not say.
        return np.inf


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
