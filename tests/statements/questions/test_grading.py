from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probestats.statements.questions import grading


@pytest.mark.parametrize(
    ("rule", "accepted", "right", "wrong"),
    [
        ("match", "Bogota", ["Bogotá.", " BOGOTA", '"bogota"'], ["", "Bogota or Lima"]),
        ("match", "Washington, D.C.", ["washington DC"], ["Washington"]),
        ("match", "The Hague", ["Hague"], ["The"]),
        ("match", "Port-au-Prince", ["port au prince"], ["Port"]),
        ("match", "A", ["a."], ["", "the"]),
        ("match", "C++", ["c++"], ["C", "C#"]),
        ("match", "-3.5 m", ["−3.50 m"], ["3.5 m", "-35 m"]),
        ("match", "%", ["%"], ["", "$"]),
        ("match", "काम", ["काम।"], ["कम"]),
        ("match", "A-", ["a-"], ["A", "A+"]),
        ("match", "B", ["B.", "**B**", "(B)"], ["B-", "B+"]),
        ("match", "102", ["102."], ["10²", "10.2", "-102"]),
        ("match", "x = 1", ["x=1"], ["x ≠ 1", "x < 1"]),
        ("match", "€5", ["€ 5"], ["$5", "£5"]),
        ("match", "[0, 1)", ["[0,1)"], ["(0, 1)", "[0, 1]"]),
        ("match", "f'", ["f'"], ["f", "f''"]),
        ("match", "3.10.1", ["3.10.1."], ["3.1.1"]),
        ("match", "2/4/2020", ["2/4/2020"], ["1/2/2020"]),
        ("match", "1/2", ["\\frac{1}{2}", "½", "0.5"], ["12"]),
        ("numeric", "48", ["48 is the answer.", "$\\boxed{48}$"], ["not 48", "48 million"]),
        ("numeric", "64000", ["64{,}000", "64 thousand"], ["64"]),
        ("numeric", "0.5", ["\\frac{1}{2}"], ["\\frac{2}{1}"]),
        ("numeric", "2", ["2 m^2"], ["\\sqrt{2}", "2π"]),
        ("contains", "Paris", ["It is Paris, France."], ["Parisian", ""]),
        (
            "numeric",
            "1,200",
            ["1200.", "$1,200.00", "2 * 600 = 1200 eggs"],
            ["-1200", "1,2000", ""],
        ),
        ("numeric", "-5", ["negative 5", "It is Minus 5."], ["5", "10 minus 5"]),
        ("numeric", "5", ["5", "5 kg"], ["negative 5", "less than 5", "5k"]),
        ("numeric", "6", ["12 - 6 is 6"], ["12 - 6", "6 or 7", "6.5"]),
        ("numeric", "0.5", ["1/2", ".50"], ["1/0", "5"]),
    ],
)
def test_a_rule_accepts_just_the_right_answers(rule, accepted, right, wrong):
    assert [a for a in right + wrong if grading.is_right(a, [accepted], rule)] == right


@given(st.text())
def test_any_text_matches_itself(text):
    assert grading.is_right(text, [text], "match")


@given(st.text())
def test_a_trailing_space_changes_no_meaning(text):
    assert grading.meaning(text, "numeric") == grading.meaning(text + " ", "numeric")


@given(st.text(), st.integers(-(10**12), 10**12))
def test_a_stated_number_keeps_its_value_after_any_text(text, number):
    assert grading.stated_number(f"{text} = {number:,}.") == Fraction(number)


def test_an_option_is_named_by_letter_or_text():
    answers = ["B", "(A)", "B. anything", "A dog", "cat!", "C", ""]
    named = [grading.named_option(answer, ["cat", "a dog"]) for answer in answers]
    assert named == ["a dog", "cat", "a dog", "a dog", "cat", None, None]
