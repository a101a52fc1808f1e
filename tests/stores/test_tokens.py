"""A store of tokens has all that other stores have, and selections cannot misalign it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from chats import by_row, planted
from hypothesis import given
from hypothesis import strategies as st
from servers import serving

from probestats import analysis, stores
from probestats.core.schema import table_of
from probestats.stores import ProbestatsError, ProbestatsWarning, StoreError

RULES = {"mean": np.mean, "max": np.max, "min": np.min, "last": lambda x, axis: x[-1]}


@pytest.fixture(scope="module")
def tokens():
    """About 600 tokens, so that rows lie across chunks."""
    return planted()


@pytest.fixture
def saved(tokens, tmp_path):
    stores.save(tokens, tmp_path / "t.zarr")
    return tmp_path / "t.zarr"


def test_it_opens_as_it_was_saved(tokens, saved):
    xr.testing.assert_identical(stores.open_store(saved), tokens)


def test_only_tokens_are_format_version_2(tokens):
    assert [one.attrs["format_version"] for one in (tokens, stores.pool(tokens))] == [2, 1]


def test_plain_xarray_opens_it_as_a_cf_ragged_array(tokens, saved):
    plain = xr.open_zarr(saved, chunks=None)
    assert plain["n_tokens"].attrs["sample_dimension"] == "token"
    assert set(plain.data_vars) == {"activations"}
    means = plain["activations"].groupby("token_statement").mean()
    np.testing.assert_allclose(means, stores.pool(tokens)["activations"], atol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_pooling_reduces_each_rows_tokens(rule, tokens, saved, tmp_path):
    expected = [RULES[rule](row, axis=0) for row in by_row(tokens)]
    np.testing.assert_allclose(stores.pool(tokens, rule)["activations"], expected, atol=1e-6)
    xr.testing.assert_identical(stores.pool(saved, rule, tmp_path / "p"), stores.pool(tokens, rule))


@given(st.lists(st.integers(0, 119), min_size=1, max_size=6))
def test_selected_statements_keep_their_own_tokens(tokens, tmp_path_factory, rows):
    saved = stores.save(tokens.isel(statement=rows), tmp_path_factory.mktemp("some") / "s")
    for own, row in zip(by_row(saved), rows, strict=True):
        np.testing.assert_array_equal(own, by_row(tokens)[row])


def test_selected_tokens_keep_their_own_statements(tokens):
    firsts = tokens.isel(token=tokens["token_position"].values == 0)
    expected = [row[0] for row in by_row(tokens)]
    np.testing.assert_array_equal(stores.pool(firsts)["activations"], expected)


def test_a_statement_that_has_lost_all_its_tokens_is_refused(tokens):
    with pytest.raises(ProbestatsError, match=r"60 statements, .* have no token left"):
        stores.pool(tokens.isel(token=tokens["token_marked"].values))


def test_position_0_is_left_out_unless_it_is_the_only_token():
    table, x = pd.DataFrame({"text": ["a b c", "d"]}), np.array([[900.0], [1], [3], [7]])
    store = stores.from_arrays(x, table, lengths=[3, 1], tokens={"position": [0, 1, 2, 0]})
    assert stores.pool(store)["activations"].values.ravel().tolist() == [2, 7]


def test_another_massive_token_is_named(tokens):
    store = tokens.copy(deep=True)
    store["activations"][5] *= 100
    with pytest.warns(ProbestatsWarning, match=f"such as '{store['token_text'][5].item()}'"):
        stores.pool(store)


def test_a_pack_of_one_data_set_is_read_over_http(tokens, tmp_path):
    named = tokens.assign_coords(dataset=("statement", np.tile(["a", "a", "b", "b"], 30)))
    stores.pack(named, tmp_path / "t.zip", datasets="b", layers=1, float16=True)
    expected = stores.pool(named)["activations"][named["dataset"].values == "b", 1:]
    with serving(tmp_path) as server:
        pooled = stores.pool(f"{server.url}/t.zip")
    np.testing.assert_allclose(pooled["activations"], expected, atol=2e-3)


def test_stores_of_different_data_sets_merge(tokens, tmp_path):
    named = tokens.assign_coords(dataset=("statement", np.repeat(["a", "b"], 60).astype(object)))
    parts = [named.isel(statement=slice(start, start + 60)) for start in (0, 60)]
    xr.testing.assert_equal(stores.merge(parts, tmp_path / "m"), named)


def test_tokens_do_not_merge_with_their_pooled_store(tokens, tmp_path):
    with pytest.raises(StoreError, match="kind is 'tokens' and 'activations'"):
        stores.merge([tokens, stores.pool(tokens)], tmp_path / "m")


def test_a_missing_chunk_is_named(saved):
    (saved / "activations/c/1/0/0").unlink()
    assert stores.verify(saved).damage[0].startswith("layer 0, tokens 256-511")
    with pytest.raises(StoreError, match="is missing"):
        stores.pool(saved)


def test_a_new_column_leaves_the_tokens_as_they_are(tokens, saved):
    extended = stores.add_columns(saved, {"odd": np.arange(120) % 2})
    xr.testing.assert_identical(extended.drop_vars("odd"), tokens)


def test_a_file_of_tokens_is_imported_by_a_column_of_lengths(tokens, tmp_path, cli):
    np.save(tmp_path / "x.npy", tokens["activations"].values)
    table_of(tokens).to_csv(tmp_path / "rows.csv", index=False)
    files = (tmp_path / name for name in ("x.npy", "rows.csv"))
    assert cli("import", *files, "-o", tmp_path / "s", "--lengths", "n_tokens")[0] == 0
    xr.testing.assert_equal(
        stores.pool(tmp_path / "s")["activations"], stores.pool(tokens)["activations"]
    )


@pytest.mark.parametrize(
    ("lengths", "cause"),
    [([2, 2], "add up to 4"), ([5], "2 whole numbers"), ([5, 0], "1 or more"), ("n", "no column")],
)
def test_lengths_that_do_not_fit_are_refused(lengths, cause):
    with pytest.raises(ProbestatsError, match=cause):
        stores.from_arrays(np.ones((5, 3)), pd.DataFrame({"text": ["a", "b"]}), lengths=lengths)


@pytest.mark.parametrize("name", ["pca", "transfer", "alignment", "decompose"])
def test_an_analysis_that_cannot_use_tokens_names_pool(name, tokens):
    with pytest.raises(ProbestatsError, match=r"store of tokens.*stores\.pool"):
        getattr(analysis, name)(tokens)
