import numpy as np
import pandas as pd
import pytest
import xarray as xr
from analysis_cases import TINY_MEMORY, assert_close, cosine_between, interval, value
from hypothesis import given, settings
from hypothesis import strategies as st

from probestats import analysis, stores
from probestats.analysis.kernels.inference.debiased_products import AcrossLayers, JointDesign
from probestats.analysis.kernels.inference.units import Units
from probestats.stores import ProbestatsError, ProbestatsWarning

N, WIDTH = 120, 30
ROWS = np.arange(N)
TABLE = pd.DataFrame({"text": [f"row {i}" for i in ROWS], "label": ROWS % 2, "group": ROWS // 2})
PAIR = {"layer_a": 0, "layer_b": 1}


def planted(cosine=0.6, signal=2.0, seed=0, width=WIDTH):
    """Two layers with nearly the same noise, and the label's directions at a given cosine."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((N, 1, width)) + 0.3 * rng.standard_normal((N, 2, width))
    x[:, :, :2] += signal * (ROWS % 2)[:, None, None] * [[1, 0], [cosine, (1 - cosine**2) ** 0.5]]
    return x.astype(np.float32)


@pytest.fixture(scope="module")
def store():
    return stores.from_arrays(planted(), TABLE, model="base")


@pytest.fixture(scope="module")
def result(store):
    return analysis.similarity(store, target="label")


def assert_same_pair(actual, expected):
    for name in ("estimate", "ci_low", "ci_high"):
        assert_close(actual[name].sel(PAIR), expected[name].sel(PAIR), atol=1e-5)


def test_the_layout(result):
    assert result["estimate"].dims == ("metric", "layer_a", "layer_b")
    assert list(result["metric"]) == ["cka", "raw_cka", "cosine", "raw_cosine"]
    assert (result["estimate"].sel(layer_a=1, layer_b=1) == 1).all()
    assert_close(value(result, "cosine", "pvalue_adjusted"), value(result, "cosine", "pvalue"))


def test_raw_values_are_the_published_formulas(result):
    a, b = (x - x.mean(axis=0) for x in planted().astype(float).swapaxes(0, 1))
    norm = np.linalg.norm
    cka = norm(a.T @ b) ** 2 / norm(a.T @ a) / norm(b.T @ b)
    assert_close(value(result, "raw_cka", **PAIR), cka, rtol=1e-5)
    assert_close(value(result, "raw_cosine", **PAIR), cosine_between(*(ROWS % 2 @ [a, b])))


def test_the_cosine_is_from_products_of_distinct_groups(result):
    x = planted().astype(float)
    gaps = x[1::2] - x[::2]
    products = np.einsum("gaf,hbf,gh->ab", gaps, gaps, 1 - np.eye(N // 2))
    expected = products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])
    assert_close(value(result, "cosine", **PAIR), expected, rtol=1e-5)


def test_across_layers_a_layer_with_itself_is_as_in_one_layer():
    units, rng = Units(np.argwhere(~np.eye(8, dtype=bool))), np.random.default_rng
    column, x, blocks = rng(0).normal(size=56), rng(1).normal(size=(56, 5)), np.arange(56) % 2
    across = AcrossLayers(column, blocks, units, rng(2))
    own = JointDesign(column[:, None], blocks, units, rng(2)).inner_products(x)
    assert_close(across.between([across.fit(x, False)]).replicates, own.replicates, atol=1e-6)


def test_the_planted_cosine_is_covered(result):
    low, high = interval(result, "cosine", **PAIR)
    assert 0.4 < low < 0.6 < high < 0.75


def test_shared_noise_is_not_taken_for_a_shared_direction():
    store = stores.from_arrays(planted(cosine=0, signal=3, width=400), TABLE)
    result = analysis.similarity(store, target="label")
    low, high = interval(result, "cosine", **PAIR)
    assert low < 0 < high < value(result, "raw_cosine", **PAIR)


def test_equal_directions_reach_1_and_are_clearly_aligned():
    result = analysis.similarity(stores.from_arrays(planted(cosine=1), TABLE), target="label")
    low, high = interval(result, "cosine", **PAIR)
    assert 0.95 < low < high == 1
    assert value(result, "cosine", "pvalue", **PAIR) < 1e-6


def test_no_direction_gives_no_claim():
    result = analysis.similarity(stores.from_arrays(planted(signal=0), TABLE), target="label")
    assert interval(result, "cosine", **PAIR) == (-1, 1)
    assert value(result, "cosine", "pvalue", **PAIR) == 1
    assert "layers 0-1, the target's direction cannot be told" in result.attrs["caveats"][0]


def test_unrelated_layers_of_few_groups_are_not_called_alike():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(15, 2, 200))[ROWS // 8] + rng.normal(size=(N, 2, 200))
    result = analysis.similarity(stores.from_arrays(x, TABLE.assign(group=ROWS // 8)))
    low, high = interval(result, "cka", **PAIR)
    assert low <= 0 < high < 0.5 < value(result, "raw_cka", **PAIR)


def test_a_number_has_the_direction_of_its_covariance(store):
    number = ROWS % 2 + np.random.default_rng(0).normal(size=N) / 4
    result = analysis.similarity(store.assign_coords(size=("statement", number)), target="size")
    directions = (number - number.mean()) @ planted().swapaxes(0, 1)
    assert_close(value(result, "raw_cosine", **PAIR), cosine_between(*directions), rtol=1e-5)


def test_a_few_whole_numbers_may_be_classes(store):
    with pytest.warns(ProbestatsWarning, match="'kind' was taken as a number"):
        analysis.similarity(store.assign_coords(kind=("statement", ROWS % 4)), target="kind")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones(N), "is the same in every selected statement"),
        (np.where(ROWS, ROWS, np.inf), "holds infinite values"),
        (np.array(list("abc"))[ROWS % 3], "holds text"),
        (ROWS == 0, "in only 1 of its groups"),
    ],
)
def test_a_target_without_a_direction_is_refused(store, values, message):
    with pytest.raises(ProbestatsError, match=message):
        analysis.similarity(store.assign_coords(own=("statement", values)), target="own")


@settings(max_examples=5)
@given(st.permutations(ROWS.tolist()))
def test_the_order_of_the_second_store_changes_nothing(store, result, order):
    shuffled = store.isel(statement=order)
    assert_same_pair(analysis.similarity(store, shuffled, "label"), result)


def test_repeated_statements_are_told_apart_by_their_columns(result):
    answers = TABLE.assign(text=np.where(ROWS % 2, "Yes", "No"), question=ROWS // 2)
    store = stores.from_arrays(planted(), answers)
    with pytest.warns(ProbestatsWarning):
        both = analysis.similarity(store, store.isel(statement=ROWS[::-1]), "label")
    assert_same_pair(both, result)


def test_only_shared_statements_are_compared(store):
    first, second = store.isel(statement=ROWS[:100]), store.isel(statement=ROWS[:19:-1])
    with pytest.warns(ProbestatsWarning) as caught:
        both = analysis.similarity(first, second, "label")
    assert "20 of 100 statements, such as 'row 0', are not in the second" in str(caught[0].message)
    assert_same_pair(both, analysis.similarity(store.isel(statement=ROWS[20:100]), target="label"))


def test_unlabelled_rows_are_left_out_of_both_stores(store):
    first = store.assign_coords(label=("statement", np.where(ROWS < 10, -1, ROWS % 2)))
    both = analysis.similarity(first, store.isel(statement=ROWS[::-1]), "label")
    assert_same_pair(both, analysis.similarity(store.isel(statement=ROWS[10:]), target="label"))


def test_stores_that_share_no_statement_are_refused(store):
    other = stores.from_arrays(planted(), TABLE.assign(text=TABLE["text"] + "."))
    with pytest.raises(ProbestatsError, match=r"share no statement.*'row 0'.*'row 0\.'"):
        analysis.similarity(store, other)


def test_another_width_gets_cka_alone(store, result):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(50, WIDTH)))[0].T
    wider = stores.from_arrays(1e20 * (planted() @ rotation + 5), TABLE, model="wider")
    with pytest.warns(ProbestatsWarning, match="30 and 50 features.*Only CKA"):
        both = analysis.similarity(store, wider, "label")
    assert_same_pair(both, result.sel(metric=["cka", "raw_cka"]))
    assert both.attrs["second"]["model"] == "wider"


def test_each_store_has_its_own_layers(store, result):
    assert_same_pair(analysis.similarity(store, None, "label", layers=0, second_layers=1), result)
    with pytest.raises(ProbestatsError, match=r"second store.*no layer 1.*second_layers="):
        analysis.similarity(store, store.sel(layer=[0]), layers=1)


@pytest.mark.parametrize("varying", [0, 2])
def test_a_layer_that_is_constant_in_all_groups_but_one_is_named(result, varying):
    constant = np.where(ROWS[:, None, None] < varying, planted(seed=1)[:, :1], 0.1)
    store = stores.from_arrays(np.hstack([planted(), constant]), TABLE)
    with pytest.warns(ProbestatsWarning, match="In layer 2, the activations are the same"):
        own = analysis.similarity(store, target="label")
    assert own["estimate"].sel(metric=["cka", "cosine"], layer_b=2).isnull().all()
    assert_same_pair(own, result)


def test_an_infinite_value_is_named_with_its_store(store):
    broken = store.copy(deep=True)
    broken["activations"][7, 1, 3] = np.inf
    with pytest.raises(ProbestatsError, match=r"second store: Statement 7 \('row 7'\).*layer 1"):
        analysis.similarity(store, broken)


def test_little_memory_and_more_workers_change_nothing(store, result):
    shuffled = store.isel(statement=ROWS[::-1])
    small = analysis.similarity(store, shuffled, "label", memory=TINY_MEMORY, workers=2)
    assert_same_pair(small, result)


def test_a_cluster_is_refused(store):
    with pytest.raises(ProbestatsError, match="cannot run on a cluster"):
        analysis.similarity(store, workers="a scheduler")


def test_a_saved_result_opens_unchanged(store, tmp_path):
    result = analysis.similarity(store, store, "label")
    xr.testing.assert_identical(stores.save(result, tmp_path / "r.zarr"), result)
