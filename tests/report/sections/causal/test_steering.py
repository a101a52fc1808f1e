import json

import numpy as np
import pandas as pd
import pytest
from claims import answers, cells, told
from matplotlib.figure import Figure
from steered import judged, steering_store

from probestats import analysis, report, stores, studies
from probestats.report.export.long_table import long_table, reading_notes
from probestats.report.figures.causal.plot_side_effects import SIDE_EFFECTS
from probestats.report.number import Number


def effects(*arguments, **options):
    return analysis.effects(judged(*arguments, **options), outcome="score")


@pytest.fixture(scope="module")
def special():
    return effects({"kind": 0.08}, controls=19)


def test_the_side_to_which_the_outcome_moves_is_named(special):
    assert "raises 'score' on" in told(special)
    assert "lowers 'score' on" in told(effects({"kind": 0.08}, strengths=[-1]))
    assert "is not shown to move 'score'" in told(effects({"kind": 0}))


def test_a_direction_is_called_causal_only_if_it_beats_its_controls(special):
    assert told(special).startswith("Yes: ")
    assert told(effects({"kind": 0.08}, controls=19, control_gain=0.08)).startswith("Unclear: ")
    assert told(effects({"kind": 0.08})).startswith("Unclear: ")


@pytest.mark.filterwarnings("ignore:With these controls no adjusted")
@pytest.mark.parametrize(("controls", "control_gain"), [(9, 0), (19, 0.08)])
@pytest.mark.parametrize("strength", [-1, 1])
def test_an_unclear_answer_counts_the_controls_that_were_beaten(controls, control_gain, strength):
    table = judged(
        {"kind": 0.08}, strengths=[strength], controls=controls, control_gain=control_gain
    )
    means = strength * table.query("strength != 0").groupby("direction")["score"].mean()
    count = (means < means["kind"]).sum()
    (answer,) = answers(analysis.effects(table, outcome="score"))
    assert answer.sentence.endswith(f"It beats {count} of {controls} controls.")


def test_a_side_on_which_the_controls_are_not_beaten_is_named():
    table = judged({"kind": 0.08}, controls=19)
    table.loc[table.eval("direction == 'kind' and strength < 0"), "score"] += 0.09
    (answer,) = answers(analysis.effects(table, outcome="score"))
    assert answer.verdict.word == "Partly"
    assert answer.sentence.endswith("At strength -1 it is not shown to beat them.")


def test_a_strength_that_moves_the_wrong_way_is_named_though_it_has_no_controls():
    table = judged({"kind": 0.08}, controls=19).query("control_for == '' or strength > 0").copy()
    table.loc[table.eval("direction == 'kind' and strength < 0"), "score"] += 0.2
    (answer,) = answers(analysis.effects(table, outcome="score"))
    assert answer.verdict.word == "Partly"
    assert answer.sentence.endswith("At strength -1 it moves the wrong way.")


@pytest.mark.parametrize("per_side", [4, 16])
@pytest.mark.parametrize(("control_gain", "word"), [(0, "Yes"), (0.08, "Unclear")])
def test_controls_at_a_few_of_the_strengths_decide(per_side, control_gain, word):
    strengths = np.setdiff1d(np.arange(-per_side, per_side + 1), [0]) / 4
    table = judged({"kind": 0.08}, strengths=strengths, controls=19, control_gain=control_gain)
    table = table.query("control_for == '' or strength == 1").drop(columns="kl")
    (answer,) = answers(analysis.effects(table, outcome="score"))
    assert answer.verdict.word == word
    assert "at strength 1," in answer.sentence
    assert "no random controls" not in answer.sentence


def test_the_printed_table_has_the_strength_that_the_answer_quotes():
    table = judged({"kind": 0.08}, strengths=(-2, -1, -0.5, 0.5, 1, 2), controls=19)
    result = analysis.effects(table.query("control_for == '' or strength == -1"), outcome="score")
    said, shown, *_ = str(result).split("\n\n")
    assert "at strength -1," in said
    assert "-1" in shown.splitlines()[0].split()


def test_a_shift_that_wrecks_the_predictions_is_not_called_causal():
    table = judged({"kind": 0.08}, controls=19)
    table.loc[table.eval("direction == 'kind' and strength != 0"), "kl"] += 25
    text = told(analysis.effects(table, outcome="score"))
    assert text.startswith("Unclear: ")
    assert "may only have broken the model" in text


