import numpy as np
import pytest
import xarray as xr

from probestats.core.schema import header
from probestats.stores.io import checkpoint_writer
from probestats.stores.io.background import writing_behind
from probestats.stores.io.open_store import read_store


def test_no_write_starts_after_one_has_failed():
    done = []

    def run():
        with writing_behind() as write:
            write(lambda: done.append(1))
            write(lambda: 1 / 0)
            write(lambda: done.append(3))

    with pytest.raises(ZeroDivisionError):
        run()
    assert done == [1]


def test_work_after_a_failed_checkpoint_is_still_saved(tmp_path, monkeypatch):
    write_store = checkpoint_writer.write_store

    def fail_once(*_):
        monkeypatch.setattr(checkpoint_writer, "write_store", write_store)
        raise OSError("The disk is away.")

    monkeypatch.setattr(checkpoint_writer, "write_store", fail_once)
    monkeypatch.setattr(checkpoint_writer, "_SECONDS_BETWEEN_SAVES", 0)
    planned = xr.Dataset({"p_true": ("row", np.full(2, np.nan))}, attrs=header("outcomes"))
    with checkpoint_writer.filling(tmp_path / "o", planned.assign_attrs(job=""), False) as writer:
        writer.data["p_true"][0] = 0.25
        writer.checkpoint()
        writer.data["p_true"][1] = 0.5
    assert read_store(tmp_path / "o")[0]["p_true"].values.tolist() == [0.25, 0.5]
