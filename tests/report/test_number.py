import re

import pytest
from claims import missing_from
from hypothesis import given
from hypothesis import strategies as st

from probestats.report.number import Number

NAN = float("nan")


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (Number(-0.001, -0.004, 0.501), "0.00 [-0.01, 0.51]"),
        (Number(0.9974, 0.9951, 0.9988), "0.997 [0.995, 0.999]"),
        (Number(0.25, 0.1, 0.4, is_percent=True), "25% [10, 40]"),
        (Number(NAN, -1, 1), "[-1.00, 1.00]"),
        (Number(0.5), "0.50"),
    ],
)
def test_decimals_follow_the_interval(number, text):
    assert str(number) == text


@given(st.lists(st.floats(-1e4, 1e4), min_size=3, max_size=3).map(sorted))
def test_rounding_never_narrows_an_interval(three):
    low, value, high = three
    _, shown_low, shown_high = map(float, re.findall(r"[-\d.]+", str(Number(value, low, high))))
    assert shown_low <= low + 1e-9
    assert shown_high >= high - 1e-9


@pytest.mark.parametrize(
    ("sentence", "missing"),
    [
        ("In topic0 at layer 3, 1 of 2: 0.90 [0.80, 0.95].", []),
        ("At layer 4: 0.90 [0.80, 0.95].", ["4"]),
        ("It is 0.9.", ["0.9"]),
        ("It is 0.80 [0.90, 0.95].", ["0.80 [0.90, 0.95]"]),
        ("In all 3 pairs.", ["3 of 3"]),
    ],
)
def test_the_check_of_sentences_finds_a_number_that_its_table_lacks(sentence, missing):
    assert missing_from("3\n0.90 [0.80, 0.95]\nReadable: 1 of 2.", sentence) == missing
