import numpy as np
import pytest
import xarray as xr

from probestats import analysis, stores
from probestats.core.schema import fingerprint


def test_a_saved_store_is_identical(small_store, saved):
    xr.testing.assert_identical(stores.open_store(saved), small_store)


def test_a_saved_store_has_the_same_fingerprint(small_store, saved):
    assert fingerprint(stores.open_store(saved)) == fingerprint(small_store)


def test_saving_leaves_nothing_beside_the_store(small_store, tmp_path):
    stores.save(small_store, tmp_path / "s.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]


def test_saving_onto_the_store_being_read_keeps_its_values(small_store, saved):
    backwards = stores.open_store(saved).isel(statement=slice(None, None, -1))
    new = stores.save(backwards, saved, overwrite=True)
    np.testing.assert_array_equal(new["activations"][::-1], small_store["activations"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda store: store.assign_coords(layer=[0, 0]), "distinct whole numbers"),
        (lambda store: store.assign_coords(layer=[0.5, 1]), "distinct whole numbers"),
        (lambda store: store.transpose("layer", ...), "Use store.transpose"),
        (
            lambda store: xr.concat(
                [store.isel(layer=[0]), store.isel(layer=[1], statement=slice(None, None, -1))],
                "layer",
                coords="different",
                compat="equals",
            ),
            "same statements in the same order",
        ),
    ],
)
def test_a_store_whose_layers_or_rows_are_ambiguous_is_refused(change, message, small_store):
    with pytest.raises(stores.ProbestatsError, match=message):
        analysis.probe(change(small_store))
