import numpy as np
import pandas as pd
import pytest
from claims import answers, cells, told

from probestats import analysis, report

pytestmark = pytest.mark.filterwarnings("ignore::probestats.stores.ProbestatsWarning")


def outcomes(shift, control_shift, skill=0.3):
    rng, label = np.random.default_rng(0), np.arange(60) % 2
    conditions = [("d", 0, "", 0), ("d", 1, "", shift)]
    conditions += [(f"c{k}", 1, "d", control_shift + rng.normal(0, 0.03)) for k in range(39)]
    frames = []
    for direction, strength, control_for, move in conditions:
        p = 0.5 + (2 * label - 1) * (skill - move) + rng.normal(0, 0.02, 60)
        columns = {"direction": direction, "strength": strength, "control_for": control_for}
        frames.append(
            pd.DataFrame({"text": np.arange(60).astype(str), "label": label, "p_true": p}).assign(
                p_false=1 - p, **columns
            )
        )
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def special():
    return told(analysis.effects(outcomes(0.3, 0)))


def test_the_side_to_which_the_answers_move_is_named(special):
    assert "moves the model's answers towards the opposite label" in special
    backwards = told(analysis.effects(outcomes(-0.1, 0)))
    assert backwards.startswith("No: ")
    assert "against the way in which it was steered" in backwards


def test_an_effect_is_called_causal_only_if_it_beats_its_controls(special):
    assert special.startswith("Yes: ")
    like_random = told(analysis.effects(outcomes(0.3, 0.3)))
    assert like_random.startswith("Unclear: ")
    assert "not shown to be more than random directions do" in like_random


def test_an_effect_without_controls_is_compared_with_nothing():
    text = told(analysis.effects(outcomes(0.3, 0).query("control_for == ''")))
    assert text.startswith("Unclear: ")
    assert "There were no random controls" in text


def test_an_effect_at_another_strength_than_the_quoted_one_is_named():
    weak, strong = (outcomes(shift, 0).query("control_for == ''") for shift in (0, 0.3))
    text = told(
        analysis.effects(pd.concat([weak, strong.query("strength > 0").assign(strength=4)]))
    )
    assert text.startswith("Unclear: Steering along 'd', at strength 1, is not shown to move")
    assert "It does move them at strength 4." in text


def test_one_direction_picked_afterwards_gets_its_table(tmp_path):
    selection = analysis.effects(outcomes(0.3, 0)).sel(direction="d")
    assert "<table>" in report.write(selection, tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_model_that_cannot_do_the_task_is_said_so_first():
    text = told(analysis.effects(outcomes(0.3, 0, skill=0)))
    assert text.startswith("Unclear: This test says little: even unsteered")


def test_a_fall_in_the_answer_mass_leaves_the_answer_unclear(special):
    broken = outcomes(0.3, 0)
    broken.loc[broken["strength"] > 0, ["p_true", "p_false"]] *= 0.1
    (answer,) = answers(analysis.effects(broken))
    assert answer.verdict.word == "Unclear"
    assert cells(answer, "answer mass falls to") == ["0.10, from 1.00"]
    assert "broken the model" in answer.sentence
    assert "broken the model" not in special
