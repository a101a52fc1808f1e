"""A Dask cluster must give the numbers of the local run."""

import os
import signal
import socket
from types import SimpleNamespace

import pytest
from analysis_cases import STREAMING, TINY_MEMORY, WHOLE, assert_same_result

from probestats import analysis, stores
from probestats.analysis import World, simulate
from probestats.analysis.engine import cluster
from probestats.analysis.engine.selected_activations import SelectedActivations
from probestats.stores import ProbestatsError, StoreError
from probestats.studies import analyze


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local,
        distributed.Client(local, set_as_default=False) as connection,
    ):
        yield connection


@pytest.mark.parametrize("name", [*STREAMING, *WHOLE])
def test_dask_gives_the_local_results_and_its_workers_do_the_reading(
    name, chunked_path, client, monkeypatch
):
    run = (STREAMING | WHOLE)[name]
    expected = run(chunked_path)
    monkeypatch.delattr(SelectedActivations, "_read")
    assert_same_result(run(chunked_path, workers=client), expected)


def test_the_command_line_prints_the_same_with_a_scheduler(chunked_path, client, cli):
    command = ("alignment", chunked_path, "--format", "csv")
    status, local, _ = cli(*command)
    assert status == 0
    assert "neg_topic0" in local
    assert cli(*command, "--scheduler", client.scheduler.address)[:2] == (0, local)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--whiten", "--memory", TINY_MEMORY], "holds a whole layer"),
        (["--workers", 2], "its own number of workers"),
    ],
    ids=["too little memory", "workers as well"],
)
def test_the_command_line_refuses_what_a_scheduler_cannot_do(
    flags, message, chunked_path, client, cli
):
    status, _, errors = cli(
        "alignment", chunked_path, "--scheduler", client.scheduler.address, *flags
    )
    assert status == 2
    assert message in errors


def test_a_store_that_is_only_in_memory_is_refused(client, small_store, tmp_path):
    with pytest.raises(ProbestatsError, match=r"^Dask's workers read .* only in memory"):
        analyze(small_store, tmp_path, workers=client)


def test_a_chunk_that_a_worker_cannot_read_is_an_error(client, small_store, tmp_path):
    store = stores.save(small_store, tmp_path / "store.zarr")
    next((tmp_path / "store.zarr" / "activations" / "c" / "0" / "1").iterdir()).unlink()
    with pytest.raises(StoreError, match="is missing"):
        analysis.pca(store, workers=client)


def test_workers_of_another_version_are_refused(chunked_path, client, monkeypatch):
    monkeypatch.setattr(cluster, "metadata", SimpleNamespace(version=lambda _: "0.0.1"))
    with pytest.raises(ProbestatsError, match=r"A Dask worker has probestats .*, not 0\.0\.1"):
        analysis.pca(chunked_path, workers=client)


def test_a_scheduler_that_does_not_answer_is_named(chunked_path):
    dask = pytest.importorskip("dask")
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unused.getsockname()[1]}", "two"):
            with pytest.raises(ProbestatsError, match=r"^No Dask scheduler answers"):
                analyze(chunked_path, chunked_path.parent / "report", workers=address)


def test_killing_a_worker_in_the_middle_of_a_layer_changes_nothing(client, tmp_path):
    store = stores.save(simulate(World(200, 16, signal=0.8), n_layers=6), tmp_path / "store.zarr")
    victim = tmp_path / "victim"

    def die_on_the_second_layer():
        load, loaded = SelectedActivations.load, []

        def fatal(sample, layer):
            loaded.append(load(sample, layer))
            if len(loaded) == 2:
                victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return loaded[-1]

        SelectedActivations.load = fatal
        return os.getpid()

    # The worker takes a finished layer with it, and one that is under way.
    one_worker = sorted(client.nthreads())[:1]
    (pid,) = client.run(die_on_the_second_layer, workers=one_worker).values()
    result = analysis.probe(store, n_resamples=99, workers=client)
    assert victim.read_text() == str(pid)
    assert_same_result(result, analysis.probe(store, n_resamples=99))
