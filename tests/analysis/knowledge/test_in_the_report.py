"""What the report makes of results whose answers were planted."""

import numpy as np
import pytest
from analysis_cases import fact_store, question_store
from claims import answers, cells

from probestats import analysis, report
from probestats.report.sections.build import build
from probestats.report.sections.context import Context


def page_of(results, folder):
    page = report.write(results, folder / "r.html").read_text(encoding="utf-8")
    return page.replace("&#39;", "'")


@pytest.fixture(scope="module")
def against_itself(p_ik_result):
    return analysis.self_knowledge(p_ik_result, p_ik_result)


@pytest.fixture(scope="module")
def results(p_ik_result, against_itself):
    derived = [analysis.context_effects(p_ik_result), analysis.compare_predictors(p_ik_result)]
    return [p_ik_result, *derived, against_itself]


def test_the_report_claims_what_was_shown(results, tmp_path):
    predictors, own, away, context, itself = answers(*results)
    verdicts = dict(zip(*(cells(predictors, n) for n in ("predictor", "verdict")), strict=True))
    assert verdicts["answer entropy"] == "undecided"
    assert own.sentence.startswith("P(IK) as a probe on frozen activations predicts which")
    assert "in both pairs" in away.sentence
    assert cells(away, "miscalibrated") == ["yes", "yes"]
    assert "'relevant' is higher than that with 'irrelevant'" in context.sentence
    assert cells(context, "verdict") == ["higher", "higher", "undecided"]
    assert "own successes is not shown to differ from" in itself.sentence
    assert page_of(results, tmp_path).count('class="question"') == 5


def test_a_selection_is_shown_without_sentences_that_need_the_rest(
    p_ik_result, against_itself, tmp_path
):
    page = page_of([p_ik_result.sel(test="easy"), against_itself.sel(model=["first"])], tmp_path)
    assert "own minus other" in page
    assert "own successes is" not in page


def test_the_alignment_with_p_ik_is_part_of_the_truth_store(tmp_path):
    datasets = np.repeat(["facts", "neg_facts"], 100)
    truth = fact_store().assign_coords(dataset=("statement", datasets))
    results = [analysis.alignment(truth), analysis.p_ik_alignment(question_store(), truth)]
    page = page_of(results, tmp_path)
    statements, p_ik = answers(*results)
    assert cells(statements, "and") == ["neg_facts"]
    assert all(name.startswith("P(IK)") for name in cells(p_ik, "and"))
    assert 'class="about"' not in page


@pytest.mark.parametrize(
    ("sampled", "n_panels"), [(["none", "relevant", "irrelevant"], 2), (["none"], 1)]
)
def test_contexts_that_were_not_sampled_get_no_empty_panel(sampled, n_panels, p_ik_result):
    shares = p_ik_result["share_correct"].where(p_ik_result["condition"].isin(sampled))
    result = analysis.context_effects(p_ik_result.assign_coords(share_correct=shares))
    (picture,) = build(Context([result]))[0].pictures
    assert len(picture.figure.axes) == n_panels
