"""Tables of any steered outcome, as other tools and people save them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from analysis_cases import value
from hypothesis import given, settings
from hypothesis import strategies as st
from steered import judged, steering_store

from probestats import analysis
from probestats.stores import ProbestatsError, ProbestatsWarning

COLUMNS = ["text", "direction", "strength", "score"]


def effects(table, **options):
    return analysis.effects(table, **{"outcome": "score", **options})


@pytest.fixture(scope="module")
def table():
    return judged({"kind": 0.08}, n=20)[COLUMNS]


@pytest.fixture(scope="module")
def expected(table):
    return effects(table)


def changed(table, row, **cells):
    own = {n: table[n].astype(object).mask(table.index == row, cell) for n, cell in cells.items()}
    return table.assign(**own)


def shift(result, **cell):
    return value(result, "shift", **{"direction": "kind", "strength": 1, **cell})


def test_a_file_with_other_names_and_decimal_commas_gives_the_same(table, expected, tmp_path):
    messy = table.set_axis(["Input", "Concept", "Factor", "Judge"], axis=1).assign(label="x y z")
    messy.to_csv(tmp_path / "o.csv", index=False, sep=";", decimal=",")
    names = {"text": "input", "direction": "concept", "strength": "factor", "outcome": "Judge"}
    xr.testing.assert_allclose(effects(tmp_path / "o.csv", **names), expected)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_the_order_of_the_rows_does_not_matter(table, expected, seed):
    xr.testing.assert_allclose(effects(table.sample(frac=1, random_state=seed)), expected)


def test_a_reply_beside_the_prompt_does_not_part_its_rows(table, expected):
    with_replies = table.rename(columns={"text": "prompt"}).assign(response=table.index.map(str))
    xr.testing.assert_allclose(effects(with_replies), expected)


def test_a_row_of_totals_changes_nothing(table, expected):
    total = pd.DataFrame({"text": ["Total"], "strength": [0], "score": [table["score"].sum()]})
    xr.testing.assert_allclose(effects(pd.concat([table, total])), expected)


def test_prompts_may_be_chats(table, expected):
    chats = [[{"role": "user", "content": text}] for text in table["text"]]
    xr.testing.assert_allclose(effects(table.drop(columns="text").assign(messages=chats)), expected)


@pytest.mark.parametrize("words", [("no", "yes"), ("FALSE", "TRUE"), ("complied", "refused")])
def test_two_words_are_0_and_1(table, words):
    high = table["score"] > 0.5
    spelled = effects(table.assign(score=np.array(words)[high.astype(int)]))
    xr.testing.assert_allclose(spelled, effects(table.assign(score=high)))


def test_each_direction_is_paired_with_its_own_baseline(table, expected):
    first = table.assign(direction="kind")
    second = first.assign(direction="other", score=first["score"] + 5)
    result = effects(pd.concat([first, second]))
    assert shift(result) == pytest.approx(shift(expected))
    assert shift(result, direction="other") == pytest.approx(shift(expected))


def test_the_only_baseline_serves_all_directions(table, expected):
    other = table.query("strength != 0").assign(direction="other")
    result = effects(pd.concat([table.assign(direction="kind"), other]))
    assert shift(result, direction="other") == shift(expected)
    assert "The baseline of 'kind' also served 'other'." in result.attrs["caveats"]


def test_layers_are_never_pooled(table, expected):
    deeper = table.query("strength != 0").assign(layer=9, score=0.5)
    result = effects(pd.concat([table.assign(layer=3), deeper]))
    assert shift(result, direction="kind [layer 3]") == shift(expected)


def test_a_column_that_looks_like_a_condition_is_warned_of(table):
    with pytest.warns(ProbestatsWarning, match="differ in 'model' were averaged"):
        effects(pd.concat([table.assign(model=name) for name in "ab"]))


def paired_shift(table):
    wide = table.pivot_table("score", "text", "strength")
    return pytest.approx((wide[1] - wide[0]).mean())


@pytest.mark.parametrize("gap", [np.nan, "", "N/A"])
def test_a_missing_value_leaves_its_prompt_out_of_that_strength_alone(table, gap):
    with pytest.warns(ProbestatsWarning, match="1 of 60 rows have no value"):
        result = effects(changed(table, 45, score=gap))
    assert shift(result) == paired_shift(table.drop(45))
    assert result["n_groups"].values.tolist() == [[20, 20, 19]]


def test_a_prompt_without_a_baseline_is_left_out(table):
    with pytest.warns(ProbestatsWarning, match="1 of the prompts have no baseline.*'Prompt 3'"):
        assert shift(effects(table.drop(3))) == paired_shift(table.drop(3))


def test_a_strength_with_too_few_prompts_is_left_out(table):
    with pytest.warns(ProbestatsWarning, match="under 5 groups: 'kind at 1'"):
        assert np.isnan(shift(effects(table.head(43))))


def test_controls_are_ranked_on_the_prompts_that_all_have():
    table = judged({"kind": 0.08}, controls=19, strengths=[1])
    with pytest.warns(ProbestatsWarning, match="shares 39 of its 40 prompts"):
        result = effects(table.head(-1))
    without = effects(table.query("text != 'Prompt 39'"))
    assert value(result, "specificity", strength=1) == value(without, "specificity", strength=1)


def test_an_infinite_side_effect_is_left_out_and_warned_of(table):
    with pytest.warns(ProbestatsWarning, match="1 values of 'kl' are not finite"):
        result = effects(changed(table.assign(kl=0.5), 45, kl=np.inf))
    assert value(result, "kl", strength=1) == 0.5


def three_directions(table):
    own = [table.assign(direction=name) for name in "ab"]
    return pd.concat([*own, table.query("strength != 0")])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: t.query("strength != 0"), "no baseline. Add"),
        (three_directions, "no baseline for 'kind'"),
        (lambda t: t.assign(text=t["text"] + t["strength"].map(str)), "without the reply"),
        (lambda t: t.query("strength == 0"), "no effect"),
        (lambda t: t.head(0), "no rows"),
        (lambda t: changed(t, 30, score=-np.inf), "row 30: 'score' is '-inf', which has no mean"),
        (lambda t: changed(t, 30, score="error"), "row 30: 'score' is 'error'. An outcome is"),
        (lambda t: t.assign(score=t["text"]), "row 0: 'score' is 'Prompt 0'"),
        (lambda t: t.assign(score=None), "no value in 'score'"),
        (lambda t: t.assign(score=7), "is 7 in every row.*outcome_range="),
        (lambda t: changed(t, 30, strength=None), "row 30: 'strength' is empty"),
        (lambda t: changed(t, 30, direction=" "), "row 30: .*Name the direction"),
        (lambda t: changed(t, 30, text=None), "row 30: the statement is empty"),
        (lambda t: t.assign(group=t.index), "row 20: 'group' is '20', and differs"),
        (lambda t: t.assign(group=t["text"].str.len()), "No direction was run on 5 groups"),
        (lambda t: changed(t.assign(control_for=""), 30, control_for="kin"), "control for 'kin'"),
        (lambda t: t.rename(columns={"strength": "alpha"}), "'alpha'.* with strength="),
        (lambda t: t.assign(Score=1), "two columns named 'score'"),
    ],
)
def test_unsound_tables_are_refused(table, damage, message):
    with pytest.raises(ProbestatsError, match=message):
        effects(damage(table))


@pytest.mark.parametrize(
    ("stated", "message"), [((0, 0.5), "outside its range"), ((1, 0), "the least"), (1, "got 1")]
)
def test_a_wrong_range_is_refused(table, stated, message):
    with pytest.raises(ProbestatsError, match=message):
        effects(table, outcome_range=stated)


def test_a_table_without_answers_points_to_outcome(table):
    with pytest.raises(ProbestatsError, match=r"if outcome= \(--outcome\) names it"):
        analysis.effects(table)


def test_a_store_of_unjudged_replies_says_what_to_do():
    with pytest.raises(ProbestatsError, match="replies were not judged"):
        analysis.effects(steering_store(judged({"kind": 0}).drop(columns="score")))
