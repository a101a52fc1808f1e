"""Files of format version 1, archived when it was new, open with the values written then."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chats import REPLIES

from probestats import analysis, stores
from probestats.stores import StoreError

FIXTURES = Path(__file__).parents[1] / "fixtures"
VALUES = (np.arange(300 * 6).reshape(300, 2, 3) % 17) / 4


@pytest.fixture
def unpacked(tmp_path):
    """A store without checksums, its probe, and that probe's directions."""
    with zipfile.ZipFile(FIXTURES / "format_1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_folder_has_its_activations_and_columns(unpacked):
    store = stores.open_store(unpacked / "store.zarr")
    np.testing.assert_array_equal(store["activations"], VALUES)
    assert store["text"].values[[0, 299]].tolist() == ["statement 0", "statement 299"]
    assert store["a/b"].values[1] == "é"
    assert pd.isna(store["a/b"].values[0])


def test_a_result_has_its_direction_and_estimates(unpacked):
    is_true = stores.open_store(unpacked / "store.zarr")["label"].values == 1
    result = stores.open_store(unpacked / "probe.zarr")
    expected = VALUES[is_true].mean(axis=0) - VALUES[~is_true].mean(axis=0)
    np.testing.assert_allclose(result["direction"], expected, atol=1e-5)
    assert len(analysis.summary(result)) == 6


def test_a_file_of_directions_agrees_with_its_result(unpacked):
    np.testing.assert_array_equal(
        stores.load_directions(unpacked / "probe.safetensors")["direction"],
        stores.open_store(unpacked / "probe.zarr")["direction"],
    )


def test_verify_says_that_a_store_has_no_checksums(unpacked):
    assert "no checksums" in stores.verify(unpacked / "store.zarr").notes[0]


def test_a_store_without_checksums_notices_its_replacement(unpacked):
    old = stores.open_store(unpacked / "store.zarr")
    stores.save(old.isel(statement=slice(None, None, -1)), unpacked / "store.zarr", overwrite=True)
    with pytest.raises(StoreError, match="replaced"):
        old.load()


def test_a_pack_of_activations_opens_whole():
    store = stores.open_store(FIXTURES / "format_1_activations.zip")
    np.testing.assert_array_equal(store["activations"], VALUES)
    np.testing.assert_array_equal(store["score"], [*np.arange(298) / 2, np.nan, np.nan])
    assert store["text"].values[299] == "statement é 299"


def test_a_pack_of_a_result_opens_whole():
    result = stores.open_store(FIXTURES / "format_1_result.zip")
    expected = VALUES[1::2].mean(0) - VALUES[::2].mean(0)
    np.testing.assert_allclose(result["direction"], expected, atol=1e-5)


def test_a_pack_of_outcomes_opens_whole():
    outcomes = stores.open_store(FIXTURES / "format_1_outcomes.zip")
    assert outcomes.attrs["kind"] == "outcomes"
    np.testing.assert_array_equal(
        outcomes["p_true"], (np.arange(80) % 7 + np.arange(80) % 2 * 16 + 1) / 32
    )
    assert analysis.effects(outcomes)["direction"].values.tolist() == ["truth"]


@pytest.mark.parametrize("kind", ["activations", "outcomes", "result"])
def test_a_pack_verifies_without_a_note(kind):
    verdict = stores.verify(FIXTURES / f"format_1_{kind}.zip")
    assert verdict
    assert not verdict.notes


def test_a_pack_of_tokens_opens_whole():
    store = stores.open_store(FIXTURES / "format_2_tokens.zip")
    np.testing.assert_array_equal(store["activations"], VALUES)
    assert store["n_tokens"].values.tolist() == [100, 1, 199]
    assert store["token_text"].values[299] == "é299"
    # The first token is an attention sink, unless it is its row's only one.
    expected = [VALUES[1:100].mean(axis=0), VALUES[100], VALUES[102:].mean(axis=0)]
    np.testing.assert_allclose(stores.pool(store)["activations"], expected, rtol=1e-5)
    assert stores.verify(FIXTURES / "format_2_tokens.zip")


def test_directions_of_heads_open_whole():
    directions = stores.load_directions(FIXTURES / "format_2_heads.safetensors")
    expected = VALUES[1::2].mean(0) - VALUES[::2].mean(0)
    assert directions["direction"].dims == ("layer", "head", "feature")
    np.testing.assert_allclose(directions["direction"].values.ravel(), expected.ravel(), atol=1e-4)


def test_a_pack_of_steering_opens_whole():
    store = stores.open_store(FIXTURES / "format_2_steering.zip")
    assert (store.attrs["kind"], store.attrs["outcome_range"]) == ("steering", [0, 20])
    assert store["reply"].values.tolist() == REPLIES
    assert store["score"].values.tolist() == list(map(len, REPLIES))
    assert store["strength"].values.tolist() == [0] * 4 + [-1.5] * 4
    assert stores.replies(store)["reply_id"][0] == "r0c3940e9ea2f7562"
    assert stores.verify(FIXTURES / "format_2_steering.zip")


@pytest.mark.parametrize("name", ["format_2_classes.safetensors", "format_2_classes.zip"])
def test_a_probe_for_many_classes_opens_whole(name):
    directions = stores.load_directions(FIXTURES / name)
    assert directions["class_name"].values.tolist() == ["blue", "green", "red"]
    np.testing.assert_allclose(directions["direction"].sel(layer=0), np.eye(3) - 1 / 3)