def test_the_effect_stands_beside_its_side_effects(special):
    kl = Number.of(special.sel(metric="kl", strength=1))
    (answer,) = answers(special)
    at = cells(answer, "strength").index("1")
    assert cells(answer, SIDE_EFFECTS["kl"])[at].startswith(str(kl))


def test_only_the_better_direction_is_said_to_be_better():
    (answer,) = answers(effects({"weak": 0.02, "kind": 0.08}, strengths=[1]))
    assert cells(answer, "direction") == ["weak", "kind"]
    assert ["weak" in beaten for beaten in cells(answer, "beats")] == [False, True]
    assert "along 'kind'" in answer.sentence


def pairs_printed(result):
    return {name for name in long_table(result)["metric"] if name.startswith("shift_minus")}


def test_many_directions_print_only_the_comparisons_with_the_leader():
    result = effects({f"d{k}": k / 50 for k in range(7)}, strengths=[1])
    assert pairs_printed(result) == {"shift_minus_d6"}
    assert any("Only the comparisons with 'd6'" in note for note in reading_notes(result))
    assert analysis.summary(result)["metric"].str.startswith("shift_minus").sum() == 7 * 7 * 2
    assert len(answers(result)[0].rows) == 7


def test_so_do_many_directions_on_true_and_false_answers():
    table = judged({f"d{k}": k / 50 for k in range(4)}, strengths=[1])
    label = table["group"] % 2
    p = (table["score"] - 0.5) * (1 - 2 * label) / 2 + 0.3 + 0.4 * label
    result = analysis.effects(table.assign(label=label, p_true=p, p_false=1 - p))
    assert pairs_printed(result) == {"shift_minus_d3"}


def test_the_dose_response_draws_the_shifts_and_the_controls(special):
    ax = report.plot_dose_response(special, ax=Figure().add_subplot())
    assert np.array_equal(ax.lines[0].get_ydata(), special["estimate"].sel(metric="shift")[0])
    assert np.ma.count(ax.collections[0].get_offsets()[:, 1]) == 2 * 19


def test_side_effects_are_drawn_against_the_shifts(special):
    ax = report.plot_side_effects(special, ax=Figure().add_subplot())
    expected = special["estimate"].sel(metric=["kl", "shift"], direction="kind")
    assert np.array_equal(ax.lines[0].get_data(), expected)


def test_analyze_reports_each_outcome_of_a_steering_store(tmp_path):
    table = judged({"<b>kind": 0.08}).eval("high = score > 0.5")
    table = table.drop(columns=["reply_logprob", "reply_tokens"])
    done = studies.analyze(steering_store(table), tmp_path / "out", progress=False)
    assert list(done.results) == ["effects score", "effects high"]
    page = done.report.read_text(encoding="utf-8")
    assert "raises &#39;high&#39;" in page
    assert "<b>kind" not in page
    saved = stores.open_store(tmp_path / "out" / "results" / "effects_score.zarr")
    assert told(saved) == told(done.results["effects score"])


def test_the_answer_says_where_the_model_was_steered_and_who_judged():
    store = steering_store(judged({"mass_mean": 0.08})).assign_attrs(
        layers="9-15", judge="j: P(OK)"
    )
    text = told(analysis.effects(store))
    assert "Steering in layers 9-15 along the probe's direction" in text
    assert "the judge's P(OK) on data: from 0." in text
    assert "The judge is j: P(OK)." in text


def test_analyze_refuses_options_that_steering_has_no_use_for(tmp_path):
    with pytest.raises(stores.ProbestatsError, match="no use for 'layers'"):
        studies.analyze(steering_store(judged({"kind": 0})), tmp_path, layers=3)


def test_the_command_names_a_files_columns(cli, tmp_path):
    table = judged({"kind": 0.08})[["text", "direction", "strength", "score"]]
    table.set_axis(list("abcd"), axis=1).to_csv(tmp_path / "o.csv", index=False)
    flags = "--text a --direction b --strength c --outcome d --outcome-range 0,1 --format json"
    status, output, errors = cli("effects", tmp_path / "o.csv", *flags.split())
    shifts = pd.DataFrame(json.loads(output)).query("metric == 'shift'")["estimate"]
    assert status == 0
    assert shifts.tolist() == pytest.approx([-0.08, 0, 0.08], abs=0.015)
    assert "Slope of 'kind'" in errors
