"""Run one function per layer: on threads or a cluster, and within a budget of memory."""

from __future__ import annotations

import errno
import math
import os
import tempfile
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from multiprocessing.pool import AsyncResult, ThreadPool
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from ...core.errors import ProbestatsError
from ...core.progress import Advance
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
#: What is massive in a layer, and what an analysis made of it.
Output = tuple[Massive, Any]


@dataclass(frozen=True)
class LayerJob:
    """What an analysis does with each of its layers."""

    function: Callable[[Any], Any]
    activations: SelectedActivations
    #: The code of each row's data set.
    datasets: np.ndarray
    footprint: Footprint
    memory: float | None

    @property
    def needed_bytes(self) -> float:
        """The memory that it takes with a whole layer."""
        return self.footprint.copies * 8 * math.prod(self.activations.shape)

    def run(self, layer: int, scans: dict[bytes, Massive] | None = None) -> Output:
        """Run one layer. Jobs on the same rows can share their ``scans`` for what is massive."""
        known, key = {} if scans is None else scans, self.activations.key

        def watched(x: Any) -> Output:
            if key not in known:
                known[key] = find_massive(x, self.datasets)
            return known[key], self.function(x)

        return _run_layer(watched, self, layer)


#: If set, it runs the job of `map_layers`, as `one_pass` does together with other jobs.
LAYER_RUNNER: ContextVar[Callable[[LayerJob], list[Output]] | None] = ContextVar(
    "layer runner", default=None
)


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
    job = LayerJob(function, sample.activations, sample.dataset_codes, footprint, memory)
    if runner := LAYER_RUNNER.get():
        layers = runner(job)
    else:
        threads = threads_for(job.needed_bytes, memory)
        layers = run_layers(job.run, job.activations, workers, threads)
    caution_about_massive(sample, [massive for massive, _ in layers], scaled)
    return [value for _, value in layers]


def threads_for(needed_bytes: float, memory: float | None) -> int:
    """Count the layers that fit in the budget at once, up to one for each core."""
    return int(min(cpu_count(), max(1, budget(memory) // needed_bytes)))


def run_layers(
    run: Callable[[int], _T],
    activations: SelectedActivations,
    workers: Workers,
    threads: int,
    advance: Advance = lambda _: None,
) -> list[_T]:
    """Call ``run`` on each layer, on the ``workers`` or else on so many ``threads``."""

    def counted(outputs: Iterable[_T]) -> list[_T]:
        done = []
        for output in outputs:
            done.append(output)
            advance(1)
        return done

    with connected(workers) as given:
        if not (given is None or isinstance(given, int)):
            return counted(map_on_cluster(run, activations, given))
    cores = cpu_count()
    threads = min(given or threads, len(activations.layers))
    # BLAS threads on top of ours would fight for the same cores; on small layers they only idle.
    is_large = 8 * math.prod(activations.shape) > 2**22
    blas = max(1, min(given or cores, cores) // threads) if is_large else 1
    with _thread_pools().limit(limits=blas, user_api="blas"):
        if threads == 1:
            return counted(map(run, activations.layers))
        # After Ctrl-C, an executor would wait for the layers that are running. This pool does not.
        with ThreadPool(threads) as pool:
            pending = [pool.apply_async(run, (layer,)) for layer in activations.layers]
            return counted(map(_awaited, pending))


def _awaited(task: AsyncResult[_T]) -> _T:
    """Wait in short steps, since a signal does not always end a wait."""
    while not task.ready():
        task.wait(0.2)
    return task.get()


def check_memory(memory: float | None) -> None:
    """Refuse a budget that is not a positive number."""
    if memory is not None and not (isinstance(memory, Real) and 0 < memory < np.inf):
        raise ProbestatsError(f"memory must be a number of gigabytes above 0: got {memory!r}.")


def _run_layer(function: Callable[[Any], _T], job: LayerJob, layer: int) -> _T:
    activations, memory, needed = job.activations, job.memory, job.needed_bytes
    if job.footprint.streams and needed > budget(memory):
        try:
            return function(activations.stream(layer, strip_width(len(activations.rows), memory)))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise OSError(
                error.errno,
                f"{tempfile.gettempdir()} has no room for a streamed layer, which takes up to "
                f"{12 * math.prod(activations.shape) / 1e9:.2g} GB. Set TMPDIR to a larger disk, "
                "or raise memory= (--memory).",
            ) from error
    allowed = _installed_bytes() if memory is None else budget(memory)
    if needed > allowed:
        limit = "this machine has" if memory is None else "memory= (--memory) allows"
        raise ProbestatsError(
            f"This method holds a whole layer, for which it needs about {needed / 1e9:.2g} GB, and "
            f"{limit} {allowed / 1e9:.2g}. Select fewer data sets, or allow more with memory=. "
            "Mass-mean probes, PCA and cosines without whitening have no such limit."
        )
    return function(activations.load(layer))


def strip_width(n_rows: int, memory: float | None) -> int:
    """Count the features of a streamed layer that are worked on at once."""
    return max(int(budget(memory) / _STRIPS_HELD / (8 * n_rows)), _LEAST_STRIP)


def budget(memory: float | None) -> float:
    """Return the bytes that activations may take."""
    return 1e9 * (memory or _DEFAULT_GIGABYTES)


def _installed_bytes() -> float:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows does not say.
        return np.inf


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
