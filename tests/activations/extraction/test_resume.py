"""Interrupted, repeated and growing extractions."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tiny_models as tiny
import xarray as xr

from probestats import activations, analysis, statements, stores
from probestats.activations.runtime.recorder import Recorder
from probestats.stores import StoreError
from probestats.stores.format import encoding
from probestats.stores.io.row_writer import StoreWriter


@pytest.fixture
def extract(tmp_path):
    model, tokenizer = tiny.model("llama"), tiny.tokenizer()

    def run(table, name="run.zarr", **options):
        options = {"model": model, "tokenizer": tokenizer, "progress": False, **options}
        return activations.extract(table=table, path=tmp_path / name, **options)

    return run


def interrupt(monkeypatch, owner, name, calls):
    """Let ``owner.name`` succeed ``calls`` times, and then stop the run."""
    original, left = getattr(owner, name), iter(range(calls))

    def stopping(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, stopping)


def test_a_run_killed_with_signal_9_is_refused_resumes_and_equals_a_whole_one(tmp_path, cli):
    folder, path = tiny.save(tmp_path / "model"), tmp_path / "run.zarr"
    # The process kills itself after writing the third chunk and before committing it.
    script = """
import os, signal, sys
from probestats.cli import main
from probestats.stores.format import encoding
commit, left = encoding.commit, iter(range(3))
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
encoding.commit = lambda group: die() if next(left, None) is None else commit(group)
main(sys.argv[1:])
"""
    command = ["extract", str(folder), "cities", "-o", str(path), "--device", "cpu"]
    assert subprocess.run([sys.executable, "-c", script, *command]).returncode == -signal.SIGKILL
    with pytest.raises(StoreError, match=r"512 of 1200 .* again to resume"):
        analysis.probe(path)
    with pytest.raises(StoreError, match="unfinished"):
        analysis.probe(xr.open_zarr(path))
    assert "UNFINISHED" in cli("info", path)[1]
    assert cli(*command)[0] == 0
    whole = activations.extract(
        folder, "cities", tmp_path / "whole.zarr", device="cpu", progress=False
    )
    xr.testing.assert_allclose(stores.open_store(path), whole, atol=1e-5)


MINE = pd.DataFrame(
    {"text": ["a b", "c"], "dataset": "mine", "n1": [1, 2], "city": [7, 8], "ok": [True, False]}
)


def test_data_sets_are_added_without_recomputing(extract, monkeypatch):
    before = extract(MINE).load()
    sizes, read = [], Recorder.read
    monkeypatch.setattr(Recorder, "read", lambda *a: (sizes.append(len(a[2])), read(*a))[1])
    after = extract(statements.load("cities").head(300))
    assert sum(size for size in sizes if size > 6) == 300
    np.testing.assert_array_equal(after["activations"][:2], before["activations"])
    np.testing.assert_array_equal(after["logprob"][:2], before["logprob"])


def test_columns_adapt_to_an_added_data_set(extract, tmp_path):
    extract(MINE)
    after = extract(statements.load("cities").head(8))
    assert after["city"].values[:2].tolist() == ["7", "8"]
    assert after["n1"].values[:2].tolist() == [1, 2]
    assert np.isnan(after["n1"][2:]).all()
    assert pd.isna(after["country"].values[:2]).all()
    assert set(xr.open_zarr(tmp_path / "run.zarr").coords) == set(after.coords)


def test_a_data_set_is_recognised_after_its_columns_have_adapted(extract):
    extract(MINE)
    after = extract(statements.load("cities").head(8))
    xr.testing.assert_identical(extract(MINE), after)


@pytest.mark.parametrize("commits", range(4))
def test_an_append_stopped_before_any_commit_loses_nothing(commits, extract, monkeypatch, tmp_path):
    first, second = statements.load("element_symb"), statements.load("larger_than").head(200)
    before = extract(first).load()
    with monkeypatch.context() as patch:
        interrupt(patch, encoding, "commit", commits)
        with pytest.raises(KeyboardInterrupt):
            extract(second)
    kept = stores.open_store(tmp_path / "run.zarr", finished_only=True)
    np.testing.assert_array_equal(kept["activations"], before["activations"])
    np.testing.assert_array_equal(kept["text"], before["text"])
    extract(first, "whole.zarr")
    xr.testing.assert_allclose(extract(second), extract(second, "whole.zarr"))
    listed = [
        {child.name for child in (tmp_path / name).iterdir()} for name in ("run.zarr", "whole.zarr")
    ]
    assert listed[0] == listed[1]


def test_unfinished_data_sets_are_only_dropped_when_asked(extract, monkeypatch):
    extract("element_symb")
    with monkeypatch.context() as patch:
        interrupt(patch, StoreWriter, "append", 2)
        with pytest.raises(KeyboardInterrupt):
            extract("cities")
    with pytest.raises(StoreError, match=r"unfinished data sets .*'cities'"):
        extract("neg_element_symb")
    store = extract("neg_element_symb", discard_unfinished=True)
    whole = extract(["element_symb", "neg_element_symb"], "whole.zarr")
    np.testing.assert_allclose(store["activations"], whole["activations"], atol=1e-4)
    np.testing.assert_array_equal(store["text"], whole["text"])


def edited():
    model = tiny.model("llama")
    model.model.layers[1].mlp.up_proj.weight.data[5, 7] += 1e-3
    return model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"template": "Is it so? {statement}"}, "template"),
        (lambda: {"chat": True}, "chat_template"),
        (lambda: {"token": "mean"}, "token"),
        (lambda: {"site": "mlp"}, "site"),
        (lambda: {"layers": [2]}, "layers"),
        (lambda: {"logprob": False}, "logprob"),
        (lambda: {"model": tiny.model("llama").bfloat16()}, "dtype"),
        (lambda: {"model": edited()}, "weights_fingerprint"),
        (lambda: {"tokenizer": tiny.tokenizer("$A")}, "the tokenizer changed"),
        (lambda: {"model": tiny.model("llama", rope_theta=3.0)}, "rope_theta"),
    ],
)
def test_other_settings_are_refused_and_the_store_is_untouched(change, message, extract, tmp_path):
    before = extract(statements.load("element_symb").head(8)).load()
    with pytest.raises(StoreError, match=message):
        extract("sp_en_trans", **change())
    xr.testing.assert_identical(stores.open_store(tmp_path / "run.zarr"), before)


def test_a_changed_data_set_is_refused_unless_overwriting(extract):
    table = statements.load("element_symb").head(8)
    extract(table)
    for changed, message in (
        (table.head(6), "8 statements and not 6"),
        (table.assign(text=table["text"] + "!"), "statement 1 has the text"),
        (table.assign(label=1 - table["label"]), "statement 1 has the label"),
    ):
        with pytest.raises(StoreError, match=message):
            extract(changed)
    assert extract(table.head(6), overwrite=True).sizes["statement"] == 6


def test_a_twin_added_later_is_paired_with_what_is_stored(extract):
    frames = {
        "x": pd.DataFrame({"text": ["a", "b"], "label": [1, 0]}),
        "neg_x": pd.DataFrame({"text": ["not a", "not b"], "label": [0, 1]}),
    }
    extract(statements.load({"x": frames["x"]}))
    store = extract(statements.load(frames, pair=True))
    assert store["group"].values.tolist() == ["a", "b", "a", "b"]
    assert store["negated"].values.tolist() == [0, 0, 1, 1]


def test_a_copied_store_can_be_extended(extract, tmp_path):
    stores.save(extract("element_symb"), tmp_path / "copy.zarr")
    shutil.rmtree(tmp_path / "run.zarr")
    assert extract("neg_element_symb", "copy.zarr").sizes["statement"] == 400


def test_a_folder_that_is_not_a_store_is_never_replaced(extract, tmp_path):
    (tmp_path / "run.zarr").mkdir()
    (tmp_path / "run.zarr" / "thesis.tex").write_text("mine")
    with pytest.raises(StoreError, match="never overwritten"):
        extract("element_symb", overwrite=True)
    assert (tmp_path / "run.zarr" / "thesis.tex").read_text() == "mine"


def test_a_users_own_logprob_column_survives(extract):
    with pytest.warns(stores.ProbestatsWarning, match="logprob_original"):
        store = extract(pd.DataFrame({"text": ["a b"], "logprob": [5.0]}))
    assert store["logprob_original"].item() == 5
    assert store["logprob"].item() < 0
