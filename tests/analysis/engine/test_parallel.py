"""Threads and streamed layers must give the numbers of the plain run."""

import errno
import signal
import tempfile
import threading
import tracemalloc
from functools import partial

import numpy as np
import pytest
from analysis_cases import STREAMING, TINY_MEMORY, WHOLE, assert_same_result
from threadpoolctl import threadpool_info, threadpool_limits

from probestats import analysis
from probestats.analysis import World, simulate
from probestats.analysis.engine import parallel
from probestats.analysis.engine.parallel import map_layers
from probestats.analysis.engine.select import select
from probestats.analysis.engine.selected_activations import SelectedActivations
from probestats.analysis.kernels.linalg import out_of_core
from probestats.analysis.kernels.linalg.out_of_core import Strips
from probestats.stores import ProbestatsError
from probestats.studies import analyze


@pytest.mark.parametrize("name", STREAMING)
def test_streamed_results_equal_those_in_memory(name, chunked_path, monkeypatch):
    expected = STREAMING[name](chunked_path)
    monkeypatch.delattr(SelectedActivations, "load")
    monkeypatch.delattr(Strips, "__array__")
    assert_same_result(STREAMING[name](chunked_path, memory=TINY_MEMORY), expected)


@pytest.mark.parametrize("groups", ["crossed", "uneven"])
@pytest.mark.parametrize(
    "run",
    [analysis.pca, STREAMING["probe"], partial(analysis.cosine, against="other")],
    ids=["pca", "probe", "cosine"],
)
def test_wide_layers_give_the_same_whole_in_strips_and_streamed(run, groups, monkeypatch):
    store = simulate(World(240, 300, groups=groups, signal=0.8), design="features")
    whole = run(store)
    monkeypatch.setattr(out_of_core, "_STRIP_CELLS", 1)
    monkeypatch.setattr(out_of_core, "_LEAST_WIDTH", 70)
    assert_same_result(run(store), whole)
    assert_same_result(run(store, memory=1e-3), whole)


@pytest.fixture(scope="module")
def large_store():
    return simulate(World(1024, 1536, signal=3.0))


@pytest.mark.parametrize(
    "run",
    [
        partial(analysis.pca, n_components=1),
        partial(analysis.probe, n_resamples=20, baselines=False),
        partial(analysis.cosine, against="other"),
    ],
    ids=["pca", "probe", "cosine"],
)
def test_a_streamed_layer_is_never_held_whole(run, large_store):
    layer_bytes = 8 * large_store["activations"].size
    tracemalloc.start()
    try:
        run(large_store, memory=0.013)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < layer_bytes / 2


@pytest.mark.parametrize("name", WHOLE)
def test_a_method_that_cannot_stream_says_what_it_needs(name, chunked_path):
    with pytest.raises(ProbestatsError, match=r"holds a whole layer.* allows 1e-05"):
        WHOLE[name](chunked_path, memory=TINY_MEMORY)


def test_streaming_names_a_bad_value_by_its_row(small_store):
    small_store["activations"][270, 1, 5] = np.inf
    with pytest.raises(ProbestatsError, match=r"Statement 270 \('row 270'\).* layer 7"):
        analysis.pca(small_store, memory=TINY_MEMORY)


def test_a_full_temporary_disk_is_named(chunked_path, monkeypatch):
    def no_space(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", no_space)
    with pytest.raises(OSError, match="Set TMPDIR"):
        analysis.pca(chunked_path, memory=TINY_MEMORY)


@pytest.mark.parametrize("run", [analysis.pca, partial(analyze, output="unwritten")])
@pytest.mark.parametrize(
    ("option", "setting"),
    [("memory", 0), ("memory", "2GB"), ("memory", np.nan), ("workers", 0), ("workers", 1.5)],
)
def test_bad_resources_are_refused(run, option, setting, small_store):
    with pytest.raises(ProbestatsError, match=f"^{option} must be"):
        run(small_store, **{option: setting})


@pytest.mark.parametrize(("workers", "n_layers", "blas"), [(None, 4, 1), (None, 1, 2), (8, 1, 2)])
def test_layers_and_blas_share_the_cores(workers, n_layers, blas, monkeypatch):
    def blas_threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    sample = select(simulate(World(600, 900), n_layers=n_layers))
    with threadpool_limits(3):
        assert map_layers(blas_threads, sample, workers) == [{blas}] * n_layers


def test_ctrl_c_does_not_wait_for_the_layers_that_are_running(topics, request):
    # A job in the background starts with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    released, finished, first = threading.Event(), [], threading.Lock()

    def slow(x):
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        finished.append(released.wait(60))

    with pytest.raises(KeyboardInterrupt):
        map_layers(slow, select(topics), workers=2)
    assert not finished
    released.set()
