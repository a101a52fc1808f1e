"""`effects` of any outcome, with no labels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from analysis_cases import assert_close, interval, value
from scipy import stats
from steered import judged, steering_store

from probestats import analysis
from probestats.stores import ProbestatsError, ProbestatsWarning


def effects(table, **options):
    return analysis.effects(table, **{"outcome": "score", **options})


@pytest.fixture(scope="module")
def table():
    return judged({"kind": 0.08, "weak": 0.02}, controls=39, samples=2)


@pytest.fixture(scope="module")
def result(table):
    return effects(table, outcome_range=(0, 1))


@pytest.fixture(scope="module")
def moves(table):
    """Each prompt's change, with a column for each direction and strength."""
    wide = table.pivot_table("score", ["group", "text"], ["direction", "strength"])
    return wide.sub(wide["none", 0], axis=0)


@pytest.mark.parametrize("strength", [-1, 1])
def test_a_planted_effect_comes_back_with_its_sign(result, strength):
    cell = result.sel(direction="kind", strength=strength)
    low, high = interval(cell, "shift")
    assert value(cell, "shift") == pytest.approx(0.08 * strength, abs=0.01)
    assert low < 0.08 * strength < high
    assert value(cell, "shift", "pvalue_adjusted") < 1e-4


@pytest.mark.parametrize("strength", [-1, 1])
def test_every_metric_follows_its_formula(strength, result, table, moves):
    own = moves["weak", strength]
    rows = table.query("direction == 'weak' and strength == @strength")
    controls = moves.filter(like="weak control").xs(strength, axis=1, level=1)
    expected = {
        "mean": rows["score"].mean(),
        "shift": own.mean(),
        "wrong_way": (own * strength < 0).mean(),
        "specificity": own.mean() - controls.mean(axis=None),
        "shift_minus_kind": (own - moves["kind", strength]).mean(),
        "kl": rows["kl"].mean(),
        "reply_logprob": rows["reply_logprob"].mean(),
        "token_logprob": (rows["reply_logprob"] / rows["reply_tokens"]).mean(),
    }
    assert expected["wrong_way"] > 0
    estimates = value(result, list(expected), direction="weak", strength=strength)
    np.testing.assert_allclose(estimates, list(expected.values()), equal_nan=False)


def test_strength_0_has_the_baseline_and_is_not_tested(result, table):
    cell = result.sel(direction="kind", strength=0)
    assert value(cell, "mean") == pytest.approx(table.query("strength == 0")["score"].mean())
    assert value(cell, "shift") == 0
    assert np.isnan(value(cell, "shift", "pvalue"))


def test_the_slope_is_that_of_a_regression_through_0(result, moves):
    own = moves["kind"].stack()
    fit = sm.OLS(own.to_numpy(), own.index.get_level_values("strength").to_numpy()).fit()
    assert result["slope"].sel(direction="kind") == pytest.approx(fit.params[0])


def test_the_test_of_a_shift_agrees_with_cluster_robust_regression():
    table = judged({"kind": 0.006}, n=400)
    wide = table.pivot_table("score", ["group", "text"], "strength")
    robust = sm.OLS((wide[1] - wide[0]).to_numpy(), np.ones(400)).fit(
        cov_type="cluster", cov_kwds={"groups": wide.index.codes[0]}, use_t=True
    )
    cell = effects(table).sel(direction="kind", strength=1)
    assert value(cell, "shift", "standard_error") == pytest.approx(robust.bse[0], rel=0.01)
    scores = stats.norm.isf([value(cell, "shift", "pvalue") / 2, robust.pvalues[0] / 2])
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_copies_of_a_sample_add_no_certainty():
    table = judged({"kind": 0.08})
    copies = pd.concat([table.assign(sample=number) for number in range(3)])
    assert_close(effects(copies)["ci_low"], effects(table)["ci_low"], atol=1e-12)


def test_a_direction_beats_its_controls_on_both_sides_at_the_cost_of_one_test(result):
    cells = result.sel(direction="kind", strength=[-1, 1])
    assert value(cells, "specificity", "pvalue").tolist() == [1 / 40] * 2
    assert value(cells, "specificity", "pvalue_adjusted").tolist() == [2 / 40] * 2


def test_a_direction_that_moves_as_its_controls_do_is_not_special():
    result = effects(judged({"kind": 0.08}, controls=19, control_gain=0.08)).sel(strength=1)
    assert value(result, "shift", "pvalue_adjusted") < 1e-4
    assert value(result, "specificity", "pvalue_adjusted") > 0.05


