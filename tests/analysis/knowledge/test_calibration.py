import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from analysis_cases import assert_close, forecasts, interval, value
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from probestats import analysis, stores
from probestats.stores import ProbestatsError, ProbestatsWarning


@pytest.fixture(scope="module")
def overconfident():
    """Probabilities, outcomes and their calibration."""
    table = forecasts(temperature=2)
    return table["p_true"].to_numpy(), table["correct"].to_numpy(), analysis.calibration(table)


def test_estimates_equal_those_of_other_libraries(overconfident):
    p, y, result = overconfident
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    recalibrated = optimize.isotonic_regression(y[np.argsort(p)]).x
    best_brier = brier_score_loss(y[np.argsort(p)], recalibrated)
    expected = {
        "accuracy": y.mean(),
        "ece": np.abs(observed - predicted).mean(),
        "rms": np.sqrt(((observed - predicted) ** 2).mean()),
        "brier": brier_score_loss(y, p),
        "miscalibration": brier_score_loss(y, p) - best_brier,
        "discrimination": y.var() - best_brier,
        "uncertainty": y.var(),
        "log_loss": log_loss(y, p),
        "auroc": roc_auc_score(y, p),
        "share_above": (p > 0.5).mean(),
        "accuracy_above": y[p > 0.5].mean(),
    }
    assert {name: value(result, name).item() for name in expected} == pytest.approx(expected)


def test_the_reliability_curve_equals_scikit_learns(overconfident):
    p, y, result = overconfident
    observed, _ = calibration_curve(y, p, n_bins=10, strategy="quantile")
    assert_close(result["observed"], observed)


def test_risk_and_coverage_are_those_of_the_rows_above_each_cutoff(overconfident):
    p, y, result = overconfident
    answered = [p >= cutoff for cutoff in result["cutoff"].values]
    assert len(answered) > 1
    assert result["coverage"].values == pytest.approx([rows.mean() for rows in answered])
    assert result["risk"].values == pytest.approx([1 - y[rows].mean() for rows in answered])


@pytest.fixture(scope="module")
def very_overconfident():
    return forecasts(3000, temperature=2.5)


@pytest.fixture(scope="module")
def scaled(very_overconfident):
    return analysis.calibration(very_overconfident, temperature_scaling=True)


def test_overconfidence_is_found_and_scaling_removes_it(very_overconfident, scaled):
    unscaled = analysis.calibration(very_overconfident, temperature_scaling=False)
    assert value(unscaled, "ece", "pvalue") < 0.001
    assert value(scaled, "ece", "pvalue") > 0.05
    assert value(unscaled, "ece", "ci_low") > value(scaled, "ece", "ci_high")


def test_the_temperature_is_the_inverse_of_statsmodels_slope(very_overconfident, scaled):
    logits = special.logit(very_overconfident["p_true"].clip(1e-6, 1 - 1e-6))
    slope = sm.Logit(very_overconfident["correct"], logits).fit(disp=0).params.iloc[0]
    assert value(scaled, "temperature") == pytest.approx(1 / slope, rel=1e-3)


def test_a_temperature_from_one_task_mends_another_with_the_same_fault(scaled):
    other = forecasts(2000, temperature=2.5)
    carried = analysis.calibration(other, temperature=value(scaled, "temperature"))
    assert value(carried, "ece", "pvalue") > 0.05
    assert value(carried, "ece", "ci_high") < value(analysis.calibration(other), "ece", "ci_low")
    assert "at a temperature of 2." in str(carried)


@pytest.mark.parametrize("temperature", [2, 0.001])
def test_a_given_temperature_divides_the_logits_of_all_options(temperature):
    p, right = choices()
    by_hand = wide_table(special.softmax(np.log(p) / temperature, axis=1), right)
    with warnings.catch_warnings(action="ignore", category=ProbestatsWarning):
        expected = analysis.calibration(by_hand, **WIDE_OPTIONS)
        given = analysis.calibration(wide_table(p, right), temperature=temperature, **WIDE_OPTIONS)
    for metric in ("accuracy", "brier", "ece"):
        assert interval(given, metric) == pytest.approx(interval(expected, metric), abs=0.005)


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"temperature": np.nan}, {"temperature": 2, "temperature_scaling": True}],
)
def test_an_impossible_temperature_is_refused(options):
    with pytest.raises(ProbestatsError, match="temperature must be a number above 0"):
        analysis.calibration(forecasts(100), **options)


