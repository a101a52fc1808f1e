"""Continuous and multi-class targets, through every analysis that takes them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from analysis_cases import (
    COLOURS,
    any_targets,
    assert_close,
    interval,
    layer_of,
    value,
    with_column,
)
from sklearn import linear_model, metrics
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils.estimator_checks import check_estimator

from probestats import analysis, stores
from probestats.stores import ProbestatsError, ProbestatsWarning

STORE = any_targets()
LEAD = {"size": "r2", "colour": "balanced_accuracy"}
quick = partial(analysis.probe, n_resamples=0, baselines=False)


@pytest.fixture(scope="module")
def probes():
    return {name: analysis.probe(STORE, target=name, n_resamples=99) for name in LEAD}


@pytest.mark.parametrize("target", LEAD)
def test_the_planted_layer_is_found_and_noise_is_not(target, probes):
    scores = probes[target].sel(metric=LEAD[target])
    assert (scores["pvalue_adjusted"] <= 0.05).values.tolist() == [False, True]
    assert scores["tied_for_best"].values.tolist() == [False, True]
    assert scores["best_layer_estimate"] == scores["estimate"].sel(layer=1)
    assert scores["text_baseline_low"] <= scores["null_value"].max()


def test_a_continuous_probe_nears_the_best_possible_r2(probes):
    result = probes["size"]
    low, high = interval(result, "r2", layer=1)
    assert 0.6 < low < 0.8 < high < 0.9
    assert value(result, "r2", layer=1) == pytest.approx(
        metrics.r2_score(STORE["size"], result["score"].sel(layer=1))
    )
    assert result.attrs["parameters"]["method"] == "ridge"


def test_the_confusion_matrix_counts_the_named_classes(probes):
    result = probes["colour"].sel(layer=1)
    named = result["score"].idxmax("class_name")
    assert result["true_class"].values.tolist() == sorted(COLOURS)
    np.testing.assert_array_equal(
        result["confusion"], metrics.confusion_matrix(STORE["colour"], named)
    )


@pytest.mark.parametrize(
    ("target", "method"),
    [
        ("size", linear_model.Ridge(30)),
        ("size", KNeighborsRegressor()),
        ("colour", linear_model.LogisticRegression()),
        ("colour", KNeighborsClassifier()),
    ],
)
def test_an_estimator_of_the_matching_kind_is_fitted_as_it_is(target, method):
    result = quick(STORE, target=target, method=method, layers=1).sel(layer=1)
    x, y, held = layer_of(STORE), STORE[target].values, result["fold"].values == 0
    expected, scores = method.fit(x[~held], y[~held]).predict(x[held]), result["score"][held]
    if target == "size":
        assert_close(scores, expected)
    else:
        assert scores.idxmax("class_name").values.tolist() == expected.tolist()
    assert ("direction" in result) == hasattr(method, "coef_")


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("method", ["lda", "logistic"])
def test_the_other_methods_read_many_classes(method, standardize):
    options = {"method": method, "standardize": standardize, "layers": 1, "n_resamples": 19}
    result = quick(STORE, target="colour", **options)
    assert value(result, "accuracy") > 0.85
    assert value(result, "accuracy", "pvalue") == 0.05


@pytest.mark.parametrize(
    ("target", "method", "words"),
    [
        ("size", "logistic", "Use ridge or a scikit-learn regressor"),
        ("size", linear_model.LogisticRegression(), "target is continuous"),
        ("colour", "ccs", "Use mass_mean, lda, logistic"),
        ("label", "ridge", "target is binary"),
        ("colour", linear_model.Ridge(), "scikit-learn classifier"),
    ],
)
def test_a_method_of_another_kind_is_refused(target, method, words):
    with pytest.raises(ProbestatsError, match=words):
        quick(STORE, target=target, method=method)


@pytest.mark.parametrize("target", LEAD)
def test_a_saved_probe_scores_new_rows_as_the_result_does(target, probes, tmp_path):
    new = any_targets(seed=1).assign_coords(dataset=("statement", ["new"] * 180))
    new = with_column(new, text=[f"new{k}" for k in range(180)])
    stores.save_directions(probes[target], tmp_path / "probe.safetensors")
    saved = stores.save(probes[target], tmp_path / "probe.zarr")
    results = [analysis.apply_probe(one, new) for one in (saved, tmp_path / "probe.safetensors")]
    own = probes[target].sel(layer=1)
    expected = layer_of(new) @ own["direction"].values.T + own["intercept"].values
    for result in results:
        assert_close(result["score"].sel(layer=1), expected)
        assert value(result, LEAD[target], "ci_low", layer=1) > 0.6
    assert saved.attrs["format_version"] == 2
    assert analysis.apply_probe(saved, new.drop_vars(target))["estimate"].isnull().all()


@pytest.mark.filterwarnings("ignore:The probe was trained on groups")
def test_an_applied_probe_keeps_its_classes_when_some_are_absent(probes):
    some = STORE.isel(statement=np.isin(STORE["colour"], ["red", "grey"]))
    result = analysis.apply_probe(probes["colour"], some, layers=1)
    assert value(result, "accuracy") > 0.85
    assert value(result, "balanced_accuracy", "null_value") == 0.5
    assert result["confusion"].sel(true_class=["blue", "green"]).sum() == 0
    with pytest.raises(ProbestatsError, match="also holds 'pink'"):
        analysis.apply_probe(probes["colour"], with_column(STORE, colour=["pink"] * 180))


@pytest.mark.parametrize("target", LEAD)
def test_compare_finds_the_better_layer(target, probes):
    result = analysis.compare(probes[target], probes[target], layers=[(1, 0)])
    own = value(probes[target], LEAD[target])
    assert value(result, LEAD[target]) == pytest.approx(own[1] - own[0])
    assert value(result, LEAD[target], "ci_low") > 0.4


@pytest.mark.parametrize("target", LEAD)
def test_power_plans_for_the_leading_metric(target, probes):
    width = np.ptp(interval(probes[target], LEAD[target], layer=1))
    plan = analysis.power(probes[target], width=width / 2).sel(layer=1)
    assert plan.attrs["parameters"]["metric"] == LEAD[target]
    assert 2.5 * 90 < plan["estimate"].item() < 4.5 * 90


@pytest.mark.parametrize(
    "use",
    [
        analysis.monitor,
        partial(analysis.LinearProbe.load, layer=1),
        lambda probe: analysis.disagreement(probe, "absent.csv"),
    ],
)
def test_what_needs_two_classes_says_so(use, probes):
    with pytest.raises(ProbestatsError, match="two classes, and this one is continuous"):
        use(probes["size"])


def test_probes_of_different_kinds_are_not_compared(probes):
    with pytest.raises(ProbestatsError, match="Probe one target"):
        analysis.compare(probes["size"], probes["colour"])


def test_one_class_of_a_probe_is_not_taken_for_the_whole(probes):
    with pytest.raises(ProbestatsError, match="directions of them all"):
        stores.load_directions(probes["colour"].sel(class_name="red"))


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        (np.full(180, 2.5), "continuous", "one value of 'it' only"),
        (np.full(180, 2.5), None, "one class only"),
        (np.r_[0.5, 1.5, np.zeros(178)], None, "in all but 1 of its groups"),
        (["rare", *np.resize(COLOURS, 179)], None, "'rare' of 'it' in fewer than 3 groups"),
    ],
)
def test_a_target_with_too_little_to_learn_is_refused(values, kind, words):
    with pytest.raises(ProbestatsError, match=words):
        quick(with_column(STORE, it=values), target="it", kind=kind)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.r_[500.5, STORE["flipped"][1:]], "most of the variance of 'it' in about 1 of"),
        ([*["few"] * 8, *np.resize(COLOURS, 172)], "'few' of 'it' in fewer than 6 groups"),
        (np.resize(["red", "Red", "blue"], 180), "differ only in letter case"),
    ],
)
def test_a_doubtful_target_is_warned_of(values, words):
    with pytest.warns(ProbestatsWarning, match=words):
        quick(with_column(STORE, it=values), target="it", layers=0)


def test_rows_without_a_value_are_left_out_and_counted():
    gaps = with_column(STORE, size=STORE["size"].where(np.arange(180) >= 20))
    result = quick(gaps, target="size", layers=1)
    assert result["n_statements"] == 160
    assert "20 statements are unlabelled in 'size'" in result.attrs["caveats"][0]


def test_groups_that_are_alike_row_by_row_get_the_score_test():
    # Trading such groups would leave the target nearly as it is, and hide a real signal.
    result = quick(
        with_column(STORE, it=STORE["label"] + STORE["flipped"] / 50), target="it", n_resamples=99
    )
    assert "score test" in result["null"].values[0]
    assert value(result, "r2", "pvalue_adjusted", layer=1) < 1e-6


def test_centring_data_sets_centres_a_continuous_target_too():
    offset = 1000 * (STORE["topic"] == "sea")
    apart = with_column(STORE, dataset=STORE["topic"], size=STORE["size"] + offset)
    result = analysis.transfer(apart, target="size", layers=1, n_resamples=0)
    assert (value(result, "r2") > 0.6).all()
    assert "centred on its own mean" in result.attrs["caveats"][0]


def test_heads_take_any_target():
    result = quick(STORE.assign_attrs(n_heads=2), target="colour")
    assert result["confusion"].dims[:2] == ("layer", "head")
    assert value(result, "accuracy", layer=1).argmax() == 0


def test_tokens_are_pooled_first():
    tokens = stores.from_arrays(
        np.ones((60, 1, 2)),
        pd.DataFrame({name: STORE[name][:30] for name in ("text", "size")}),
        lengths=[2] * 30,
    )
    with pytest.raises(ProbestatsError, match=r"stores\.pool"):
        analysis.probe(tokens, target="size")


def test_the_ridge_probe_is_a_scikit_learn_regressor():
    results = check_estimator(analysis.RidgeProbe(penalty=1e-3), on_skip=None)
    assert {one["status"] for one in results} <= {"passed", "skipped"}
