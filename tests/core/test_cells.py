import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probestats.core.cells import truth_value
from probestats.core.numbers import could_be_thousands, has_decimal_commas, parse_numbers


@pytest.mark.parametrize(
    ("cells", "truth"),
    [
        ([1, 1.0, True, "+1", "1,00", "1.", " Yes ", "T"], 1),
        ([0, False, "0.0", "FALSE", "n"], 0),
        ([-1, "-1,0"], -1),
        ([2, "10", "0.5", "01", "1e0", "100%", "1.0.0", "yes.", "", None], None),
    ],
)
def test_the_spellings_of_a_truth_value(cells, truth):
    assert [truth_value(cell) for cell in cells] == [truth] * len(cells)


@pytest.mark.parametrize("text", ["0.85", "0,85", ".85", "+8.5E-1", "85%", "85,0 %"])
def test_each_spelling_gives_the_same_number(text):
    assert parse_numbers([text]).tolist() == [0.85]


@pytest.mark.parametrize("text", ["", "n/a", "%", "1_000", "1 000", "1,234.5", "1/2", "0x10"])
def test_what_is_no_number_is_nan_beside_one_that_is(text):
    np.testing.assert_array_equal(parse_numbers([text, "2"]), [np.nan, 2])


@given(st.lists(st.floats(allow_nan=False)))
def test_no_digit_of_a_float_is_lost(numbers):
    assert parse_numbers(map(repr, numbers)).tolist() == numbers


def test_only_commas_before_groups_of_three_digits_could_be_thousands():
    texts = ["1,234", "-12,345,678", "0,234", "1,23", "1234,567", "1234"]
    assert list(filter(could_be_thousands, texts)) == ["1,234", "-12,345,678"]


@pytest.mark.parametrize(
    ("texts", "expected"), [(["1,234", "2,5"], True), (["1,234", "25"], False), (["2.5"], False)]
)
def test_one_clear_decimal_comma_settles_a_column(texts, expected):
    assert has_decimal_commas(texts) is expected
