import numpy as np
import pandas as pd
import pytest
import xarray as xr

from probestats import analysis, stores
from probestats.core.schema import fingerprint
from probestats.stores import ProbestatsError, StoreError


@pytest.fixture
def is_big(small_store):
    return small_store["activations"].values[:, 0, 0] > 0


@pytest.fixture
def add_size(is_big, saved, tmp_path, cli):
    """Add a column from a file that is in reverse order, lacks 9 rows, and leaves one empty."""
    rows = [f"row {i};{'big' if is_big[i] else 'small'}" for i in range(299, 9, -1)]
    (tmp_path / "more.csv").write_text("\n".join(["Statement;Size", *rows, "row 9;"]))

    def add():
        options = ("--column", "size", "--positive", "big")
        status, _, err = cli("add-columns", saved, tmp_path / "more.csv", *options)
        assert status == 0, err
        return err

    return add


def test_a_column_is_matched_by_text(add_size, is_big, saved):
    add_size()
    np.testing.assert_array_equal(stores.open_store(saved)["size"], [*[np.nan] * 10, *is_big[10:]])


def test_statements_that_get_no_value_are_counted(add_size):
    assert "9 of the store's 300" in add_size()


def test_all_else_stays_the_same_even_for_an_earlier_reader(add_size, small_store, saved):
    opened_before = stores.open_store(saved)
    add_size()
    xr.testing.assert_identical(stores.open_store(saved).drop_vars("size"), small_store)
    xr.testing.assert_identical(opened_before, small_store)


def test_no_activations_are_rewritten(add_size, saved):
    def files():
        return {
            f: (f.stat().st_ino, f.stat().st_mtime_ns) for f in saved.glob("activations/c/*/*/0")
        }

    before = files()
    add_size()
    assert len(before) == 4
    assert files() == before


def test_plain_xarray_sees_the_column(add_size, saved):
    add_size()
    assert "size" in xr.open_zarr(saved).coords


def test_the_column_can_be_probed(add_size, saved):
    add_size()
    result = analysis.probe(saved, target="size", layers=3, n_resamples=50)
    assert result["estimate"].sel(metric="auroc").item() > 0.95


def test_labels_are_replaced_only_when_asked(small_store, saved):
    labels = {"label": ["yes", None, "no"] * 100}
    with pytest.raises(StoreError, match="already has a column 'label'"):
        stores.add_columns(saved, labels)
    opened = stores.add_columns(saved, labels, overwrite=True)
    assert opened["label"].values.tolist() == [1, -1, 0] * 100
    assert fingerprint(opened) != fingerprint(small_store)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [1, 2]}, "2 rows and the store 300"),
        ({"text": ["row 1", "row 1"], "x": [0, 1]}, "twice, with different values"),
        ({"text": ["Row 1"], "x": [0]}, "not in the store: 'Row 1'"),
        ({"text": ["row 1"]}, "no column to add"),
        ({"text": ["row 1"], "layer": [0]}, "cannot be added"),
        ({"text": ["row 1"], "label": ["maybe"]}, "neither true nor false"),
    ],
)
def test_a_doubtful_table_changes_nothing(table, message, small_store, saved):
    with pytest.raises(ProbestatsError, match=message):
        stores.add_columns(saved, pd.DataFrame(table), overwrite=True)
    xr.testing.assert_identical(stores.open_store(saved), small_store)


def test_a_shuffled_index_is_refused(saved):
    with pytest.raises(ProbestatsError, match="index is out of order"):
        stores.add_columns(saved, {"n": pd.Series(range(300)).sample(frac=1, random_state=0)})


def test_an_index_of_statements_aligns_the_rows(saved, small_store):
    numbers = pd.Series(range(300), index=small_store["text"].values)[::-1]
    assert stores.add_columns(saved, {"n": numbers})["n"].values.tolist() == list(range(300))
