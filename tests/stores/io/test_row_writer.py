import sys
from pathlib import Path

import numpy as np
import pytest

from probestats import stores
from probestats.core.schema import table_of
from probestats.stores import StoreError
from probestats.stores.format import encoding
from probestats.stores.io.open_store import read_store
from probestats.stores.io.row_writer import StoreWriter


@pytest.fixture
def started(small_store, tmp_path):
    """A writer that has committed 100 of 300 rows."""
    table = table_of(small_store).assign(logprob=np.nan)
    layout = {"layers": [3, 7], "width": 6, "attributes": small_store.attrs}
    writer = StoreWriter.create(tmp_path / "s.zarr", table, **layout)
    writer.append(small_store["activations"].values[:100], {"logprob": np.ones(100)})
    return writer


@pytest.fixture
def interrupted(started, monkeypatch):
    """The path of a store whose writer died after it wrote more rows, and before their commit."""
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "commit", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            started.append(np.zeros((156, 2, 6)), {"logprob": np.zeros(156)})
    return started.path


def test_committed_rows_survive_an_interruption(interrupted, small_store):
    store, committed = read_store(interrupted)
    assert committed == 100
    np.testing.assert_array_equal(store["activations"][:100], small_store["activations"][:100])


def test_values_written_but_not_committed_are_never_read(interrupted):
    store, _ = read_store(interrupted)
    assert store["logprob"].count() == 100
    with pytest.raises(StoreError, match="not stored"):
        store["activations"][:101].load()


def test_an_interrupted_store_is_unfinished_and_not_damaged(interrupted):
    verdict = stores.verify(interrupted)
    assert (bool(verdict), verdict.complete, verdict.damage) == (False, False, ())


def test_the_next_writer_removes_the_drafts_of_a_killed_one(started, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *_: None)
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        encoding.commit(started._group())
        StoreWriter(started.path)
    assert {draft.parent.name for draft in started.path.rglob("*.partial")} > {"s.zarr", "label"}
    StoreWriter(started.path)
    assert list(started.path.rglob("*.partial")) == []


def test_a_writer_does_not_build_on_a_lost_chunk(started):
    (started.path / "activations/c/0/0/0").unlink()
    with pytest.raises(StoreError, match="is missing"):
        StoreWriter(started.path).append(np.zeros((156, 2, 6)), {"logprob": np.zeros(156)})


def test_the_writer_that_started_a_lost_chunk_writes_it_again(started, small_store):
    (started.path / "activations/c/0/0/0").unlink()
    values = small_store["activations"].values
    started.append(values[100:], {"logprob": np.zeros(200)})
    assert np.array_equal(stores.open_store(started.path)["activations"], values)
