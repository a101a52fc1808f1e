"""A column's kind is found where it is clear, and asked for where it is not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probestats.analysis.engine.read_target import read_target
from probestats.stores import ProbestatsError


def read(cells, kind=None):
    return read_target("it", pd.Series(cells, name="it"), kind)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["yes", "No", "TRUE", None], "binary", [1, 0, 1, -1]),
        ([2.5, 7.5], "binary", [0, 1]),
        (["b", "a", " ", "c"], "multiclass", [1, 0, -1, 2]),
        (["NA", "EU", "AS"], "multiclass", [2, 1, 0]),
        ([0.5, 1, np.nan, 2], "continuous", [0.5, 1, np.nan, 2]),
        (["0,5", "1,25", "n/a", "2"], "continuous", [0.5, 1.25, np.nan, 2]),
        (range(1990, 2020), "continuous", range(1990, 2020)),
    ],
)
def test_a_clear_column_gets_its_kind(cells, kind, values):
    target = read(cells)
    assert target.kind == kind
    np.testing.assert_array_equal(target.values, values)


@pytest.mark.parametrize(
    "cells",
    [[1, 2, 3, 4, 5], ["1", "2", "3"], [1.0, 2.0, np.nan, 5.0], [-1, 0, 1], [*range(77)] * 3],
)
def test_a_few_whole_numbers_or_codes_need_a_kind(cells):
    with pytest.raises(ProbestatsError, match="kind='multiclass' or kind='continuous'"):
        read(cells)
    assert [read(cells, kind).kind for kind in ("multiclass", "continuous")] == [
        "multiclass",
        "continuous",
    ]


def test_numbered_classes_stand_in_the_order_of_their_numbers():
    assert read([10.0, 2.0, 1.0], "multiclass").class_names == ("1", "2", "10")


@pytest.mark.parametrize(
    ("cells", "kind", "words"),
    [
        ([0.5, 1.5, np.inf], None, "infinite in 1 of its rows"),
        (["0.5", "1.5", "-inf"], None, "infinite"),
        (["0.5", "1.5", "2.5", "unknown"], None, "holds 'unknown', where a continuous"),
        (["1.200", "950", "2.400"], None, "thousands or a fraction"),
        (["a", "b", "c"], "continuous", "needs a number"),
        (["a", "b", "c"], "binary", "not binary"),
        ([0.5, 1.5, 2.5], "ordinal", "kind"),
        (pd.date_range("2020", periods=3), None, "dates or times"),
        ([f"name{k}" for k in range(1001)], None, "limit for classes is 1,000"),
    ],
)
def test_a_column_that_cannot_be_read_says_why(cells, kind, words):
    with pytest.raises(ProbestatsError, match=words):
        read(cells, kind)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8))
def test_numbers_that_were_kept_as_text_are_the_same_numbers(values):
    target = read([f"{value:.17e}" for value in values], "continuous")
    np.testing.assert_allclose(target.values, values, rtol=1e-12, atol=1e-300)
