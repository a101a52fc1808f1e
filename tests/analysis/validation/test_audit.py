"""A quick seeded slice of the audit, and proof that it can fail."""

from dataclasses import replace

import pytest

from probestats import analysis
from probestats.analysis.kernels.inference.scores import Score
from probestats.analysis.validation.checks.catalogue import CHECKS
from probestats.analysis.validation.worlds import WORLDS
from probestats.stores import ProbestatsError, ProbestatsWarning

SLICE = [
    ("mass_mean", "heavy-clustered", 100),
    ("transfer", "heavy-clustered", 100),
    ("layers", "tiny", 60),
    ("many_layers", "tiny", 100),
    ("pca", "heavy-clustered", 100),
    ("cosine", "heavy-clustered", 100),
    ("cosine", "confounded", 100),
    ("alignment", "twins", 100),
    ("decompose", "tiny", 100),
    ("erase", "tiny", 60),
    ("logistic", "tiny", 60),
    ("lda", "tiny", 60),
    ("ttpd", "tiny", 30),
    ("ccs", "noise", 40),
    ("effects", "heavy-clustered", 40),
    ("outcomes", "dozen-fours", 40),
    ("patching", "heavy-clustered", 100),
    ("calibration", "heavy-clustered", 40),
    ("predictors", "heavy-clustered", 60),
    ("p_ik", "tiny", 15),
    ("cones", "dozen-pairs", 50),
    ("compare", "tiny", 100),
    ("failing_groups", "separable", 200),
    ("failing_groups", "twenty-nested", 200),
    ("rare_effects", "dozen-pairs", 40),
    ("power", "heavy-clustered", 40),
    ("transfer_logistic", "dozen-pairs", 30),
    ("transfer_lda", "dozen-pairs", 50),
    ("transfer_ttpd", "dozen-pairs", 20),
    ("transfer_ccs", "dozen-pairs", 20),
    ("monitor", "heavy-clustered", 100),
    ("monitor_tied", "heavy-clustered", 100),
    ("tokens", "tiny", 40),
    ("tokens_logistic", "tiny", 40),
    ("heads", "tiny", 30),
    ("similarity", "dozen-pairs", 100),
    ("ridge", "heavy-clustered", 40),
    ("ridge_layers", "dozen-fours", 20),
    ("ridge_split", "dozen-fours", 30),
    ("ridge_transfer", "tiny", 20),
    ("classes_mass_mean", "tiny", 40),
    ("classes_lda", "tiny", 20),
    ("classes_logistic", "tiny", 20),
    ("classes_layers", "skewed-rows", 20),
    ("classes_split", "skewed-rows", 20),
    ("classes_transfer", "tiny", 20),
]


@pytest.mark.parametrize(("check", "world", "trials"), SLICE)
def test_intervals_cover_and_tests_keep_their_level(check, world, trials):
    table = analysis.audit(checks=[check], worlds=[world], trials=trials, workers=1)
    assert table["rate"].notna().any()
    assert table["passed"].all(), table.to_string()


def test_the_slice_leaves_no_check_out():
    assert {check for check, _, _ in SLICE} == set(CHECKS)


@pytest.mark.parametrize(
    ("check", "world"),
    [
        ("mass_mean", "heavy-clustered"),
        ("pca", "heavy-clustered"),
        ("alignment", "twins"),
        ("predictors", "heavy-clustered"),
        ("monitor", "nested"),
    ],
)
def test_the_slice_fails_when_groups_are_ignored(check, world):
    table = analysis.audit(checks=[check], worlds=[world], trials=100, groups=None, workers=1)
    assert not table["passed"].all()


def test_the_default_method_is_audited_in_every_world():
    assert set(CHECKS["mass_mean"].worlds) == set(WORLDS)


def test_an_interval_of_0_to_1_and_a_test_that_returns_nan_each_fail(monkeypatch):
    """Neither method calls the other, and they are judged in different cells."""
    monkeypatch.setattr(Score, "interval", lambda self, level: (0.0, 1.0))
    monkeypatch.setattr(Score, "pvalue", lambda self, either_side=False: float("nan"))
    table = analysis.audit(checks=["mass_mean"], worlds=["pairs"], trials=200, workers=1)
    verdicts = table.set_index("quantity")["verdict"]
    assert set(verdicts[["accuracy", "auroc", "auroc at chance"]]) == {"too wide"}
    assert verdicts["score test against chance"] == "not a number"


@pytest.mark.usefixtures("without_transfers_nulls")
def test_an_interval_that_is_a_fifth_too_narrow_fails(monkeypatch):
    def narrow(self, level):
        """For a fixed probe in a large sample, 1.96 standard errors are exact."""
        return self.value - 0.8 * 1.96 * self.error, self.value + 0.8 * 1.96 * self.error

    monkeypatch.setattr(Score, "interval", narrow)
    table = analysis.audit(checks=["transfer"], worlds=["tiny"], trials=400, workers=1)
    verdicts = table.set_index("quantity")["verdict"]
    assert verdicts["auroc as fitted, new"].startswith("covers too seldom")


def test_a_check_that_records_nothing_fails(monkeypatch):
    monkeypatch.setitem(CHECKS, "pca", replace(CHECKS["pca"], run=lambda batch: None))
    table = analysis.audit(checks=["pca"], worlds=["tiny"], workers=1)
    assert table["verdict"].tolist() == ["no result"]


def test_a_check_that_cannot_run_is_named():
    with pytest.warns(ProbestatsWarning, match="'power' cannot run in these worlds"):
        analysis.audit(checks=["pca", "power"], worlds=["tiny"], trials=2, workers=1)


def test_a_stores_options_need_a_store():
    with pytest.raises(ProbestatsError, match="need a store"):
        analysis.audit(sizes=[12, 40])
