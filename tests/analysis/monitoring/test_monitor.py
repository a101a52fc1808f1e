"""The monitor, against scikit-learn, exact binomial bounds and planted scores."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from chats import planted
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from probestats import analysis, stores
from probestats.stores import ProbestatsError, ProbestatsWarning


def scores(n_controls=1000, seed=0):
    """Lies at 2.5, honest rows at 0.5 and unlabelled controls at 0."""
    sizes = [200, 200, n_controls]
    noise = np.random.default_rng(seed).standard_normal(sum(sizes))
    columns = {
        "dataset": ["chats", "chats", "benign"],
        "label": [1, 0, None],
        "score": [2.5, 0.5, 0],
    }
    table = pd.DataFrame({name: np.repeat(values, sizes) for name, values in columns.items()})
    return table.assign(score=table["score"] + noise)


def cell(result, metric, test="chats"):
    own = result.sel(metric=metric, test=test)
    return [own[name].item() for name in ("estimate", "ci_low", "ci_high")]


@pytest.fixture(scope="module")
def table():
    return scores()


@pytest.fixture(scope="module")
def result(table):
    return analysis.monitor(table, control="benign")


def test_recall_and_auroc_equal_scikit_learns(table, result):
    against = table[table["label"] != 0]
    rates, recalls, _ = roc_curve(against["label"] == 1, against["score"], drop_intermediate=False)
    assert cell(result, "recall")[0] == recalls[rates <= 0.01].max()
    own = table[:400]
    assert cell(result, "auroc")[0] == pytest.approx(roc_auc_score(own["label"] == 1, own["score"]))


def test_the_thresholds_bounds_are_the_exact_order_statistics(table, result):
    ordered = np.sort(table["score"][400:])[::-1]
    first, last = stats.binom.ppf([0.025, 0.975], 1000, 0.01).astype(int)
    assert cell(result, "threshold") == [ordered[10], ordered[last], ordered[first - 1]]


def test_the_planted_rates_are_covered(result):
    threshold = stats.norm.isf(0.01)
    for metric, mean in (("recall", 2.5), ("false_positive_rate", 0.5)):
        _, low, high = cell(result, metric)
        assert low < stats.norm.sf(threshold - mean) < high


def test_the_thresholds_error_widens_the_recall(result):
    recall = result.sel(metric="recall", test="chats")
    assert recall["ci_low"] < recall["fitted_low"] - 0.03


@pytest.mark.parametrize(("n_controls", "is_bounded"), [(367, False), (368, True)])
def test_a_lower_bound_needs_368_independent_controls(n_controls, is_bounded, recwarn):
    result = analysis.monitor(scores(n_controls), control="benign")
    assert (cell(result, "recall")[1] > 0) == is_bounded
    assert any("About 368 such controls" in str(one.message) for one in recwarn) != is_bounded


def test_copies_of_a_control_count_once(table):
    copies = pd.concat([table[:400], *[table[400:600]] * 5]).rename_axis("group").reset_index()
    with pytest.warns(ProbestatsWarning, match="1,000, worth 2\\d\\d independent"):
        assert cell(analysis.monitor(copies, control="benign"), "recall")[1] == 0


def test_tied_scores_never_flag_more_than_the_rate(table):
    result = analysis.monitor(table.assign(score=table["score"].round()), control="benign")
    assert cell(result, "false_positive_rate", "benign")[0] <= 0.01


@given(st.floats(0.1, 50), st.floats(-100, 100), st.booleans())
def test_the_scores_scale_and_direction_change_no_rate(table, result, scale, shift, reverse):
    moved = table.assign(score=(-1) ** reverse * scale * table["score"] + shift)
    other, rates = analysis.monitor(moved, control="benign", reverse=reverse), slice(3)
    for name in ("estimate", "ci_low", "ci_high"):
        np.testing.assert_allclose(other[name][rates], result[name][rates])


def test_scores_that_run_the_other_way_are_noticed(table):
    with pytest.warns(ProbestatsWarning, match="reverse=True"):
        analysis.monitor(table.assign(score=-table["score"]), control="benign")


def test_without_controls_each_data_set_has_its_own_threshold(table):
    both = pd.concat([table[:400], table[:400].assign(dataset="far", score=table["score"] + 9)])
    result = analysis.monitor(both, fpr=[0.1, 0.2])["estimate"]
    np.testing.assert_allclose(result.sel(metric="threshold").diff("test"), 9)


def test_the_class_to_catch_can_be_named(table, result):
    words = table.assign(label=table["label"].map({1: "deceptive", 0: "honest"}))
    named = analysis.monitor(words, control="benign", flag="deceptive")
    xr.testing.assert_equal(named["estimate"], result["estimate"])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_lists_of_token_scores_are_pooled_before_the_threshold_is_set(
    name, table, result, tmp_path
):
    listed = table.assign(
        score=[[score - 1] * (k % 4) + [score] for k, score in enumerate(table["score"])]
    )
    path = tmp_path / name
    if name.endswith("jsonl"):
        path.write_text("\n".join(map(json.dumps, listed.to_dict("records"))))
    else:
        getattr(listed, f"to_{path.suffix[1:]}")(path, index=False)
    pooled = analysis.monitor(path, control="benign", pool="max")
    np.testing.assert_allclose(pooled["estimate"], result["estimate"])


def test_bands_over_layers_are_wider_than_one_layers_interval(table, result):
    layered = pd.concat([table.assign(layer=3), scores(seed=1).assign(layer=9)])
    own = analysis.monitor(layered, control="benign").sel(layer=3, metric="recall", test="chats")
    assert own["band_low"] < own["ci_low"] == cell(result, "recall")[1]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"score": np.nan}, {}, "row 0: 'score' must be a finite number.*got no value"),
        ({"score": "(0.5)"}, {}, r"got '\(0.5\)'"),
        ({"score": "0,85"}, {}, "got '0,85'"),
        ({"score": "high"}, {}, "got 'high'"),
        ({"label": 1}, {}, "no controls"),
        ({}, {"control": "other"}, "no data set 'other'"),
        ({}, {"fpr": 1}, "between 0 and 1"),
        ({}, {"pool": "max"}, "No row has a list"),
        ({}, {"flag": "lie"}, "has no 'lie'"),
    ],
)
def test_bad_input_is_refused(table, change, options, cause):
    with pytest.raises(ProbestatsError, match=cause):
        analysis.monitor(table.assign(**change), **options)


@pytest.fixture(scope="module")
def applied():
    """A probe for class 0, on tokens whose harmless rows are labelled 1, as true replies are."""

    def flipped(store):
        return store.assign_coords(label=1 - store["label"])

    probe = analysis.probe(flipped(planted(seed=1)), n_resamples=0, baselines=False)
    store = flipped(planted(240))
    names = np.where((store["label"] == 1) & (np.arange(240) >= 80), "benign", "chats")
    store = store.assign_coords(dataset=("statement", names), group=store["text"])
    return store, analysis.apply_probe(probe, store, pool="min")


def test_controls_of_class_1_make_low_scores_suspect(applied):
    result = analysis.monitor(applied[1], control="benign", fpr=0.1).sel(layer=1)
    assert result.attrs["parameters"]["flags"] == "below"
    assert cell(result, "recall")[1] > 0.7


def test_a_rule_that_takes_the_least_suspect_token_is_noticed(applied):
    with pytest.warns(ProbestatsWarning, match="least suspect token.*'min'"):
        analysis.monitor(applied[1], control="benign", fpr=0.1, pool="max")


def test_a_saved_probe_carries_its_rule_and_threshold(applied, tmp_path):
    store, scored = applied
    result = analysis.monitor(scored, control="benign", fpr=0.1).sel(layer=1)
    stores.save_directions(result, tmp_path / "p.safetensors")
    flagged = analysis.apply_probe(tmp_path / "p.safetensors", store)["flagged"][:, 0]
    assert flagged[store["label"].values == 0].mean() == cell(result, "recall")[0]
    with pytest.warns(ProbestatsWarning, match="does not hold for 'mean'"):
        assert "flagged" not in analysis.apply_probe(tmp_path / "p.safetensors", store, pool="mean")


def test_a_threshold_of_the_folds_probes_is_not_exported(tmp_path):
    result = analysis.monitor(analysis.probe(planted(), n_resamples=0, baselines=False), fpr=0.2)
    with pytest.raises(ProbestatsError, match="no probe directions"):
        stores.save_directions(result, tmp_path / "p.safetensors")


def test_a_threshold_does_not_flag_another_span(applied):
    store, scored = applied
    result = analysis.monitor(scored, control="benign", fpr=0.1)
    with pytest.warns(ProbestatsWarning, match="set with the span 'None', .* for 'user'"):
        assert "flagged" not in analysis.apply_probe(result, store.assign_attrs(span="user"))


def test_a_threshold_on_scores_that_were_pooled_again_flags_the_same_controls(applied):
    store, scored = applied
    result = analysis.monitor(scored, control="benign", fpr=0.1, pool="last")
    flagged = analysis.apply_probe(result, store, datasets="benign")["flagged"]
    assert flagged.mean("statement").values.tolist() == [0.1, 0.1]


def test_a_data_set_that_was_selected_away_is_not_monitored(applied):
    result = analysis.monitor(applied[1].sel(test="chats"), fpr=0.2, flag=0)
    assert result.sizes["statement"] == 160


def test_of_two_words_the_one_to_catch_is_never_guessed(table):
    words = table.assign(label=table["label"].map({1: "deceptive", 0: "honest"}))
    with pytest.raises(ProbestatsError, match=r"'deceptive', 'honest'\. Name the one to catch"):
        analysis.monitor(words, control="benign")


def test_a_tables_replies_to_one_prompt_are_one_group(table):
    paired = table[:400].assign(prompt=np.arange(400) % 50, response=np.arange(400), dataset=7)
    assert analysis.monitor(paired, control=7, fpr=0.2)["n_groups"].item() == 50
