"""`analyze` reads each layer once, and its results are those of the analyses run alone."""

import threading
from collections import Counter

import pytest
import xarray as xr

from probestats import analysis, stores, studies
from probestats.analysis.probes.transfer_plan import TransferPlan
from probestats.stores.io.chunks import Chunks

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")
TWINS = ["topic0", "neg_topic0"]


@pytest.fixture
def analyze(topics, tmp_path, monkeypatch):
    """Analyse two data sets of a saved store, without writing the report."""
    monkeypatch.setattr("probestats.studies.suite.analyze.write_folder", lambda *_: None)
    stores.save(topics, tmp_path / "store.zarr")
    usual = {"datasets": TWINS, "n_resamples": 20, "progress": False}
    return lambda **options: studies.analyze(tmp_path / "store.zarr", tmp_path, **usual | options)


def test_each_chunk_is_decoded_once(analyze, monkeypatch):
    reads, read = Counter(), Chunks.activations
    monkeypatch.setattr(
        Chunks, "activations", lambda *given: reads.update([given[2:]]) or read(*given)
    )
    assert len(analyze().results) > 8
    assert set(reads.values()) == {1}


@pytest.mark.parametrize("memory", [None, 1e-4])
def test_results_equal_those_of_the_analyses_alone(memory, analyze, topics):
    results, alike = analyze(memory=memory).results, {"datasets": TWINS, "memory": memory}
    alone = {
        "pca neg_topic0": analysis.pca(topics, basis="neg_topic0", **alike),
        "probe mass_mean neg_topic0": analysis.probe(
            topics, datasets="neg_topic0", n_resamples=20, memory=memory
        ),
        "alignment": analysis.alignment(topics, **alike),
    }
    for name, expected in alone.items():
        xr.testing.assert_allclose(results[name], expected)


def test_an_analysis_that_is_refused_at_a_layer_is_skipped_alone(analyze):
    done = analyze(memory=1e-4)
    assert any("logistic topic0: This method holds a whole layer" in line for line in done.skipped)
    assert "transfer" in done.results


def test_an_interruption_leaves_no_analysis_waiting(analyze, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    monkeypatch.setattr(TransferPlan, "run_layer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        analyze(workers=1)
    for thread in set(threading.enumerate()) - before:
        thread.join(5 * ("_run" in thread.name))
        assert "_run" not in thread.name or not thread.is_alive()


def test_an_analysis_warns_at_the_callers_line(topics, tmp_path, monkeypatch):
    monkeypatch.setattr("probestats.studies.suite.analyze.write_folder", lambda *_: None)
    with pytest.warns(stores.ProbestatsWarning, match="treat these as rough") as caught:
        studies.analyze(topics.isel(statement=range(16)), tmp_path, layers=0, n_resamples=0)
    assert {warning.filename for warning in caught} == {__file__}
