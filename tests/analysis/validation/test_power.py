from functools import partial

import numpy as np
import pandas as pd
import pytest
from analysis_cases import value
from scipy import stats

from probestats import analysis
from probestats.analysis import World, simulate
from probestats.stores import ProbestatsWarning

N_ROWS = 400
world = partial(World, width=32, signal=0.6, cosine=0.25)


@pytest.fixture(scope="module")
def plan():
    pilot = analysis.cosine(simulate(world(400), n_layers=30), against="other")
    return analysis.power(pilot, width=0.12, power=0.8, effect=0.25)


def cosines_at(planned_sizes, trials):
    """Run the planned study, with one layer for each trial."""
    store = simulate(world(int(np.median(planned_sizes))), n_layers=trials, rng=1)
    return analysis.cosine(store, against="other").sel(metric="cosine")


def test_the_planned_sample_size_gives_the_width(plan):
    cosines = cosines_at(value(plan, "groups_for_width"), 30)
    widths = cosines["ci_high"] - cosines["ci_low"]
    assert np.median(widths) == pytest.approx(0.12, rel=0.15)


def test_the_planned_sample_size_gives_the_power(plan):
    cosines = cosines_at(value(plan, "groups_for_power"), 200)
    # 200 trials give a standard error of 0.03; the pilot's own noise adds as much.
    assert (cosines["pvalue"].values < 0.05).mean() == pytest.approx(0.8, abs=0.12)


@pytest.fixture(scope="module")
def predictors():
    """Two predictors that are almost equally good."""
    rng = np.random.default_rng(0)
    correct = rng.integers(2, size=N_ROWS)
    p_a, p_b = 1 / (1 + np.exp(0.5 - correct - rng.standard_normal((2, N_ROWS))))
    table = pd.DataFrame({"correct": correct, "p_a": p_a, "p_b": p_b})
    return analysis.compare_predictors(table, predictors=["p_a", "p_b"])


@pytest.mark.parametrize(("minus", "null"), [("nothing", 0.5), ("p_b", 0)])
def test_the_effect_is_by_default_the_distance_from_the_null_value(predictors, minus, null):
    cell = predictors.sel(predictor=["p_a"], minus=[minus])
    effect = abs(value(cell, "auroc").item() - null)
    assert analysis.power(cell)["estimate"] == analysis.power(cell, effect=effect)["estimate"]


@pytest.mark.parametrize("minus", ["nothing", "p_b"])
def test_groups_for_power_follow_the_normal_formula(predictors, minus):
    cell = predictors.sel(predictor=["p_a"], minus=[minus])
    deviation = value(cell, "auroc", "standard_error").item() * np.sqrt(N_ROWS)
    expected = (stats.norm.ppf([0.975, 0.8]).sum() * deviation / 0.005) ** 2
    planned = analysis.power(cell, effect=0.005)["estimate"].item()
    assert planned == pytest.approx(expected, rel=0.02)


def test_a_metric_without_a_null_asks_for_an_effect(predictors):
    own = predictors.sel(minus=["nothing"])
    with pytest.warns(ProbestatsWarning, match="brier itself has no null value"):
        planned = analysis.power(own, metric="brier")
    assert planned["estimate"].isnull().all()


def test_a_metric_without_a_null_is_planned_for_a_stated_effect(predictors):
    planned = analysis.power(predictors.sel(minus=["nothing"]), metric="brier", effect=0.01)
    assert (planned["estimate"] > N_ROWS).all()


def test_the_description_of_an_interval_does_not_change_the_plan(predictors):
    reworded = predictors.assign_coords(interval=("metric", ["some interval"] * 2))
    assert analysis.power(reworded).equals(analysis.power(predictors))


def test_a_small_pilot_of_an_inert_direction_does_not_ask_for_thousands_of_groups():
    def steer(n_groups):
        rng, label = np.random.default_rng(0), np.arange(2 * n_groups) % 2
        rows = pd.DataFrame({"label": label, "group": np.arange(len(label)) // 2})
        rows = rows.assign(text=[f"row{k}" for k in rows.index], p_true=0.2 + 0.6 * label)
        jitter = np.repeat(rng.normal(0, 0.003, n_groups), 2) + np.resize(
            [1e-3, 0, -1e-3, 0], len(rows)
        )
        after = rows.assign(strength=1, p_true=rows["p_true"] + jitter)
        table = pd.concat([rows.assign(strength=0), after]).assign(direction="inert")
        return analysis.effects(table.eval("p_false = 1 - p_true")).sel(goal=["both"])

    planned = int(analysis.power(steer(20), metric="shift", width=0.01)["estimate"].item())
    study = steer(planned).sel(metric="shift")
    assert planned < 1000
    assert (study["ci_high"] - study["ci_low"]).item() <= 0.01
