"""The findings' verdicts, and that their page shows the saved cells."""

import numpy as np
import pandas as pd
import pytest
from claim import Claim
from findings_page import DOCS, read_cells, with_tables
from knowledge_claims import by_sample

from probestats import analysis


def auroc(n, seed=0):
    """A score whose true AUROC is 0.76."""
    rng = np.random.default_rng(seed)
    correct = rng.integers(2, size=n)
    table = pd.DataFrame({"correct": correct, "score": rng.normal(correct)})
    scores = analysis.compare_predictors(table, predictors=["score"])
    return scores.sel(metric="auroc", predictor="score", minus="nothing")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.6, np.inf, "holds"),
        (0.9, np.inf, "fails"),
        (-np.inf, 0.6, "fails"),
        (0.76, 1, "undecided"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    row = Claim("name", "AUROC", auroc(400), low, high).row()
    assert row["verdict"] == verdict
    assert ("groups_needed" in row) == (verdict == "undecided")


def test_the_questions_that_are_said_to_be_needed_usually_decide():
    pilot = auroc(200)
    needed = Claim("name", "AUROC", pilot, pilot["estimate"].item() - 0.05).row()["groups_needed"]
    verdicts = [
        Claim("name", "AUROC", auroc(int(needed), seed), 0.7602 - 0.05).row()["verdict"]
        for seed in range(1, 41)
    ]
    # The plan is for 80%, and three standard errors of 40 trials are 0.19.
    assert 0.61 < verdicts.count("holds") / 40 < 0.99


def test_each_sample_gets_a_row():
    known = pd.DataFrame({"share_correct": [0.3, np.nan, 1], "n_samples": [10, 0, 2]})
    known = (
        known.assign(dataset="a", group=list("xyz"), p_ik=0.5).rename_axis("statement").to_xarray()
    )
    counts = by_sample(known).groupby("group")["correct"].agg(["sum", "size"])
    assert counts.to_numpy().tolist() == [[3, 10], [2, 2]]


def test_the_page_shows_the_saved_cells():
    page, cells = (DOCS / "findings.md").read_text(encoding="utf-8"), read_cells()
    assert with_tables(page, cells) == page
    assert with_tables(page, cells.assign(estimate=cells["estimate"] + 0.01)) != page
