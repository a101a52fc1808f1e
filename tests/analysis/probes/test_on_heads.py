"""A probe on every head equals the probes of those heads taken as layers."""

import numpy as np
import pytest
import xarray as xr

from probestats import analysis, report, stores
from probestats.core.schema import table_of
from probestats.stores import ProbestatsError


@pytest.fixture(scope="module")
def heads():
    """Two layers of three heads, of which only head 2 of layer 7 has a signal."""
    table = table_of(analysis.simulate(analysis.World(120, 2, groups="pairs")))
    x = np.random.default_rng(0).standard_normal((120, 2, 12))
    x[:, 1, 8] += 2.5 * table["label"]
    return stores.from_arrays(x, table, layers=[4, 7]).assign_attrs(n_heads=3)


@pytest.fixture(scope="module")
def result(heads):
    return analysis.probe(heads, n_resamples=99)


def test_heads_are_searched_as_layers_are(heads, result):
    stacked = stores.from_arrays(heads["activations"].values.reshape(120, 6, 4), table_of(heads))
    expected = analysis.probe(stacked, n_resamples=99)
    for name in ("estimate", "band_low", "pvalue_adjusted", "direction", "best_layer_estimate"):
        np.testing.assert_allclose(result[name].values.ravel(), expected[name].values.ravel())


def test_the_planted_head_alone_is_significant_best_and_chosen(result):
    auroc, planted = result.sel(metric="auroc"), [[False] * 3, [False, False, True]]
    assert (auroc["pvalue_adjusted"] <= 0.05).values.tolist() == planted
    assert auroc["tied_for_best"].values.tolist() == planted
    assert set(zip(result["chosen_layer"].values, result["chosen_head"].values, strict=True)) == {
        (7, 2)
    }


@pytest.mark.filterwarnings("ignore:The probe was trained")
def test_one_saved_head_scores_its_own_features(heads, result, tmp_path):
    stores.save_directions(one := result.sel(layer=7, head=2), tmp_path / "p.safetensors")
    scores = analysis.apply_probe(tmp_path / "p.safetensors", heads)["score"]
    expected = (
        heads["activations"].values[:, 1, 8:] @ one["direction"].values + one["intercept"].item()
    )
    np.testing.assert_allclose(scores.sel(layer=7, head=2), expected)


def test_the_result_is_saved_whole(result, tmp_path):
    xr.testing.assert_identical(stores.save(result, tmp_path / "r"), result)


def test_the_best_head_is_compared_with_the_best_layer(heads, result):
    whole = analysis.probe(heads.drop_attrs(), n_resamples=0)
    compared = analysis.compare(result, whole).sel(metric="auroc")
    assert compared["first"].item() == result["best_layer_estimate"].sel(metric="auroc").item()


def test_a_store_that_has_lost_features_is_refused(heads):
    with pytest.raises(ProbestatsError, match="not those of its 3 heads"):
        analysis.probe(heads.assign_attrs(head_width=4).isel(feature=slice(9)))


@pytest.mark.parametrize("selection", [{"layer": 4}, {"head": 0}])
def test_a_selection_does_not_pass_off_the_best_of_all_heads_as_its_own(
    result, selection, tmp_path
):
    some = result.sel(selection)
    with pytest.raises(ProbestatsError, match="this result is a selection"):
        analysis.compare(some, some, layers="best")
    assert "better than chance" not in report.write(some, tmp_path / "r.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:The probe was trained")
def test_one_heads_monitor_flags_by_that_head(heads, result):
    watched = analysis.monitor(analysis.apply_probe(result, heads).sel(layer=7, head=2), fpr=0.2)
    flagged = analysis.apply_probe(watched, heads)["flagged"].sel(layer=7, head=2)
    assert flagged[heads["label"].values == 0].mean() == 0.2
