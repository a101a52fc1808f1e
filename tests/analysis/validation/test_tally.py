"""What the audit measures of an interval or a test, and the verdict that follows."""

import numpy as np
import pandas as pd
import pytest

from probestats.analysis.kernels.inference.estimate import Estimate
from probestats.analysis.validation.tally import COVERAGE, Tally
from probestats.analysis.validation.verdicts import judge


def judged(*tallies, warned=0.0):
    """One cell of the same check for each tally."""
    rows = [{"check": "c", "warned": warned, **row} for tally in tallies for row in tally.rows()]
    return judge(pd.DataFrame(rows))


def normal_intervals(margin, seed=0, trials=400, floor=0.0):
    """Intervals around estimates of 0 whose standard error is 1."""
    tally = Tally()
    for value in np.random.default_rng(seed).standard_normal(trials):
        tally.interval("q", Estimate(value, value - margin, value + margin), 0, floor=floor)
    return tally


def pvalues(values):
    tally = Tally()
    for pvalue in values:
        tally.null("q", pvalue)
    return tally


def exactly(rate, trials=400):
    """A test that fires on exactly this share of its nulls."""
    return pvalues(np.arange(trials) >= rate * trials)


def test_an_exact_interval_passes_at_the_oracles_width():
    cell = judged(normal_intervals(1.96, trials=4000)).iloc[0]
    # Three standard errors at 4,000 trials.
    assert cell["rate"] == pytest.approx(0.95, abs=0.01)
    assert cell["width_ratio"] == pytest.approx(1, abs=0.05)
    assert cell["passed"]


@pytest.mark.parametrize(
    ("margin", "verdict"),
    [(0.8 * 1.96, "covers too seldom"), (2.3 * 1.96, "too wide"), (np.inf, "too wide")],
)
def test_an_interval_of_the_wrong_width_fails(margin, verdict):
    assert judged(normal_intervals(margin))["verdict"].item().startswith(verdict)


def test_a_width_that_no_valid_interval_can_avoid_is_not_too_wide():
    assert judged(normal_intervals(5, floor=6))["passed"].item()


def test_one_bound_that_is_not_a_number_fails_the_cell():
    tally = normal_intervals(1.96)
    tally.interval("q", Estimate(0, np.nan, 1), 0)
    assert judged(tally)["verdict"].item() == "not a number"


def test_one_pvalue_that_is_not_a_number_fails_the_cell():
    assert judged(pvalues([*[0.5] * 99, np.nan]))["verdict"].item() == "not a number"


def test_a_test_that_never_met_its_null_has_no_result():
    tally = Tally()
    tally.alternative("test", 0.01)
    tally.add("interval", COVERAGE)
    assert judged(tally)["verdict"].tolist() == ["no result"] * 2


@pytest.mark.parametrize(("rate", "passed"), [(0.08, True), (0.1, False)])
def test_one_cell_has_an_allowance_for_its_few_trials(rate, passed):
    assert judged(exactly(rate))["passed"].item() == passed


def test_a_method_that_errs_in_8_percent_of_all_worlds_is_caught():
    assert set(judged(*[exactly(0.08)] * 4)["verdict"]) == {"fires too often, pooled"}


def test_one_unlucky_cell_of_a_sound_method_passes():
    assert judged(exactly(0.08), *[exactly(0.05)] * 3)["passed"].all()


def test_cells_in_which_the_product_warns_are_not_pooled():
    assert judged(*[exactly(0.08)] * 4, warned=1.0)["pooled_rate"].isna().all()
