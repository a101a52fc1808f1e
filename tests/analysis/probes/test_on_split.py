"""A fixed split."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from analysis_cases import any_targets, assert_close, value, with_column

from probestats import analysis
from probestats.stores import ProbestatsError, ProbestatsWarning

STORE = any_targets()
IS_TEST = STORE["is_test"].values
quick = partial(analysis.probe, n_resamples=0, baselines=False)


@pytest.mark.parametrize("target", ["label", "size", "colour"])
def test_a_split_equals_a_probe_of_the_training_rows_applied_to_the_others(target):
    result = analysis.probe(STORE, target=target, split="is_test", n_resamples=20)
    fitted = quick(STORE.isel(statement=~IS_TEST), target=target)
    applied = analysis.apply_probe(fitted, STORE.isel(statement=IS_TEST)).squeeze("test")
    for name in ("estimate", "ci_low", "ci_high", "score", "direction"):
        assert_close(result[name], applied[name])
    assert result["statement"].values.tolist() == np.flatnonzero(IS_TEST).tolist()
    assert (result["pvalue_adjusted"].min("metric") < 0.01).values.tolist() == [False, True]
    assert (result["text_baseline_low"] <= result["null_value"].max("layer")).all()


def test_the_training_rows_choose_the_best_layer():
    x = STORE["activations"].to_numpy().copy()
    x[IS_TEST] = x[IS_TEST, ::-1]
    result = quick(STORE.assign(activations=(STORE["activations"].dims, x)), split="is_test")
    assert set(result["chosen_layer"].values) == {1}
    assert_close(result["best_layer_estimate"], result["estimate"].sel(layer=1))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("is_train", ~IS_TEST),
        ("held_out", IS_TEST * 1),
        ("part", np.where(IS_TEST, "Test", "train")),
        ("part", np.where(IS_TEST, "dev", "training")),
    ],
)
def test_the_usual_spellings_mean_the_same_split(name, values):
    result = quick(with_column(STORE, **{name: values}), split=name)
    xr.testing.assert_equal(result["estimate"], quick(STORE, split="is_test")["estimate"])


def test_validation_rows_beside_test_rows_are_left_out():
    parts = np.repeat(["train", "validation", "test"], [100, 20, 60])
    result = quick(with_column(STORE, part=parts), split="part")
    assert (result.attrs["parameters"]["n_training_rows"], result["n_statements"]) == (100, 60)
    assert "20 with 'validation' were left out" in result.attrs["caveats"][0]


def test_groups_that_cross_the_split_are_warned_of():
    with pytest.warns(ProbestatsWarning, match="60 of the 60 test groups"):
        quick(with_column(STORE, is_test=np.arange(180) % 3 == 0), split="is_test")


@pytest.mark.parametrize("values", [np.ones(180, dtype=bool), STORE["topic"], np.arange(180) % 5])
def test_a_column_that_is_no_split_is_refused(values):
    with pytest.raises(ProbestatsError, match="needs both 'train' and 'test'"):
        quick(with_column(STORE, part=values), split="part")


def test_the_probe_knows_only_its_training_rows():
    result = quick(STORE, split="is_test")
    assert not analysis.apply_probe(result, STORE.isel(statement=IS_TEST)).attrs["caveats"]
    with pytest.warns(ProbestatsWarning, match="trained on groups"):
        analysis.apply_probe(result, STORE.isel(statement=~IS_TEST))


def test_results_of_a_split_are_compared_and_monitored():
    first, second = (quick(STORE, split="is_test", method=name) for name in ("lda", "mass_mean"))
    gap = value(first, "auroc") - value(second, "auroc")
    assert_close(value(analysis.compare(first, second), "auroc"), gap)
    watched = analysis.monitor(first, fpr=0.2)
    assert_close(value(watched, "auroc").ravel(), value(first, "auroc"))


def test_heads_take_a_split():
    result = quick(STORE.assign_attrs(n_heads=2), split="is_test")
    assert (set(result["chosen_layer"].values), set(result["chosen_head"].values)) == ({1}, {1})
