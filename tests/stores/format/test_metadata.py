import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from probestats import stores
from probestats.stores import StoreError
from probestats.stores.format import metadata
from probestats.stores.format.metadata import committed_arrays, sealed
from probestats.stores.io import chunks


def edit_root(path, change):
    root = json.loads((path / "zarr.json").read_text())
    change(root)
    (path / "zarr.json").write_text(json.dumps(root))


def forge(path, change):
    """Edit the arrays' metadata as an attacker would, with a checksum that fits."""
    root = json.loads((path / "zarr.json").read_text())
    change(committed_arrays(root))
    (path / "zarr.json").write_text(json.dumps(sealed(root)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root: root["attributes"].update(format_version=3), "Upgrade"),
        (lambda root: root.pop("consolidated_metadata"), "no valid list"),
        (lambda root: committed_arrays(root).pop("label"), "damaged metadata"),
        (lambda root: committed_arrays(root)["label"].update(shape=[7]), "damaged metadata"),
        (
            lambda root: committed_arrays(root)["text"]["codecs"].append(
                {"name": "numcodecs.pickle"}
            ),
            "never writes",
        ),
        (
            lambda root: committed_arrays(root).update({"../x": committed_arrays(root)["label"]}),
            "never writes",
        ),
    ],
)
def test_bad_metadata_is_refused(change, message, saved):
    edit_root(saved, change)
    with pytest.raises(StoreError, match=message):
        stores.open_store(saved)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"shape": [300, 2, 6]', '"shape": [300, 2, 4]'),
        ('"variable": "label"', '"variable": "labem"'),
        ('"model": ""', '"model": "x"'),
        ('"data_type": "int8"', '"data_type": "uint8"'),
    ],
)
def test_a_plausible_change_in_the_metadata_is_refused(old, new, saved):
    text = (saved / "zarr.json").read_text()
    assert old in text
    (saved / "zarr.json").write_text(text.replace(old, new))
    with pytest.raises(StoreError, match="damaged metadata"):
        stores.open_store(saved)


def grid(*shape):
    return {"name": "regular", "configuration": {"chunk_shape": shape}}


@pytest.mark.parametrize(
    ("array", "change", "message"),
    [
        ("activations", {"shape": [10**9, 2, 6]}, "1,000,000,000 statements"),
        ("activations", {"shape": [300, 10**6, 6]}, "1,000,000 layers"),
        ("activations", {"shape": [300, 2, 10**8]}, "features"),
        ("activations", {"shape": [10**7, 10**4, 6]}, "chunks of activations"),
        ("label", {"chunk_grid": grid(2**35)}, "bytes in one chunk"),
        ("text", {"shape": [2**30]}, "bytes outside the activations"),
        ("label", {"shape": [10**7], "chunk_grid": grid(1)}, "chunks of other arrays"),
        ("label", {"shape": [-1]}, "not laid out"),
        ("label", {"data_type": "object"}, "not laid out"),
        ("label", {"codecs": [{"name": "bytes"}, {"name": "blosc"}]}, "not laid out"),
        ("label", {"codecs": [{"name": "numcodecs.pickle"}]}, "never writes"),
        ("label", {"storage_transformers": [{"name": "x"}]}, "not laid out"),
    ],
)
def test_what_a_store_declares_is_refused_before_any_chunk_is_read(
    array, change, message, saved, monkeypatch
):
    forge(saved, lambda arrays: arrays[array].update(change))
    monkeypatch.setattr(chunks.Chunks, "_fetch", lambda *_: pytest.fail("a chunk was read"))
    for action in (stores.open_store, stores.verify):
        with pytest.raises(StoreError, match=message):
            action(saved)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(node):
    for key in (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from places(node[key])


def test_any_forged_metadata_ends_in_a_store_error_or_the_same_activations(small_store, saved):
    original = (saved / "zarr.json").read_text()

    @settings(max_examples=200)
    @given(st.randoms(use_true_random=False), JSON)
    def check(random, value):
        (saved / "zarr.json").write_text(original)
        forge(
            saved,
            lambda arrays: (place := random.choice([*places(arrays)]))[0].__setitem__(
                place[1], value
            ),
        )
        try:
            opened = stores.open_store(saved).load()
        except StoreError:
            return
        np.testing.assert_array_equal(opened["activations"], small_store["activations"])

    check()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" " * (2**26 + 1), "longer than the limit"), (b"[" * 10**5, "not JSON")],
    ids=["long", "deep"],
)
def test_outsized_metadata_is_refused(content, message, saved):
    (saved / "zarr.json").write_bytes(content)
    with pytest.raises(StoreError, match=message):
        stores.open_store(saved)


def test_a_store_that_could_not_be_read_is_not_written(small_store, saved, monkeypatch):
    monkeypatch.setattr(metadata, "MAX_METADATA_BYTES", 50_000)
    with pytest.raises(StoreError, match="longer than the limit"):
        stores.save(small_store.assign_attrs(notes="x" * 50_000), saved, overwrite=True)
    xr.testing.assert_identical(stores.open_store(saved), small_store)