def test_the_threshold_and_the_cutoffs_are_of_rescaled_probabilities(very_overconfident, scaled):
    temperature = value(scaled, "temperature")
    p = special.expit(special.logit(very_overconfident["p_true"]) / temperature)
    for options in ({"temperature_scaling": True}, {"temperature": temperature}):
        result = analysis.calibration(very_overconfident, threshold=0.9, **options)
        assert value(result, "share_above") == pytest.approx((p > 0.9).mean())
        assert result["cutoff"][0] == pytest.approx(
            p.quantile(1 - result["coverage"][0].item()), 0.01
        )


def test_rows_without_a_value_in_the_named_groups_are_warned_of():
    table = forecasts(60).assign(topic=[*"abcdef"] * 2 + [None] * 48)
    with pytest.warns(ProbestatsWarning, match="48 statements have no value in 'topic'"):
        analysis.calibration(table, groups="topic")


def test_scaling_by_fold_does_not_break_ties():
    result = analysis.calibration(forecasts(500).assign(p_true=0.9), temperature_scaling=True)
    assert result.sizes["bin"] == 1
    assert value(result, "auroc") == 0.5
    assert value(result, "discrimination") == pytest.approx(0)


def test_repeats_of_a_question_add_no_certainty():
    table = forecasts(150).assign(question=[f"q{i}" for i in range(150)])
    once, five_times = (analysis.calibration(pd.concat([table] * n)) for n in (1, 5))
    assert five_times["n_groups"] == 150
    for metric in ("accuracy", "ece", "brier", "auroc"):
        assert interval(five_times, metric) == pytest.approx(interval(once, metric), abs=0.004)


def tied_forecasts(levels):
    table = forecasts(120)
    return table.assign(p_true=(np.floor(table["p_true"] * levels) + 0.5) / levels)


@pytest.fixture(scope="module")
def by_levels():
    """The calibration of probabilities that take 1, 2 or 4 values."""
    return {n: analysis.calibration(tied_forecasts(n), n_resamples=200) for n in (1, 2, 4)}


@settings(max_examples=8)
@given(order=st.permutations(range(120)), levels=st.sampled_from([1, 2, 4]))
def test_the_order_of_tied_rows_changes_nothing(by_levels, order, levels):
    shuffled = analysis.calibration(tied_forecasts(levels).iloc[order], n_resamples=200)
    xr.testing.assert_allclose(shuffled, by_levels[levels])


@pytest.mark.parametrize("levels", [1, 2, 4])
def test_tied_probabilities_share_one_bin(levels, by_levels):
    table, result = tied_forecasts(levels), by_levels[levels]
    gaps = (table["correct"] - table["p_true"]).groupby(table["p_true"]).sum().abs()
    assert result.sizes["bin"] == levels
    assert value(result, "ece") == pytest.approx(gaps.sum() / 120)


def choices(n=600):
    """Return the probabilities of four options, at a temperature of 2, and the right option."""
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 1, (n, 4))
    right = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return special.softmax(logits * 2.0, axis=1), right


def wide_table(p, right):
    return pd.DataFrame(p, columns=list("wxyz")).assign(answer=np.array(list("ABCD"))[right])


def long_table(p, right):
    question = np.repeat(range(len(p)), 4)
    return pd.DataFrame({"q": question, "p_true": p.ravel(), "correct": np.eye(4)[right].ravel()})


WIDE_OPTIONS = {"probability": list("wxyz"), "outcome": "answer"}


@pytest.fixture(scope="module")
def of_top_options():
    p, right = choices()
    return analysis.calibration(pd.DataFrame({"p_true": p.max(1), "correct": p.argmax(1) == right}))