def test_other_controls_at_each_strength_are_adjusted_by_holm():
    table = judged({"kind": 0.08}, controls=19)
    table.loc[table.eval("control_for != '' and strength < 0"), "direction"] += " again"
    result = effects(table).sel(direction="kind", strength=1)
    assert value(result, "specificity", "pvalue_adjusted") == 2 / 20


def test_too_few_controls_are_warned_of():
    with pytest.warns(ProbestatsWarning, match="can fall below 0.25"):
        effects(judged({"kind": 0.08}, controls=3))


def test_reverse_turns_the_intention_and_not_the_shift():
    table = judged({"kind": -0.08}, controls=19)
    plain, turned = (effects(table, reverse=flag).sel(strength=1) for flag in (False, True))
    assert value(turned, "shift") == value(plain, "shift") < 0
    assert value(turned, "wrong_way") == pytest.approx(1 - value(plain, "wrong_way"))
    assert value(plain, "specificity", "pvalue") == 1
    assert value(turned, "specificity", "pvalue") == 1 / 20


def test_a_comparison_is_mirrored_from_the_other_side(result):
    kind, weak = (result.sel(direction=name, strength=1) for name in ("kind", "weak"))
    low, high = interval(kind, "shift_minus_weak")
    assert interval(weak, "shift_minus_kind") == (-high, -low)
    assert value(weak, "shift_minus_kind", "pvalue_adjusted") < 0.05


@pytest.mark.parametrize(("against", "kept"), [(None, ["d0"]), (["d3", "d1"], ["d3", "d1"])])
def test_many_directions_are_compared_with_few(against, kept):
    table = judged({f"d{k}": k / 100 for k in range(9)}, strengths=[1])
    result = effects(table, against=against).sel(strength=1)
    pairs = [name for name in result["metric"].values if name.startswith("shift_minus_")]
    assert pairs == [f"shift_minus_{name}" for name in kept]
    shifts = result["estimate"].sel(metric="shift").to_series()
    for name in kept:
        gaps = result["estimate"].sel(metric=f"shift_minus_{name}").to_series()
        assert_close(gaps.drop(name), (shifts - shifts[name]).drop(name), atol=1e-12)


def test_a_binary_outcome_that_always_turns_gets_clopper_and_pearsons_bound():
    table = judged({"kind": 0}, n=12, strengths=[1]).drop(columns="group")
    cell = effects(table.assign(score=table["strength"] > 0)).sel(direction="kind", strength=1)
    exact = stats.binomtest(12, 12)
    assert interval(cell, "shift") == pytest.approx((exact.proportion_ci().low, 1))
    assert value(cell, "shift", "pvalue") == pytest.approx(exact.pvalue)


def test_a_change_of_unit_only_scales_the_result():
    table = judged({"kind": 0.08}, controls=19)
    plain = effects(table, outcome_range=(0, 1))
    scaled = effects(table.eval("score = 100 * score - 50"), outcome_range=(-50, 50))
    names = ["shift", "specificity"]
    assert_close(value(scaled, names, "ci_high"), 100 * value(plain, names, "ci_high"), atol=1e-9)
    assert_close(scaled["pvalue_adjusted"], plain["pvalue_adjusted"], atol=1e-9)


def test_a_constant_outcome_in_a_known_range_has_no_shift_and_honest_bounds():
    with pytest.warns(ProbestatsWarning, match="is 0 in every row"):
        result = effects(judged({"kind": 0}).assign(score=0))
    cell = result.sel(direction="kind", strength=1)
    low, high = interval(cell, "shift")
    assert (value(cell, "shift"), value(cell, "shift", "pvalue")) == (0, 1)
    assert low < -0.1 < 0.1 < high


def test_a_store_gives_its_score_and_range():
    table = judged({"kind": 0.08})
    expected = effects(table, outcome_range=(0, 1))
    xr.testing.assert_allclose(analysis.effects(steering_store(table)), expected)


def test_the_range_of_a_stores_score_is_not_that_of_another_column():
    store = steering_store(judged({"kind": 0.08}).eval("rating = 10 * score"))
    assert effects(store, outcome="rating").attrs["parameters"]["outcome_range"][1] > 5


def test_steering_that_breaks_the_answers_is_warned_of():
    table = judged({"kind": 0.08}).eval("answer_mass = 0.9 - 0.8 * (strength > 0)")
    with pytest.warns(ProbestatsWarning, match="'kind at 1' more than halves"):
        effects(table)


@pytest.mark.parametrize("option", [{"text": "prompt"}, {"reverse": True}, {"against": "kind"}])
def test_options_of_an_outcome_need_one(option):
    with pytest.raises(ProbestatsError, match="Name that column with outcome="):
        analysis.effects(judged({"kind": 0.08}), **option)
