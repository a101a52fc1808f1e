"""Run several analyses of one store together, so that each layer is read once for all of them.

Each analysis has a thread, but they take turns. One plans until it calls `map_layers`, and waits
there. When all have, the layers are run, and then each in turn makes its result.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from threading import Thread
from typing import Any

import numpy as np

from ...core.errors import ProbestatsError, ProbestatsWarning, StoreError, warn
from ...core.progress import progress_bar
from .cluster import Workers
from .massive import Massive
from .parallel import LAYER_RUNNER, LayerJob, Output, budget, run_layers, threads_for

#: A layer is held for all analyses if it takes at most this share of the budget.
_MOST_HELD = 0.25


@dataclass
class _Analysis:
    function: Callable[[], Any]
    job: Future[LayerJob] = field(default_factory=Future)
    outputs: Future[list[Output]] = field(default_factory=Future)
    result: Future[Any] = field(default_factory=Future)

    def plan(self) -> bool:
        """Run until the analysis needs its layers, and say if it does."""
        Thread(target=self._run, daemon=True).start()
        wait((self.job, self.result), return_when=FIRST_COMPLETED)
        return self.job.done()

    def finish(self, outputs: list[Output | ProbestatsError]) -> None:
        """Hand it its layers' outputs, or the first refusal among them, and let it end."""
        refusals = [one for one in outputs if isinstance(one, ProbestatsError)]
        if refusals:
            self.outputs.set_exception(refusals[0])
        else:
            self.outputs.set_result([one for one in outputs if isinstance(one, tuple)])
        self.result.exception()

    def _run(self) -> None:
        LAYER_RUNNER.set(self._join)
        try:
            self.result.set_result(self.function())
        except BaseException as error:  # It is raised again in whoever asks for the result.
            self.result.set_exception(error)

    def _join(self, job: LayerJob) -> list[Output]:
        LAYER_RUNNER.set(None)  # An analysis that needs the layers again reads them itself.
        self.job.set_result(job)
        return self.outputs.result()


def in_one_pass(
    analyses: Mapping[str, Callable[[], Any]], workers: Workers, memory: float | None, show: bool
) -> dict[str, Callable[[], Any]]:
    """Run analyses of one store. Return functions that give each one's result, or its error."""
    started = {name: _Analysis(function) for name, function in analyses.items()}
    try:
        with _warning_from_here():
            waiting = [one for one in started.values() if one.plan()]
        outputs = _run_jobs([one.job.result() for one in waiting], workers, memory, show)
        with _warning_from_here():
            for one, own in zip(waiting, outputs, strict=True):
                one.finish(own)
    finally:
        for one in started.values():
            one.outputs.cancel()
    return {name: one.result.result for name, one in started.items()}


@contextmanager
def _warning_from_here() -> Iterator[None]:
    """Issue the block's warnings in this thread, from which they can point at the user's line."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for one in caught:
        if one.category is ProbestatsWarning:
            warn(str(one.message))
        else:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


def _run_jobs(
    jobs: Sequence[LayerJob], workers: Workers, memory: float | None, show: bool
) -> list[list[Output | ProbestatsError]]:
    """Return each job's outputs, in the order of its layers."""
    if not jobs:
        return []
    rows = reduce(np.union1d, (job.activations.rows for job in jobs))
    layers = sorted({layer for job in jobs for layer in job.activations.layers})
    whole = replace(jobs[0].activations, rows=rows, layers=layers)
    layer_bytes = 8 * len(rows) * whole.shape[1]
    holds = layer_bytes / 2 <= _MOST_HELD * budget(memory)
    # Only some layers have the methods that need the most memory, and fewer of those run at once.
    by_threads: dict[int, list[int]] = {}
    for layer in layers:
        most = max(job.needed_bytes for job in jobs if layer in job.activations.layers)
        threads = threads_for(most + holds * layer_bytes / 2, memory)
        by_threads.setdefault(threads if workers is None else 1, []).append(layer)
    run = partial(_run_layer, jobs, rows if holds else None)
    outputs: dict[int, dict[int, Output | ProbestatsError]] = {}
    with progress_bar("Analysing layers", len(layers), show=show) as advance:
        for threads, own in by_threads.items():
            done = run_layers(run, replace(whole, layers=own), workers, threads, advance)
            outputs.update(zip(own, done, strict=True))
    return [[outputs[k][n] for k in job.activations.layers] for n, job in enumerate(jobs)]


def _run_layer(
    jobs: Sequence[LayerJob], rows: np.ndarray | None, layer: int
) -> dict[int, Output | ProbestatsError]:
    """Read ``rows`` of one layer, if any are to be held, and run every job that has that layer."""
    held = None if rows is None else jobs[0].activations.hold(layer, rows)
    scans: dict[bytes, Massive] = {}
    outputs: dict[int, Output | ProbestatsError] = {}
    for number, job in enumerate(jobs):
        if layer in job.activations.layers:
            try:
                own = replace(job, activations=replace(job.activations, held=held))
                outputs[number] = own.run(layer, scans)
            except StoreError:
                raise
            except ProbestatsError as refusal:
                outputs[number] = refusal.with_traceback(None)
    return outputs