@pytest.mark.parametrize(
    ("layout", "options"),
    [(wide_table, WIDE_OPTIONS), (long_table, {"options": "q"})],
    ids=["wide", "long"],
)
def test_options_are_scored_by_the_top_one_and_all_are_binned(layout, options, of_top_options):
    result = analysis.calibration(layout(*choices()), **options)
    assert_close(result["estimate"], of_top_options["estimate"])
    assert result["n_groups"] == 600
    assert result["bin_rows"].sum() == 2400


def test_a_questions_options_are_scaled_together():
    result = analysis.calibration(long_table(*choices()), options="q", temperature_scaling=True)
    # Three standard errors of a conditional logit's slope.
    assert value(result, "temperature") == pytest.approx(2, abs=0.4)


def test_options_that_do_not_add_up_to_1_are_refused():
    table = long_table(*choices())
    with pytest.raises(ProbestatsError, match="do not add up to 1"):
        analysis.calibration(table.assign(q=table["q"] // 2), options="q")


def test_tied_options_do_not_depend_on_the_order_of_rows():
    shares = np.random.default_rng(0).multinomial(6, [0.25] * 4, 200) / 6
    table = wide_table(shares, choices(200)[1])
    backwards, forwards = (
        analysis.calibration(rows, **WIDE_OPTIONS, n_resamples=200) for rows in (table[::-1], table)
    )
    xr.testing.assert_allclose(backwards, forwards)


def test_splits_are_compared_by_question():
    easy = forecasts(300).assign(question=range(300), kind="easy")
    hard = easy.assign(kind="hard", correct=easy["correct"] * (easy.index % 10 > 0))
    result = analysis.calibration(pd.concat([easy, hard]), by="kind")
    change = result.sel(split="hard", metric="accuracy_change")
    assert change["estimate"] == pytest.approx(hard["correct"].mean() - easy["correct"].mean())
    assert change["pvalue_adjusted"] < 0.01
    # Unpaired, the two accuracies could not be told apart.
    accuracy = result.sel(metric="accuracy")
    assert accuracy["ci_high"].sel(split="hard") > accuracy["ci_low"].sel(split="easy")


@pytest.fixture(scope="module")
def all_right():
    with pytest.warns(ProbestatsWarning, match="every outcome is right"):
        return analysis.calibration(pd.DataFrame({"p_true": [0.98] * 50, "correct": 1}))


def test_answers_that_are_all_right_have_no_auroc(all_right):
    assert np.isnan(value(all_right, "auroc"))


def test_answers_that_are_all_right_give_no_false_certainty(all_right):
    assert value(all_right, "ece") == pytest.approx(0.02)
    # 50 of 50 happens 36% of the time to a calibrated 0.98.
    assert value(all_right, "ece", "pvalue") > 0.05
    assert value(all_right, "accuracy", "ci_low") < 0.94


def test_a_certain_error_is_warned_of_and_leaves_the_log_loss_finite():
    table = forecasts(60)
    table.loc[0] = (1.0, 0)
    with pytest.warns(ProbestatsWarning, match=r"\b1 predictions are certain and wrong"):
        result = analysis.calibration(table)
    assert np.isfinite(value(result, "log_loss", "ci_high"))


@pytest.fixture
def awkward_splits(tmp_path):
    """A file whose splits are named like HTML and like a spreadsheet's formula."""
    forecasts(200).assign(kind=["<b>a", "=b"] * 100).to_csv(tmp_path / "p.csv", index=False)
    return tmp_path / "p.csv"


def test_the_command_prints_csv_without_formulas_and_saves_the_result(
    awkward_splits, tmp_path, cli
):
    saved = tmp_path / "r.zarr"
    status, out, _ = cli(
        "calibration", awkward_splits, "--by", "kind", "--format", "csv", "-o", saved
    )
    assert status == 0
    assert "ece,'=b," in out
    expected = analysis.calibration(awkward_splits, by="kind")
    xr.testing.assert_allclose(stores.open_store(saved), expected)


def test_the_command_writes_a_report_with_names_escaped(awkward_splits, tmp_path, cli):
    page = tmp_path / "r.html"
    assert cli("calibration", awkward_splits, "--by", "kind", "--report", page)[0] == 0
    assert "for &#39;&lt;b&gt;a&#39;." in page.read_text(encoding="utf-8")
